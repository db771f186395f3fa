import hashlib
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file

import kasr
from kasr.errors import PresetError
from kasr.hub import catalogue, wav2vec2, weights
from kasr.hub.preset import Preset
from kasr.models import variables
from tests.models import tiny

FORMAT_1 = Path(__file__).parent / "format_1"
QUERY = "encoder/block_0/attention/query/kernel"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KASR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1 / "filterbank", tmp_path / "parent")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def tuned(handle):
    model = kasr.from_preset(handle)
    model.enable_lora(2)
    tiny.nudge(model.encoder.trainable_weights + model.ctc.weights)
    return model


@pytest.mark.parametrize("name", ["filterbank", "waveform"])
def test_format_1_gives_the_same_outputs_and_the_same_file_on_every_backend(name, tmp_path):
    """These presets were saved once. Never save them again: users have such files too."""
    model, samples = kasr.from_preset(FORMAT_1 / name), tiny.pairs()[1][0]
    assert model.transcribe(samples, sample_rate=16000).text == "he was"
    expected = load_file(FORMAT_1 / f"{name}_outputs.safetensors")
    inputs = {"samples": samples[None], "sample_lengths": np.array([len(samples)], "int32")}
    outputs = model.predict_on_batch(inputs | {"tokens": np.array([[9, 6, 1]], "int32")})
    for key, value in expected.items():
        np.testing.assert_allclose(outputs[key], value, atol=2e-3, err_msg=key)
    # Each backend writes what it read, so what one saves is what the others were just shown.
    model.save_to_preset(tmp_path)
    tiny.assert_same_weights(
        *(load_file(f / "model.safetensors") for f in (tmp_path, FORMAT_1 / name))
    )


def test_a_whole_preset_has_lora_merged_in_and_stands_alone(folder, tmp_path):
    model = tuned(folder)
    model.save_to_preset(tmp_path / "whole")
    shutil.rmtree(folder)
    loaded = kasr.from_preset(tmp_path / "whole")
    merged = model.encoder.blocks[0].attention.query.kernel
    expected = keras.ops.convert_to_numpy(merged)
    np.testing.assert_allclose(variables.export(loaded)[QUERY], expected, atol=1e-6)
    assert (loaded.lora_rank, loaded.settings()) == (0, model.settings())


