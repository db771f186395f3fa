"""Two tiny experiments with seeded weights, and what WeNet itself (commit 0154699) made of them.

"u2pp" is like the published archives: word pieces, <sos/eos> last, the second layout of train.yaml
and unused layers. "u2" has Chinese characters, <sos/eos> at 2, the third layout, one decoder and
subsampling by 6. The outputs are for the first 1.5 s of young_man.flac, with chunks of 4 frames.
"""

import hashlib
import json
import pickle
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import keras
import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from safetensors.numpy import load_file

import kasr
from kasr import backend
from kasr.cli import main
from kasr.errors import PresetError
from kasr.hub import torch_file
from kasr.hub.preset import Preset
from kasr.media import read_audio
from kasr.models import variables
from kasr.recognition import modes
from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.frames import Frames
from kasr.recognition.options import Options
from tests.models import tiny

CASES = Path(__file__).with_name("wenet")
ARCHIVE = CASES / "u2pp_exp.tar.gz"
TEXTS = {"u2pp": "He was not an ill", "u2": "三一四，一五"}
SAMPLES = read_audio(tiny.CLIP)[:24_000]
AUDIO = SAMPLES[None], np.int32([len(SAMPLES)])


@cache
def case(name):
    model = kasr.from_preset(CASES / f"{name}_exp.tar.gz")
    return model, load_file(CASES / f"{name}_outputs.safetensors")


