import io
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner

from kasr.cli import main
from kasr.media import live

any_backend = pytest.mark.any_backend  # The int8 runtime loads no framework.


def kasr(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def process(*arguments, stdin=b""):
    command = [sys.executable, "-m", "kasr", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, check=True)


@pytest.mark.usefixtures("int8")
@pytest.mark.parametrize("runtime", [pytest.param("int8", marks=any_backend), "keras"])
def test_only_the_text_is_printed(speech, runtime):
    clip = speech["young_man"]
    done = process("transcribe", "-", "--runtime", runtime, stdin=clip.path.read_bytes())
    assert (done.stdout.decode(), done.stderr.decode()) == (clip.text + "\n", "")


@any_backend
def test_the_default_runtime_loads_no_framework(speech):
    code = (
        "import sys; from kasr.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "print({'keras', 'tensorflow', 'jax', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, "transcribe", speech["young_man"].path]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


@any_backend
def test_a_bad_file_is_named_and_the_rest_are_finished(speech):
    clip = speech["young_man"]
    result = kasr("transcribe", "gone.wav", clip.path, "--format", "json")
    (record,) = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, result.stderr) == (1, "Error: gone.wav: no such file\n")
    assert (record["file"], record["text"]) == (str(clip.path), clip.text)
    assert list(record["words"][0]) == ["word", "start", "end", "confidence"]


@any_backend
def test_subtitle_files_never_replace_others_unasked(speech, tmp_path):
    paths = [speech["young_man"].path, speech["amiable"].path]
    assert "need --output-dir" in kasr("transcribe", *paths, "--format", "srt").stderr
    arguments = ["transcribe", *paths, "--format", "srt", "--output-dir", tmp_path]
    assert kasr(*arguments).exit_code == 0
    assert (tmp_path / "young_man.srt").read_text().splitlines()[2] == speech["young_man"].text
    assert "--overwrite" in kasr(*arguments).stderr
    assert "both be written" in kasr(*arguments, "--overwrite", "other/Amiable.mp3").stderr


@any_backend
def test_evaluate_counts_errors_against_the_normalised_reference(speech, tmp_path):
    manifest, path = tmp_path / "clips.csv", speech["young_man"].path
    manifest.write_text(f'Audio;Text\n{path};"She was NOT an ill-disposed man, really truly."\n')
    report = json.loads(kasr("evaluate", manifest, "--json").stdout)
    assert report["words"]["length"] == 9
    assert report["wer"] == pytest.approx(400 / 9, abs=0.01)
    assert report["audio_seconds"] == pytest.approx(
        len(speech["young_man"].samples) / 16000, abs=0.01
    )
    assert report["rtfx"] == pytest.approx(report["audio_seconds"] / report["decode_seconds"], 0.05)


@any_backend
def test_hotwords_come_from_a_file_as_editors_save_it(speech, tmp_path):
    (listed := tmp_path / "names.txt").write_text("\ufeffЯ\r\n\r\n", "utf-8")
    arguments = ["transcribe", speech["young_man"].path, "--hotword-file", listed]
    assert "cannot write 'я' in 'Я'" in kasr(*arguments).stderr
    listed.write_text("Dashwood", "utf-16")
    assert "names.txt is not UTF-8" in kasr(*arguments).stderr


@any_backend
def test_no_commands_summary_is_cut_short():
    listed = CliRunner().invoke(main, ["--help"], terminal_width=78).stdout
    summaries = listed.partition("Commands:\n")[2].splitlines()
    assert len(summaries) == 8
    assert [line for line in summaries if line.endswith("...")] == []


@any_backend
def test_presets_are_listed():
    assert json.loads(kasr("presets", "--json").stdout)[0]["name"] == "u2_conformer"
    assert "There is no preset 'u3'" in kasr("transcribe", "a.wav", "--preset", "u3").stderr


@any_backend
def test_listen_prints_a_line_at_each_pause(speech):
    clips = speech["amiable"], speech["young_man"]
    samples = np.concatenate([clips[0].samples, np.zeros(24_000), clips[1].samples])
    done = process("listen", stdin=(samples * 32767).astype("<i2").tobytes())
    assert done.stdout.decode().splitlines() == [clip.text for clip in clips]


@any_backend
def test_listen_reads_a_wav_header_and_marks_partial_text(speech):
    clip, file = speech["amiable"], io.BytesIO()
    stereo = np.repeat(soxr.resample(clip.samples, 16000, 44100)[:, None], 2, axis=1)
    soundfile.write(file, stereo, 44100, format="WAV")
    done = process("listen", "--format", "json", stdin=file.getvalue())
    *partial, last = map(json.loads, done.stdout.splitlines())
    assert {record["final"] for record in partial} == {False}
    assert (last["final"], last["text"]) == (True, clip.text)


@any_backend
def test_the_microphone_keeps_blocks_that_its_driver_reuses(monkeypatch):
    class Microphone:
        samplerate = 48000.0

        def __init__(self, callback, **_):
            self.callback = callback

        def __enter__(self):
            buffer = np.zeros((4, 1), np.float32)
            for level in (0.25, 0.5):
                buffer[:] = level
                self.callback(buffer, 4, None, None)

        def __exit__(self, *_):
            pass

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(InputStream=Microphone))
    rate, blocks = live.from_microphone()
    assert (rate, next(blocks).mean(), next(blocks).mean()) == (48000, 0.25, 0.5)
