import json

import numpy as np
import pytest
from click.testing import CliRunner

from kasr.cli import main
from tests.media.films import film, portrait
from tools.audio_visual import crop

pytestmark = pytest.mark.any_backend


def kasr(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("preset", ["av_early_fusion", "av_late_fusion"])
def test_the_result_says_which_stream_was_missing(tmp_path, speech, preset):
    sound, walls = speech["young_man"].samples[:9600], np.zeros((15, 160, 160))
    paths = [
        film(tmp_path / "both.mp4", [portrait()] * 15, sound),
        film(tmp_path / "mute.mp4", [portrait()] * 15),
        film(tmp_path / "dark.mp4", walls, sound),
        film(tmp_path / "void.mp4", walls),
    ]
    result = kasr("transcribe", *paths, "--preset", preset, "--format", "json")
    assert [json.loads(line)["streams"] for line in result.stdout.splitlines()] == [
        {"audio": 1, "video": 1},
        {"audio": 0, "video": 1},
        {"audio": 1, "video": 0},
    ]
    assert result.stderr.splitlines() == [
        f"{paths[1]}: no sound; used the lips",
        f"{paths[2]}: no face; used the sound",
        f"Error: {paths[3]}: it has no sound, and no face was found in it",
    ]
    assert result.exit_code == 1


def test_a_still_face_says_nothing_whole_or_cropped(tmp_path):
    film(tmp_path / "still.mp4", [portrait()] * 25)
    (faces := tmp_path / "faces.csv").write_text("video,text\nstill.mp4,bin blue\n")
    CliRunner().invoke(crop.main, [str(faces), str(tmp_path)], catch_exceptions=False)
    for manifest in (faces, tmp_path / "manifest.jsonl"):
        report = json.loads(kasr("evaluate", manifest, "--preset", "lipreading", "--json").stdout)
        assert (report["words"]["deletions"], report["audio_seconds"], report["unread"]) == (
            2,
            1,
            0,
        )


@pytest.mark.usefixtures("int8")
def test_babble_costs_words_as_the_snr_falls(tmp_path, speech):
    clip = speech["young_man"]
    (manifest := tmp_path / "m.jsonl").write_text(
        json.dumps({"audio": str(clip.path), "text": clip.text})
    )
    options = "--babble", manifest, "--mode", "greedy", "--json"
    quiet, loud = (kasr("evaluate", manifest, "--snr", snr, *options) for snr in (40, -10))
    assert json.loads(quiet.stdout)["wer"] == 0
    assert json.loads(loud.stdout)["wer"] > 50
    assert "Give --snr" in kasr("evaluate", manifest, *options).stderr
