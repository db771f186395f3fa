import json

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import kasr
from kasr import backend
from kasr.cli import main
from kasr.export import CachedModels, graphs, quantize, runtime
from kasr.hub.preset import Preset
from kasr.recognition.options import MODES
from tests.models import tiny
from tests.recognition.conftest import random_model

WITHOUT_KERAS = """
import sys
sys.modules.update(dict.fromkeys(["keras", "tensorflow", "jax", "torch", "onnx"]))
import kasr
print(kasr.export.open_bundle(sys.argv[1]).transcribe(sys.argv[2], chunk_ms=160).text)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = random_model("filterbank"), tmp_path_factory.mktemp("preset")
    model.ctc.logits.bias.assign(np.float32([-9, -9, 0, 0]))  # So that every clip has words.
    model.save_to_preset(folder)
    return model, folder


@pytest.mark.any_backend
@pytest.mark.parametrize("name", [preset["name"] for preset in kasr.list_presets()])
def test_bundled_presets_need_no_tracing(name):
    preset = Preset.open(name)
    if preset.config.get("checkpoint", {}).get("converter") == "wenet":
        pytest.skip("its graphs depend on a vocabulary that comes with all its weights")
    if preset.config["family"] != "rnn_lm":
        assert (graphs.BUNDLED / graphs.file_name(preset)).exists()
        assert graphs.Graphs.of(preset).file("encode").parent == graphs.BUNDLED


@pytest.mark.skipif(backend.name() != "torch", reason="once is enough; tracing has its own process")
def test_any_model_exports_and_decodes_as_before(saved, speech, tmp_path, monkeypatch):
    """Its matrices are too small to be quantised, so the two must agree closely."""
    monkeypatch.setenv("KASR_CACHE", str(tmp_path / "cache"))
    model, folder = saved
    exported = kasr.from_preset(folder, "int8")
    for length, chunk_ms in ((9000, None), (21_111, None), (15_000, 160)):
        for mode in MODES:
            options = {"mode": mode, "chunk_ms": chunk_ms, "length_bonus": 1, "sample_rate": 16000}
            ours, theirs = (
                dict(r.transcribe(speech["selfish"].samples[:length], **options).alternatives)
                for r in (exported, model)
            )
            assert any(ours)
            assert ours == pytest.approx(theirs, abs=1e-2)

    CliRunner().invoke(main, ["export", "--preset", folder, "--output", tmp_path / "onnx"])
    assert len(list((tmp_path / "onnx").glob("*.onnx"))) == 6
    assert json.loads((tmp_path / "onnx" / "geometry.json").read_text())["hop"] == 640
    monkeypatch.setenv("KASR_CACHE", str(tmp_path / "no cache"))
    clip = speech["selfish"].path
    heard = tiny.python("-c", WITHOUT_KERAS, tmp_path / "onnx", clip).stdout
    assert heard == exported.transcribe(clip, chunk_ms=160).text + "\n"
    assert not (tmp_path / "no cache").exists()
    (tmp_path / "onnx" / "encode.onnx").write_bytes(b"damaged")
    with pytest.raises(kasr.PresetError, match=r"encode\.onnx cannot be loaded"):
        kasr.export.open_bundle(tmp_path / "onnx").transcribe(clip)
    with pytest.raises(kasr.PresetError):  # A graph is code, so no preset's name opens one.
        kasr.from_preset(tmp_path / "onnx", "int8")


@pytest.mark.skipif(backend.name() != "torch", reason="once is enough")
def test_exported_lstms_are_those_of_keras():
    model, exported = (kasr.from_preset("av_late_fusion", kind) for kind in ("keras", "int8"))
    ticks = np.random.default_rng(0).uniform(0, 1, (2, 40, *model.sample_shape)).astype("f4")
    ours, theirs = (
        own.network.encode(ticks, np.int32([40, 23]))[0][1, :20]
        for own in (exported.runtime, model.recognizer.runtime)
    )
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


@pytest.mark.any_backend
@pytest.mark.parametrize("bits", ["this processor's", "seven"])
def test_an_integer_product_keeps_quiet_rows_and_small_channels(bits, tmp_path):
    rng = np.random.default_rng(0)
    kernel, x = rng.normal(size=(256, 256)).astype("f4"), rng.normal(size=(8, 256)).astype("f4")
    x[:, 7], kernel[7] = 40, kernel[7] / 40
    x *= np.float32([1e3, 1, 1e-3, 1, 1, 1, 1, 0])[:, None]
    graph = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> product (float[n, 256] argument_0, '
        "float[256, 256] kernel) => (float[n, 256] y) { y = MatMul(argument_0, kernel) }"
    )
    quantize.write_model(graph.SerializeToString(), {"kernel": kernel}, tmp_path / "a.onnx")
    given = {"argument_0": x} | ({} if bits == "seven" else {"levels": runtime.levels()})
    (y,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, given)
    assert (
        np.linalg.norm(y - x @ kernel, axis=1) <= 0.08 * np.linalg.norm(x @ kernel, axis=1)
    ).all()


@pytest.mark.any_backend
@pytest.mark.parametrize(("size", "strides"), [((3, 3), (2, 2)), ((1, 9), (1, 1))])
def test_an_integer_convolution_is_the_float_one_for_each_recording(size, strides, tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"argument_0": (2, 48, 8, 13), "kernel": (*size, 48, 160), "bias": (160,)}
    given = {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    given["argument_0"][1] *= 100
    graph = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> filters (float[n, 48, h, w] argument_0, '
        "float[a, b, 48, 160] kernel, float[160] bias) => (float[n, 160, i, j] y) "
        "{ turned = Transpose <perm = [3, 2, 0, 1]> (kernel) "
        f"y = Conv <strides = {list(strides)}> (argument_0, turned, bias) }}"
    ).SerializeToString()
    (expected,) = onnxruntime.InferenceSession(graph).run(None, given)
    x = {"argument_0": given.pop("argument_0")}
    quantize.write_model(graph, given, tmp_path / "a.onnx")
    (y,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, x)
    errors = (y - expected).std(axis=(1, 2, 3)) / expected.std(axis=(1, 2, 3))
    assert (errors > 1e-4).all()  # So it did run in integers.
    assert (errors < 0.03).all()


def test_without_tensorflow_the_command_falls_back_and_python_says_why(
    saved, speech, tmp_path, monkeypatch
):
    monkeypatch.setenv("KASR_CACHE", str(tmp_path))
    monkeypatch.setattr(backend, "installed", lambda package: False)
    (model, folder), path = saved, speech["young_man"].path
    with pytest.raises(kasr.KasrError, match="needs TensorFlow"):
        kasr.from_preset(folder, "int8")
    result = CliRunner().invoke(
        main, ["transcribe", str(path), "--preset", folder, "--mode", "greedy"]
    )
    assert result.stdout == model.transcribe(path, mode="greedy").text + "\n"


@pytest.mark.any_backend
def test_a_damaged_cache_is_rebuilt(speech, int8, tmp_path, monkeypatch):
    whole = CachedModels(Preset.open("u2_conformer")).file("score")
    (tmp_path / whole.name).write_bytes(whole.read_bytes()[:999])
    monkeypatch.setenv("KASR_CACHE", str(tmp_path))
    clip = speech["young_man"]
    assert kasr.from_preset("u2_conformer", "int8").transcribe(clip.path).text == clip.text


@pytest.mark.any_backend
def test_crowded_cores_get_sessions_of_one_thread_and_the_same_words(speech, monkeypatch):
    monkeypatch.setattr(runtime, "_cores", lambda: 2)
    monkeypatch.setattr(runtime, "_CROWDED_CALLS", 1)
    recognizer, clip = kasr.from_preset("u2_conformer", "int8"), speech["selfish"].path
    alone = recognizer.transcribe(clip)
    assert ("encode", 1) not in recognizer.runtime._sessions
    assert recognizer.transcribe([clip] * 5) == [alone] * 5
    assert ("encode", 1) in recognizer.runtime._sessions
