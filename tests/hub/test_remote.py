"""The real huggingface_hub client against a Hub on this machine."""

import hashlib
import json
import random

import pytest
from huggingface_hub import constants

from kasr.errors import PresetError
from kasr.hub.card import model_card
from kasr.hub.remote import download_file, download_preset, publish_folder
from tests.hub.local_hub import READ_TOKEN

pytestmark = pytest.mark.any_backend

CONFIG = {"format": 1, "family": "ctc", "model": {}, "about": {"description": "Digits."}}
WEIGHTS = random.Random(0).randbytes(200_000)
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()
FILES = {
    "config.json": json.dumps(CONFIG).encode(),
    "tokenizer.json": b'{"type": "byte"}',
    "model.safetensors": WEIGHTS,
    "README.md": model_card(CONFIG, "my_folder").encode(),
}
EVERYTHING = "."


@pytest.fixture
def folder(tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class TestPublish:
    def test_round_trip_is_one_private_commit_of_the_preset_alone(self, hub, folder):
        (folder / "recording.wav").write_bytes(b"private")
        handle = publish_folder(folder, "hf://ada/digits")

        repo = hub.repos["ada/digits"]
        _, commit = repo.commits  # The Hub's own first commit, and ours.
        assert handle == f"hf://ada/digits@{commit}"
        assert repo.private
        assert repo.files.keys() == {".gitattributes", *FILES}
        assert hub.large_files == {SHA256: WEIGHTS}
        card = model_card(CONFIG, "hf://ada/digits").encode()
        assert contents(download_preset(handle)) == FILES | {"README.md": card}
        assert (folder / "README.md").read_bytes() == FILES["README.md"]

    def test_publishing_again_changes_nothing(self, hub, folder):
        assert publish_folder(folder, "ada/digits") == publish_folder(folder, "ada/digits")

    def test_a_bare_name_goes_to_the_tokens_owner(self, hub, folder):
        assert publish_folder(folder, "digits").startswith("hf://ada/digits@")
        assert b'"hf://ada/digits"' in hub.repos["ada/digits"].files["README.md"]

    @pytest.mark.parametrize("private", [True, False])
    def test_visibility_is_set_once(self, hub, folder, private):
        publish_folder(folder, "ada/digits", private=private)
        publish_folder(folder, "ada/digits", private=not private)
        assert hub.repos["ada/digits"].private == private

    def test_an_edited_card_is_kept(self, hub, folder):
        edited = FILES["README.md"].replace(b"Digits.", "Zoë's digits.".encode())
        (folder / "README.md").write_bytes(edited)
        publish_folder(folder, "ada/digits")
        assert hub.repos["ada/digits"].files["README.md"] == edited

    @pytest.mark.parametrize("card", [None, FILES["README.md"].replace(b"\n", b"\r\n")])
    def test_an_absent_or_unedited_card_follows_the_config(self, hub, folder, card):
        (folder / "README.md").unlink()
        if card:
            (folder / "README.md").write_bytes(card)
        (folder / "config.json").write_text(json.dumps(CONFIG | {"about": {"license": "mit"}}))
        publish_folder(folder, "ada/digits")
        assert b"license: mit" in hub.repos["ada/digits"].files["README.md"]

    @pytest.mark.parametrize(
        ("repo", "token"), [("ada/new", "wrong"), ("ada/old", READ_TOKEN), ("bob/new", None)]
    )
    def test_refused_token(self, hub, folder, repo, token):
        hub.add("ada/old", {})
        with pytest.raises(PresetError, match=r"refused the token.*write access.*hf auth login"):
            publish_folder(folder, repo, token=token)
        assert {name: repo.files for name, repo in hub.repos.items()} == {"ada/old": {}}

    def test_no_token(self, hub, folder, monkeypatch):
        monkeypatch.delenv("HF_TOKEN")
        with pytest.raises(PresetError, match="hf auth login"):
            publish_folder(folder, "ada/digits")

    @pytest.mark.parametrize("step", ["PUT /lfs", "/commit/"])
    def test_an_interrupted_upload_commits_nothing_and_a_retry_succeeds(self, hub, folder, step):
        hub.cut = step
        with pytest.raises(PresetError, match=r"connection.*try again"):
            publish_folder(folder, "ada/digits")
        assert list(hub.repos["ada/digits"].files) == [".gitattributes"]
        hub.cut = None
        handle = publish_folder(folder, "ada/digits")
        assert contents(download_preset(handle))["model.safetensors"] == WEIGHTS

    @pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
    def test_an_incomplete_folder_is_refused_before_any_request(self, hub, folder, name):
        (folder / name).unlink()
        with pytest.raises(PresetError, match=f"not a kasr preset.*{name}"):
            publish_folder(folder, "ada/digits")
        assert hub.requests == []


class TestDownloadPreset:
    def test_other_files_stay_on_the_hub(self, hub):
        hub.add("bob/digits", FILES | {"model.py": b"", "model.pkl": b""})
        assert contents(download_preset("hf://bob/digits")) == FILES

    def test_revisions(self, hub):
        first = hub.add("bob/digits", FILES)
        hub.repos["bob/digits"].refs["refs/pr/1"] = first
        assert contents(download_preset("hf://bob/digits")) == FILES
        update = {"model.safetensors": b"better"}
        hub.add("bob/digits", update)
        assert contents(download_preset("hf://bob/digits")) == FILES | update
        assert contents(download_preset(f"hf://bob/digits@{first}")) == FILES
        assert contents(download_preset("hf://bob/digits@refs/pr/1")) == FILES

    def test_the_branch_is_resolved_once(self, hub):
        commit = hub.add("bob/digits", FILES)
        download_preset("hf://bob/digits")
        assert {r.rpartition("/")[2] for r in hub.requests if commit not in r} == {"config.json"}

    @pytest.mark.parametrize("has_card", [True, False])
    def test_works_offline_afterwards(self, hub, monkeypatch, has_card):
        files = {name: data for name, data in FILES.items() if has_card or name != "README.md"}
        hub.add("bob/digits", files)
        download_preset("hf://bob/digits")
        hub.cut = EVERYTHING
        assert contents(download_preset("hf://bob/digits")) == files
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert contents(download_preset("hf://bob/digits")) == files

    def test_an_interrupted_download_is_never_used_and_a_retry_succeeds(self, hub):
        hub.add("bob/digits", FILES)
        for hub.cut in ["GET .*safetensors", EVERYTHING]:
            with pytest.raises(PresetError, match=r"connection.*try again"):
                download_preset("hf://bob/digits")
        hub.cut = None
        assert contents(download_preset("hf://bob/digits")) == FILES

    @pytest.mark.parametrize(
        ("handle", "message"),
        [
            ("hf://bob/nothing", "no such repository"),
            ("hf://bob/digits@v9", "no such revision"),
            ("hf://bob/digits/extra", "Write hf://user/repo"),
            ("hf://", "Write hf://user/repo"),
        ],
    )
    def test_wrong_handles(self, hub, handle, message):
        hub.add("bob/digits", FILES)
        with pytest.raises(PresetError, match=message):
            download_preset(handle)

    def test_a_private_repository_needs_a_valid_token(self, hub, monkeypatch):
        hub.add("ada/digits", FILES, private=True)
        monkeypatch.setenv("HF_TOKEN", "expired")
        with pytest.raises(PresetError, match=r"refused the token.*read access"):
            download_preset("hf://ada/digits")
        monkeypatch.delenv("HF_TOKEN")
        with pytest.raises(PresetError, match="if it is private, log in"):
            download_preset("hf://ada/digits")

    @pytest.mark.parametrize("config", [None, b'{"model_type": "bert"}', b"[]", b"\xff{"])
    def test_a_foreign_model_is_refused_before_its_weights_are_fetched(self, hub, config):
        hub.add("bob/bert", FILES | {"config.json": config} if config else {"other": b""})
        with pytest.raises(PresetError, match="hf://bob/bert is not a kasr preset"):
            download_preset("hf://bob/bert")
        assert not any("safetensors" in request for request in hub.requests)

    def test_a_repository_without_weights(self, hub):
        hub.add("bob/digits", {"config.json": FILES["config.json"], "tokenizer.json": b"{}"})
        with pytest.raises(PresetError, match=r"it has no model\.safetensors"):
            download_preset("hf://bob/digits")


class TestDownloadFile:
    @pytest.fixture
    def pin(self, hub):
        commit = hub.add("bob/base", {"model.safetensors": WEIGHTS})
        return {
            "repo": "bob/base",
            "filename": "model.safetensors",
            "revision": commit,
            "sha256": SHA256,
        }

    def test_no_request_once_cached(self, hub, pin, capsys):
        path = download_file(**pin)
        assert path.read_bytes() == WEIGHTS
        assert capsys.readouterr().out == ""
        hub.requests.clear()
        assert download_file(**pin) == path
        assert hub.requests == []

    def test_a_damaged_copy_is_fetched_again(self, hub, pin):
        download_file(**pin).write_bytes(WEIGHTS[::-1])
        hub.cut = EVERYTHING
        with pytest.raises(PresetError, match=r"damaged copy.*Check the network"):
            download_file(**pin)
        hub.cut = None
        assert download_file(**pin).read_bytes() == WEIGHTS

    def test_a_wrong_hash_is_refused_every_time(self, pin):
        for _ in range(2):
            with pytest.raises(PresetError, match=f"has SHA-256 {SHA256}"):
                download_file(**pin | {"sha256": "0" * 64})

    def test_a_missing_file(self, pin):
        with pytest.raises(PresetError, match="no such file"):
            download_file(**pin | {"filename": "other.bin"})

    def test_no_network_and_no_cache(self, hub, pin, monkeypatch):
        hub.cut = EVERYTHING
        with pytest.raises(PresetError, match=r"hf://bob/base.*Check the network"):
            download_file(**pin)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(PresetError, match="HF_HUB_OFFLINE is set"):
            download_file(**pin)