@pytest.mark.any_backend
def test_loading_names_every_tensor_that_does_not_fit(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["frontend/mean"]
    tensors |= {"spare": np.ones(1, "f"), QUERY: np.ones((2, 2), "f")}
    tensors["ctc/logits/bias"][0] = np.nan
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(PresetError) as caught:
        kasr.from_preset(folder)
    heading, *problems = str(caught.value).split("\n  ")
    assert str(folder) in heading
    assert set(problems) == {
        "missing tensor frontend/mean",
        "unexpected tensor spare",
        f"{QUERY} has shape (2, 2), not (16, 16)",
        "ctc/logits/bias holds NaN or infinity",
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "format 2.*Upgrade"),
        ({"family": "oracle"}, "no family 'oracle'"),
        ({"model": {"wings": 2}}, "describes no model"),
        ({"base": "x"}, "must be a JSON object"),
        ({"base": {"preset": "nowhere"}}, "needs its base, nowhere"),
    ],
)
@pytest.mark.any_backend
def test_a_bad_config_is_explained(folder, changes, message):
    edit_config(folder, **changes)
    with pytest.raises(PresetError, match=message):
        kasr.from_preset(folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.any_backend
def test_a_cut_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(PresetError, match=name):
        kasr.from_preset(folder)
    (folder / name).unlink()
    with pytest.raises(PresetError, match=name):
        kasr.from_preset(folder)


@pytest.mark.any_backend
def test_a_failed_save_leaves_the_old_preset(folder, monkeypatch):
    before, model = contents(folder), tiny.tiny(letters="xyz")

    def full_disk(tensors, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(weights, "save_file", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save_to_preset(folder)
    model.ctc.logits.bias.assign(np.full(5, np.nan))
    with pytest.raises(PresetError, match="ctc/logits/bias holds NaN"):
        model.save_to_preset(folder)
    assert contents(folder) == before


@pytest.mark.any_backend
class TestDelta:
    def test_it_holds_only_what_changed_and_loads_the_same(self, folder, tmp_path):
        model = tuned(folder)
        model.save_to_preset(tmp_path / "delta", base=folder)
        stored = load_file(tmp_path / "delta" / "model.safetensors")
        assert {name for name in stored if ":lora_" not in name} == {
            "ctc/logits/kernel",
            "ctc/logits/bias",
        }
        tiny.assert_same_weights(kasr.from_preset(tmp_path / "delta"), model)

    def test_a_bundled_base_is_named_and_listed(self, folder, tmp_path, monkeypatch):
        monkeypatch.setattr(catalogue, "folders", lambda: {"little": folder})
        tuned("little").save_to_preset(tmp_path / "delta", base="little")
        assert Preset.open(tmp_path / "delta").config["base"]["preset"] == "little"
        assert [(row["name"], row["family"]) for row in kasr.list_presets()] == [("little", "u2")]

    def test_a_wrong_changed_or_overwritten_base_is_refused(self, folder, tmp_path):
        model = tuned(folder)
        with pytest.raises(PresetError, match="holds the base"):
            model.save_to_preset(folder, base=folder)
        with pytest.raises(PresetError, match="cannot be this model's base"):
            model.save_to_preset(tmp_path / "delta", base=FORMAT_1 / "waveform")
        model.save_to_preset(tmp_path / "delta", base=folder)
        kasr.from_preset(tmp_path / "delta")
        model.save_to_preset(folder)
        with pytest.raises(PresetError, match="changed since"):
            kasr.from_preset(tmp_path / "delta")
        edit_config(folder, base={"preset": str(tmp_path / "delta")})
        with pytest.raises(PresetError, match="loop"):
            kasr.from_preset(folder)

    def test_each_file_is_hashed_once_until_it_changes(self, folder, tmp_path, monkeypatch):
        hashed, digest = [], hashlib.file_digest
        monkeypatch.setattr(hashlib, "file_digest", lambda *a: hashed.append(1) or digest(*a))
        (model := tuned(folder)).save_to_preset(tmp_path / "delta", base=folder)
        delta = Preset.open(tmp_path / "delta")
        assert QUERY in delta.weights()
        assert len(hashed) == 2
        stored = (folder / "model.safetensors").read_bytes()
        assert delta.base.fingerprint() == hashlib.sha256(stored + b"null").hexdigest()[:20]
        model.save_to_preset(folder)
        with pytest.raises(PresetError, match="changed since"):
            delta.weights()

    def test_it_is_merged_once_however_many_ask(self, folder, tmp_path, cache, monkeypatch):
        tuned(folder).save_to_preset(tmp_path / "delta", base=folder)
        delta, merges, apply = Preset.open(tmp_path / "delta"), [], weights.apply_delta
        monkeypatch.setattr(weights, "apply_delta", lambda *a: merges.append(1) or apply(*a))
        together = threading.Barrier(4)

        def load(_):
            together.wait()
            return delta.weights()

        with ThreadPoolExecutor(4) as pool:
            first, *others = pool.map(load, range(4))
        assert len(merges) == 1
        (merged,) = cache.glob("*.safetensors")
        merged.write_bytes(merged.read_bytes()[:100])
        for other in (*others, delta.weights()):
            tiny.assert_same_weights(first, other)


@pytest.mark.any_backend
class TestHub:
    def test_each_revision_loads_as_it_was_pushed(self, hub, folder):
        first, second = kasr.from_preset(folder), tuned(folder)
        handle = first.push_to_hub("ada/mine")
        second.push_to_hub("ada/mine")
        assert hub.repos["ada/mine"].private
        tiny.assert_same_weights(kasr.from_preset(handle), first)
        tiny.assert_same_weights(kasr.from_preset("hf://ada/mine"), second)

    def test_a_delta_pins_the_revision_of_its_base(self, hub, folder, tmp_path):
        kasr.from_preset(folder).push_to_hub("ada/mine")
        model = tuned("hf://ada/mine")
        model.save_to_preset(tmp_path / "delta", base="hf://ada/mine")
        model.push_to_hub("ada/mine")
        tiny.assert_same_weights(kasr.from_preset(tmp_path / "delta"), model)

    def test_a_foreign_base_needs_the_network_only_once(self, hub, folder, monkeypatch):
        whole, data = Preset.open(folder).weights(), (folder / "model.safetensors").read_bytes()
        monkeypatch.setattr(wav2vec2, "convert", load_file)
        base = {"converter": "wav2vec2", "repo": "org/base", "file": "model.safetensors"}
        base["revision"] = hub.add("org/base", {"model.safetensors": data})
        edit_config(folder, base=base | {"sha256": hashlib.sha256(data).hexdigest()})
        big = np.linspace(-1, 1, 4096, dtype="f").reshape(64, 64)
        save_file(weights.compress({"big": big}), folder / "model.safetensors")

        hub.cut = "."
        with pytest.raises(PresetError, match=r"hf://org/base.*Check the network"):
            Preset.open(folder).weights()
        hub.cut = None
        tiny.assert_same_weights(Preset.open(folder).weights(), whole | {"big": big}, 0.005)
        shutil.rmtree(constants.HF_HUB_CACHE)
        hub.requests.clear()
        tiny.assert_same_weights(Preset.open(folder).weights(), whole | {"big": big}, 0.005)
        assert not hub.requests