def assert_close(ours, theirs):
    np.testing.assert_allclose(keras.ops.convert_to_numpy(ours), theirs, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", TEXTS)
class TestParity:
    def test_features_and_full_context(self, name):
        model, theirs = case(name)
        assert_close(model.frontend.filterbank(*AUDIO)[0][0, ::10], theirs["features"])
        encoded, log_probs, (length,) = model.recognizer.runtime.network.encode(*AUDIO)
        assert_close(encoded[0, :length], theirs["encoded"])
        assert_close(log_probs[0, :length], theirs["log_probs"])

    def test_chunk_by_chunk(self, name):
        model, theirs = case(name)
        encoder = ChunkEncoder(model.recognizer.runtime, 4000 * model.geometry.frame_seconds)
        chunks = [*encoder.feed(SAMPLES), *encoder.flush()]
        assert_close(np.concatenate([chunk.encoded for chunk in chunks]), theirs["chunked"])

    def test_nbest_and_rescoring(self, name):
        model, theirs = case(name)
        log_probs, texts = theirs["log_probs"], theirs["nbest"]
        # WeNet's search hears only a frame's ten best tokens; kasr's also the blank and a repeat.
        heard = log_probs >= np.sort(log_probs)[:, -10, None]
        frames = Frames(0, theirs["encoded"], np.where(heard, log_probs, np.float32(-99)))
        # WeNet's scores are the decoders' plus 0.3 of CTC's; kasr's shares sum to 1.
        for mode, scores in (("beam", theirs["ctc_scores"]), ("rescore", theirs["rescored"] / 1.3)):
            options = Options.of(model.decoding | {"mode": mode})
            (found,) = modes.search(model.recognizer.runtime, [frames], options, ())
            order = np.argsort(-scores)
            assert [each.tokens for each in found] == [
                row[row > 0].tolist() for row in texts[order]
            ]
            assert_close(np.float32([each.score for each in found]), scores[order])

    def test_tokens_and_training_loss(self, name):
        model, theirs = case(name)
        tokens = model.tokenizer.encode(TEXTS[name])
        assert tokens == theirs["tokens"].tolist()
        batch = {
            "samples": np.pad(AUDIO[0], [(0, 0), (0, 2000)]),
            "sample_lengths": AUDIO[1],
            "tokens": np.int32([[*tokens, 3, 4]]),
            "token_lengths": np.int32([len(tokens)]),
        }
        run = backend.compile(lambda x: model.row_losses(x, model(x))[0], lambda: model.weights)
        rows = run(batch)
        for part, value in zip(("loss", *model.loss_parts), theirs["losses"], strict=True):
            assert_close(rows[part], [value])


def test_positions_stop_advancing_so_a_stream_can_be_endless():
    network, geometry = (runtime := case("u2pp")[0].recognizer.runtime).network, runtime.geometry
    rng = np.random.default_rng(0)
    frames, *state = (
        rng.normal(size=(1, *shape)).astype("f") for shape in [(4, 12), *geometry.encoder_cache]
    )
    early, full, late = (
        network.encoder_step(frames, np.int32([4]), np.array(offset, "i"), np.array(4, "i"), *state)
        for offset in (1020, 1024, 60_000)
    )
    np.testing.assert_array_equal(full[0], late[0])
    assert np.abs(early[0] - full[0]).max() > 1e-3


@pytest.mark.any_backend
def test_it_trains_both_decoders_and_saves_as_any_preset(tmp_path):
    assert CliRunner().invoke(main, ["convert", str(ARCHIVE), str(tmp_path)]).exit_code == 0
    model = kasr.from_preset(tmp_path)
    before = variables.export(model)
    tiny.assert_same_weights(before, case("u2pp")[0])
    model.compile(optimizer=keras.optimizers.SGD(0.1))
    model.fit(tiny.dataset(model, rows=4), verbose=0)
    model.save_to_preset(tmp_path / "tuned", base=ARCHIVE)
    tuned = kasr.from_preset(tmp_path / "tuned")
    tiny.assert_same_weights(tuned, model)
    assert tuned.tokenizer.get_config() == case("u2pp")[0].tokenizer.get_config()
    changed = load_file(tmp_path / "tuned" / "model.safetensors").keys()
    assert {"decoder/logits/bias", "reverse_decoder/logits/bias"} <= changed
    assert "frontend/mean" not in changed


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "u2pp_exp"


@pytest.fixture
def tensors(folder, monkeypatch):
    """What the converter will be told that final.pt holds."""
    tensors = torch_file.read((folder / "final.pt").read_bytes())
    monkeypatch.setattr(torch_file, "read", lambda data: tensors)
    return tensors


def edit_recipe(folder, **sections):
    recipe = yaml.safe_load((folder / "train.yaml").read_text())
    for name, changes in sections.items():
        recipe[name] = changes and recipe.get(name, {}) | changes
    (folder / "train.yaml").write_text(yaml.safe_dump(recipe))


def assert_same_as_archive(source):
    ours, original = Preset.open(source), Preset.open(ARCHIVE)
    assert ours.config == original.config
    tiny.assert_same_weights(ours.weights(), original.weights())


def test_an_archive_is_unpacked_once(monkeypatch):
    opened, unpack = [], tarfile.open
    monkeypatch.setattr(tarfile, "open", lambda path: opened.append(path) or unpack(path))
    preset = Preset.open(ARCHIVE)
    assert len(preset.weights()["ctc/logits/bias"]) == preset.tokenizer().size == 40
    assert opened == [ARCHIVE]


def test_a_folder_with_the_first_layout_and_a_stale_kernel_size(folder):
    features = {"feature_extraction_conf": {"feature_type": "fbank", "mel_bins": 80}}
    edit_recipe(folder, dataset_conf=None, collate_conf=features)
    edit_recipe(folder, encoder_conf={"cnn_module_kernel": 8})
    assert_same_as_archive(folder)
    assert_same_as_archive((folder / "final.pt").rename(folder / "avg_30.pt"))
    with pytest.raises(PresetError, match=r"it has no final\.pt"):
        Preset.open(folder)


@pytest.mark.any_backend
def test_either_place_of_the_end_token_gives_the_same_text(folder, tensors):
    original = case("u2pp")[0]
    units = original.tokenizer.tokens
    order = [0, 1, len(units) - 1, *range(2, len(units) - 1)]
    table = "".join(f"{units[old]} {new}\n" for new, old in enumerate(order))
    (folder / "units.txt").write_text(table, "utf-8")
    tensors |= {name: value[order] for name, value in tensors.items() if len(value) == len(units)}
    ours, theirs = (
        dict(model.transcribe(SAMPLES, sample_rate=16000).alternatives)
        for model in (kasr.from_preset(folder), original)
    )
    assert len(ours) > 1
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_every_tensor_that_does_not_fit_is_named(folder, tensors):
    gone = ["encoder.global_cmvn.istd", "decoder.right_decoder.after_norm.bias"]
    tensors |= {"spare": tensors.pop(gone[0]), "ctc.ctc_lo.bias": tensors.pop(gone[1])}
    with pytest.raises(PresetError) as caught:
        Preset.open(folder)
    assert set(str(caught.value).split("\n  ")[1:]) == {
        *(f"missing tensor {name}" for name in gone),
        "unexpected tensor spare",
        "ctc.ctc_lo.bias has shape (12,), not (40,)",
    }


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"encoder_conf": {"causal": False}}, "encoder_conf.causal is False"),
        ({"encoder_conf": {"input_layer": "conv2d8"}}, "input_layer is 'conv2d8'"),
        ({"dataset_conf": {"fbank_conf": {"frame_shift": 20}}}, "frame_shift is 20"),
        ({"tokenizer_conf": {"special_tokens": {"<eos>": 2}}}, "<eos> at 2, but units.txt at 39"),
    ],
)
def test_a_model_that_would_compute_something_else_is_refused(folder, sections, message):
    edit_recipe(folder, **sections)
    with pytest.raises(PresetError, match=message):
        Preset.open(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [("final.pt", "cut short"), ("units.txt", "a unit and an id"), ("exp.tgz", "exp.tgz cannot")],
)
def test_a_cut_file_is_explained(folder, name, message):
    (folder / "exp.tgz").write_bytes(ARCHIVE.read_bytes()[:40_000])
    (folder / name).write_bytes((folder / name).read_bytes()[:-4])
    with pytest.raises(PresetError, match=message):
        Preset.open(folder / name if name == "exp.tgz" else folder)


