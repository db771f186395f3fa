import json
import re

import keras
import pytest
from click.testing import CliRunner
from filelock import FileLock

import kasr
from kasr.cli import main
from kasr.models import variables
from kasr.training.progress import Progress
from tests.models import tiny

one_backend = pytest.mark.skipif(
    keras.backend.backend() != "torch", reason="The others would only add compilations"
)
ABOUT = {"description": "Reads books.", "license": "mit", "language": ["en"]}
RESULTS = [{"dataset": "books", "metric": "wer", "value": 3.0}]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    tiny.tiny(about=ABOUT | {"results": RESULTS}).save_to_preset(folder)
    return folder


@pytest.fixture
def train(parent, tmp_path):
    default = tiny.write_manifest(tmp_path / "train.jsonl")

    def invoke(*options, output=tmp_path / "out", manifest=default):
        arguments = [manifest, "--preset", parent, "--output", output, "--batch-seconds", 1.6]
        return CliRunner().invoke(main, ["train", *map(str, [*arguments, *options])])

    yield invoke
    keras.config.set_dtype_policy("float32")


def test_the_command_prints_scores_and_nothing_else_and_saves_a_whole_preset(parent, tmp_path):
    manifest, output = tiny.write_manifest(tmp_path / "rows.jsonl"), tmp_path / "out"
    arguments = [manifest, "--dev", manifest, "--preset", parent, "--output", output]
    done = tiny.python("-m", "kasr", "train", *arguments)
    scores = r"WER [\d.]+%, CER [\d.]+%"
    assert re.fullmatch(
        rf"4 rows, 1 batches an epoch\nBefore training: {scores}\n"
        rf"(Epoch \d/2: loss [\d.]+, {scores}, \d+ s\n){{2}}",
        done.stderr,
    ), done.stderr
    assert done.stdout == f"{output}\n"
    names = {"config.json", "tokenizer.json", "model.safetensors", "README.md"}
    assert {path.name for path in output.iterdir()} == names

    config = json.loads((output / "config.json").read_text())
    assert "base" not in config
    assert config["about"].keys() == {"license", "language", "results"}
    assert {result["dataset"] for result in config["about"]["results"]} == {"rows.jsonl"}
    old, new = (variables.export(kasr.from_preset(folder)) for folder in (parent, output))
    changed = {name for name in old if (old[name] != new[name]).any()}
    assert "encoder/block_0/attention/query/kernel" in changed
    assert not any(name.startswith("frontend") for name in changed)


@one_backend
def test_running_it_again_resumes_exactly(train, tmp_path, monkeypatch):
    options = ("--epochs", 2, "--augment", "--average", 2, "--tokenizer", "grapheme")
    assert train(*options, output=tmp_path / "unbroken").exit_code == 0

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "on_epoch_end", interrupt)
        assert train(*options).exit_code == 1
    assert "another --learning-rate" in train(*options, "--learning-rate", 0.1).stderr
    assert "Resuming after batch 2 of 4" in train(*options).stderr
    tiny.assert_same_weights(*(kasr.from_preset(tmp_path / name) for name in ("unbroken", "out")))


@one_backend
def test_a_new_vocabulary_a_static_chunk_and_bfloat16(train, tmp_path):
    manifest = tiny.write_manifest(tmp_path / "zh.jsonl", ["你好", "好的"])
    options = ["--tokenizer", "grapheme", "--chunk-ms", 320, "--mixed-precision", "--lora-rank", 0]
    result = train(*options, "--epochs", 2, "--accumulate", 2, manifest=manifest)
    assert result.exit_code == 0, result.output
    model = kasr.from_preset(tmp_path / "out")
    assert set(model.tokenizer.tokens[2:]) == set("你好的")
    assert (model.training_chunks, model.about) == (8, {"license": "mit"})


def test_bad_rows_are_named_before_any_training(train, tmp_path):
    result = train(manifest=tiny.write_manifest(tmp_path / "bad.jsonl", ["he", "Zoë", ""]))
    assert result.exit_code == 1
    assert re.search(r"--skip-bad-rows:\n.*bad.jsonl:2: .*'ë'", result.stderr)
    assert re.search(r"bad.jsonl:3: .*pass --allow-empty-text", result.stderr)
    assert not (tmp_path / "out").exists()


@one_backend
def test_bad_rows_can_be_skipped_and_a_preset_overwritten(train, tmp_path):
    manifest = tiny.write_manifest(tmp_path / "bad.jsonl", ["he", "Zoë", ""])
    (dev := tmp_path / "dev.csv").write_text("audio,text\ngone.wav,hello\n")
    assert "dev.csv:2" in train("--dev", dev).stderr
    tiny.tiny(letters="xyz").save_to_preset(tmp_path / "out")
    options = "--skip-bad-rows", "--allow-empty-text", "--overwrite", "--epochs", 1
    result = train(*options, manifest=manifest)
    assert re.match(r"Left out 1 of 3 rows:\n.*bad.jsonl:2", result.stderr)
    assert kasr.from_preset(tmp_path / "out").tokenizer.size == 28


def test_nothing_is_destroyed_by_accident(train, parent, tmp_path):
    assert "starts from" in train("--overwrite", output=parent).stderr
    assert "is a file" in train("--overwrite", output=tmp_path / "train.jsonl").stderr
    (tmp_path / "model.safetensors").write_text("precious")
    assert "pass --overwrite" in train(output=tmp_path).stderr
    (tmp_path / "config.json").write_text("{}")
    assert "not a kasr preset's" in train("--overwrite", output=tmp_path).stderr
    assert (tmp_path / "model.safetensors").read_text() == "precious"
    with FileLock(tmp_path / "out" / "checkpoints" / ".lock"):
        assert "Another run" in train().stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--vocabulary-size", 30], "needs --tokenizer"),
        (["--preset", "rnn_lm_en"], "is a language model"),
        (["--average", 4], "more than --epochs"),
        (["--chunk-ms", 50], "multiple of this model's 40 ms"),
    ],
)
def test_options_that_cannot_work_are_refused(train, options, message):
    assert message in train(*options).stderr
