"""The training examples, in miniature."""

import runpy
import sys

import keras
import pytest
from safetensors.numpy import load_file

import kasr
from kasr.models import variables
from tests.models import tiny

PRESET = tiny.ROOT / "tests" / "hub" / "format_1" / "filterbank"


def on(backend):
    """They hold nothing of any backend's own, so the backends' runs share them out."""
    return pytest.mark.skipif(keras.backend.backend() != backend, reason=f"It runs on {backend}")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def example(name, *options, texts=None):
        manifest, output = tiny.write_manifest(tmp_path / "rows.jsonl", texts), tmp_path / "out"
        arguments = [name, manifest, manifest, output, "--epochs", 2, *options]
        monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
        trained = runpy.run_path(str(tiny.ROOT / "examples" / name))["model"]
        assert len(trained.history.history["val_wer"]) == 2
        saved = kasr.from_preset(output)
        tiny.assert_same_weights(saved, trained)
        return saved

    return example


@on("tensorflow")
def test_fine_tune(run):
    name = "encoder/block_0/attention/query/kernel"
    after = variables.export(run("fine_tune.py", "--preset", PRESET))
    assert (after[name] != load_file(PRESET / "model.safetensors")[name]).any()


@on("torch")
def test_new_vocabulary(run):
    model = run("new_vocabulary.py", "--preset", PRESET, texts=["你好", "好的"])
    assert set(model.tokenizer.tokens[2:]) == set("你好的")


@on("torch")
def test_from_scratch(run):
    model = run("from_scratch.py", "--width", 16, "--depth", 1)
    assert (model.encoder.width, len(model.encoder.blocks)) == (16, 1)


@on("torch")
def test_las_digits(tmp_path, monkeypatch, capsys):
    manifest, output = tiny.write_manifest(tmp_path / "rows.jsonl", "1234"), tmp_path / "out"
    options = ["--width", 4, "--epochs", 1, "--passes", 1]
    monkeypatch.setattr(sys, "argv", list(map(str, ["las", manifest, manifest, output, *options])))
    trained = runpy.run_path(str(tiny.ROOT / "examples" / "las_digits.py"), None, "__main__")[
        "model"
    ]
    assert "WER on strings of the test clips" in capsys.readouterr().out
    saved = kasr.from_preset(output)
    assert (saved.geometry.ctc_heads, saved.geometry.stride, saved.sample_rate) == (0, 8, 8000)
    tiny.assert_same_weights(*map(variables.export, (saved, trained)))