def test_a_pickle_is_not_run(folder):
    class Payload:
        def __reduce__(self):
            return Path.touch, (folder / "touched",)

    with zipfile.ZipFile(folder / "final.pt", "w") as file:
        file.writestr("final/data.pkl", pickle.dumps({"weight": Payload()}))
    with pytest.raises(PresetError, match="only plain tensors"):
        Preset.open(folder)
    assert not (folder / "touched").exists()


def test_an_archive_is_never_extracted_and_its_links_stay_inside(folder, tmp_path, monkeypatch):
    def pack(target):
        with tarfile.open(tmp_path / "odd.tar", "w") as archive:
            for name in ("train.yaml", "units.txt"):
                archive.add(folder / name, f"../escaped/{name}")
            archive.add(folder / "final.pt", "exp/9.pt")
            link = tarfile.TarInfo("exp/final.pt")
            link.type, link.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(link)
        return tmp_path / "odd.tar"

    monkeypatch.chdir(folder)
    assert_same_as_archive(pack("9.pt"))
    assert {path.name for path in tmp_path.iterdir()} == {"odd.tar", folder.name}
    with pytest.raises(PresetError, match="not found"):
        Preset.open(pack(folder / "final.pt"))


@pytest.mark.parametrize("corpus", ["librispeech", "aishell"])
def test_a_bundled_preset_that_cannot_be_downloaded_says_so(corpus, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("KASR_CACHE", str(tmp_path))
    for runtime in kasr.RUNTIMES:
        with pytest.raises(PresetError, match=f"Cannot download {corpus}_u2pp.*wenet-models@90acd"):
            kasr.from_preset(f"u2pp_conformer_{corpus}", runtime)


@pytest.mark.any_backend
def test_the_check_passes_only_on_the_right_transcript(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("KASR_CACHE", str(tmp_path / "cache"))
    files = {ARCHIVE.name: ARCHIVE.read_bytes(), "clip.flac": tiny.CLIP.read_bytes()}
    pin = {"converter": "wenet", "repo": "org/zoo", "revision": hub.add("org/zoo", files)}
    pin["files"] = {ARCHIVE.name: hashlib.sha256(files[ARCHIVE.name]).hexdigest()}
    heard = case("u2pp")[0].transcribe(tiny.CLIP).text
    for text, status in ((heard, 0), ("he was not an ill disposed young man", 1)):
        extra = {"checkpoint": pin, "check": {"audio": "clip.flac", "text": text}}
        (tmp_path / "config.json").write_text(json.dumps(Preset.open(ARCHIVE).config | extra))
        result = CliRunner().invoke(main, ["presets", "--check", str(tmp_path)])
        assert (result.exit_code, result.stdout.split("\n")[1]) == (status, f"heard: {heard}")
