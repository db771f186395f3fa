"""The mechanism that converters plug into, with a format made up for the purpose."""

import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from huggingface_hub import constants
from safetensors.numpy import load_file

import kasr
from kasr.cli import main
from kasr.errors import PresetError
from kasr.hub import foreign, remote
from kasr.hub.preset import Preset
from tests.hub.test_preset import FORMAT_1, cache, contents  # noqa: F401
from tests.models import tiny

pytestmark = pytest.mark.any_backend

ORIGINAL = Preset.open(FORMAT_1 / "filterbank")
FILES = {
    "config.json": b'{"model_type": "plain"}',
    "tensors.safetensors": (ORIGINAL.folder / "model.safetensors").read_bytes(),
}


@pytest.fixture(autouse=True)
def plain(monkeypatch):
    converter = SimpleNamespace(
        FILES=(*FILES, "optional.json"),
        recognises=lambda path: any(
            b'"model_type"' in f.read_bytes() for f in path.glob("c*.json")
        ),
        read=lambda path: foreign.Contents(
            ORIGINAL.config, ORIGINAL.tokenizer(), lambda: load_file(path / "tensors.safetensors")
        ),
    )
    monkeypatch.setattr(foreign, "CONVERTERS", ("plain",))
    monkeypatch.setattr(foreign, "converter", lambda name: converter)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    for name, data in FILES.items():
        (tmp_path / "source" / name).write_bytes(data)
    return tmp_path / "source"


@pytest.fixture
def pinned(hub, tmp_path):
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()}
    pin = {"converter": "plain", "repo": "org/plain", "revision": hub.add("org/plain", FILES)}
    (tmp_path / "pinned").mkdir()
    config = ORIGINAL.config | {"checkpoint": pin | {"files": hashes}}
    (tmp_path / "pinned" / "config.json").write_text(json.dumps(config))
    return tmp_path / "pinned"


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def test_a_converted_folder_stands_alone(source, tmp_path):
    assert "not a kasr preset's" in convert(source, source).stderr
    assert contents(source) == FILES
    assert convert(source, tmp_path / "out").stdout == f"{tmp_path / 'out'}\n"
    shutil.rmtree(source)
    tiny.assert_same_weights(kasr.from_preset(tmp_path / "out"), ORIGINAL.weights())


def test_a_damaged_file_changes_the_fingerprint_and_is_explained(source):
    before = Preset.open(source).fingerprint()
    (source / "tensors.safetensors").write_bytes(b"half")
    assert Preset.open(source).fingerprint() != before
    with pytest.raises(PresetError, match="source cannot be converted"):
        Preset.open(source).weights()


def test_a_repository_gives_only_the_files_that_are_read(hub):
    hub.add("org/plain", FILES | {"model.bin": b"pickled"})
    preset = Preset.open("hf://org/plain")
    assert contents(preset.folder) == FILES
    assert preset.config["about"]["base_model"] == "org/plain"
    tiny.assert_same_weights(preset.weights(), ORIGINAL.weights())


def test_a_pinned_checkpoint_needs_the_network_only_once(hub, pinned):
    hub.cut = "."
    with pytest.raises(PresetError, match=r"hf://org/plain.*Check the network"):
        kasr.from_preset(pinned)
    hub.cut = None
    kasr.from_preset(pinned)
    shutil.rmtree(constants.HF_HUB_CACHE)
    hub.requests.clear()
    tiny.assert_same_weights(kasr.from_preset(pinned), ORIGINAL.weights())
    assert not hub.requests


def test_a_pinned_checkpoint_is_published_without_its_weights(hub, pinned):
    handle = remote.publish_folder(pinned, "ada/mine")
    assert hub.repos["ada/mine"].files.keys() == {".gitattributes", "config.json", "README.md"}
    tiny.assert_same_weights(Preset.open(handle).weights(), ORIGINAL.weights())
