import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from kasr.cli import main
from kasr.hub import catalogue
from tests.hub.conftest import hub  # noqa: F401
from tests.hub.local_hub import READ_TOKEN

pytestmark = pytest.mark.any_backend

PRESETS = Path(__file__).parents[1] / "hub" / "format_1"
FOLDER = PRESETS / "filterbank"


@pytest.fixture
def repos(hub, monkeypatch):  # noqa: F811
    zoo = {name: PRESETS / name for name in ("filterbank", "waveform")}
    monkeypatch.setattr(catalogue, "folders", lambda: zoo)
    return hub.repos


def publish(*arguments):
    return CliRunner().invoke(main, ["publish", *map(str, arguments)])


def test_a_folder_goes_privately_to_the_callers_account(repos):
    result = publish(FOLDER)
    repo = repos["ada/filterbank"]
    assert result.stdout == f"hf://ada/filterbank@{repo.refs['main']}\n"
    assert repo.private
    assert repo.files["model.safetensors"] == (FOLDER / "model.safetensors").read_bytes()


def test_a_bundled_preset_can_be_renamed_and_public(repos):
    assert publish("waveform", "hf://ada/other", "--public").exit_code == 0
    assert {name: repo.private for name, repo in repos.items()} == {"ada/other": False}


def test_the_whole_zoo(repos):
    handles = [line.partition("@")[0] for line in publish("--all").stdout.splitlines()]
    assert handles == ["hf://ada/filterbank", "hf://ada/waveform"]
    assert [repo.private for repo in repos.values()] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either one preset or --all"),
        ([FOLDER, "--all"], "either one preset or --all"),
        (["nowhere"], "no preset 'nowhere'"),
        (["hf://ada/x"], "name the new REPO"),
        ([FOLDER, "ada/x", "--owner", "bob"], "leave out --owner"),
        (["--all", "--owner", "bob"], "Cannot publish to hf://bob/filterbank"),
    ],
)
def test_mistakes_are_explained_and_publish_nothing(repos, arguments, message):
    result = publish(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert not repos


def test_a_missing_or_weak_token_is_explained(repos, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", READ_TOKEN)
    assert "write access" in publish(FOLDER).stderr
    monkeypatch.delenv("HF_TOKEN")
    assert "no token. First log in" in publish(FOLDER).stderr
    assert not repos


def test_a_delta_over_a_local_folder_is_refused(repos, tmp_path):
    config = shutil.copytree(FOLDER, tmp_path / "delta") / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"base": {"preset": str(FOLDER)}})
    )
    assert "which others do not have" in publish(config.parent).stderr
    assert not repos
