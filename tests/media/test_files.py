import io
import os
import threading
import tracemalloc
import wave
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from kasr.errors import InputError
from kasr.media import duration, read_audio, read_blocks

pytestmark = pytest.mark.any_backend

SPEECH = read_audio(Path(__file__).parents[2] / "examples/audio/amiable.flac")
SECONDS = len(SPEECH) / 16000

# Container, codec, rate, and the least signal-to-error ratio in dB that the codec should give.
FORMATS = [
    ("wav", "pcm_u8", 16000, 20),
    ("wav", "pcm_s16le", 44100, 40),
    ("wav", "pcm_s24le", 96000, 40),
    ("wav", "pcm_s32le", 22050, 40),
    ("wav", "pcm_f32le", 16000, 100),
    ("wav", "pcm_mulaw", 8000, 12),
    ("flac", "flac", 48000, 40),
    ("mp3", "libmp3lame", 44100, 15),
    ("ipod", "aac", 16000, 15),
    ("ogg", "libopus", 48000, 12),
    ("webm", "libopus", 48000, 12),
]


@cache
def encode(container, codec, rate, video=False):
    samples = signal.resample_poly(SPEECH, rate, 16000).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        if video:
            pictures = output.add_stream("mpeg4", rate=1, width=16, height=16)
        sound = output.add_stream(codec, rate=rate, layout="mono")
        if video:
            output.mux(pictures.encode(av.VideoFrame(16, 16, "yuv420p")) + pictures.encode(None))
        output.mux(sound.encode(frame) + sound.encode(None))
    return file.getvalue()


def wav(samples, rate=16000):
    file = io.BytesIO()
    wavfile.write(file, rate, samples)
    return file.getvalue()


def ratio_db(truth, found):
    return 10 * np.log10(np.sum(truth**2) / (np.sum((truth - found) ** 2) + 1e-20))


@pytest.mark.parametrize(("container", "codec", "rate", "least_db"), FORMATS)
def test_every_format_gives_the_same_samples(container, codec, rate, least_db):
    data = encode(container, codec, rate)
    samples = read_audio(data)
    assert samples.dtype == np.float32
    assert 0 <= len(samples) - len(SPEECH) < 1024
    assert ratio_db(SPEECH, samples[: len(SPEECH)]) > least_db
    assert duration(data) == pytest.approx(SECONDS, abs=0.07)


@pytest.mark.parametrize("form", [form[:3] for form in FORMATS] + [("adts", "aac", 16000)], ids=str)
def test_a_part_lines_up_with_the_whole(form):
    data = encode(*form)
    whole = read_audio(data)
    for start, end in [(0.013, 0.5), (0.58, 0.9), (1.2345, 1.9), (2.5, 99)]:
        expected = whole[round(start * 16000) : round(end * 16000)]
        assert ratio_db(expected, read_audio(data, start=start, end=end)) > 25


def test_a_part_is_reached_by_seeking():
    class Counting(io.BytesIO):
        total = 0

        def read(self, size=-1):
            data = super().read(size)
            self.total += len(data)
            return data

    file = Counting(wav(np.zeros(16000 * 300, np.int16)))
    assert len(read_audio(file, start=290, end=291)) == 16000
    assert file.total < len(file.getvalue()) / 10


def test_blocks_are_read_in_constant_memory():
    data = wav(np.zeros(8000 * 300, np.int16), 8000)
    tracemalloc.start()
    length = sum(len(block) for block in read_blocks(data))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert length == 16000 * 300
    assert peak < 1_000_000


def test_the_sound_of_a_video():
    samples = read_audio(encode("mp4", "aac", 16000, video=True))
    assert ratio_db(SPEECH, samples[: len(SPEECH)]) > 15


def test_paths_files_and_pipes_agree(tmp_path):
    data, path = encode("ipod", "aac", 16000), tmp_path / "wrong: näme.wav"
    path.write_bytes(data)
    reader, writer = os.pipe()

    def send():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=send).start()
    with path.open("rb") as file, os.fdopen(reader, "rb") as pipe:
        for source in (path, str(path), file, file, pipe):
            np.testing.assert_array_equal(read_audio(source), read_audio(data))


@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1), (0, 0, 0, 0, 0, 0, 0, 1)])
def test_speech_survives_the_mix(gains):
    data = wav(np.outer(SPEECH, gains).astype(np.float32))
    np.testing.assert_allclose(read_audio(data), SPEECH * np.mean(np.abs(gains)), atol=1e-6)
    np.testing.assert_allclose(read_audio(data, channel=1), SPEECH * gains[1], atol=1e-6)


def test_a_wav_written_to_a_pipe_has_no_true_size():
    data = bytearray(wav((SPEECH * 32768).astype(np.int16)))
    data[4:8] = data[40:44] = b"\xff" * 4
    np.testing.assert_array_equal(read_audio(bytes(data)), SPEECH)


def test_mp3_files_joined_with_their_tags():
    data = encode("mp3", "libmp3lame", 44100)
    assert len(read_audio(data + data)) / 16000 == pytest.approx(2 * SECONDS, abs=0.15)


def test_a_single_sample():
    file = io.BytesIO()
    with wave.open(file, "wb") as output:
        output.setparams((1, 2, 16000, 0, "NONE", ""))
        output.writeframes(b"\x00\x40")
    assert read_audio(file).tolist() == [0.5]


@pytest.mark.parametrize("form", [FORMATS[i][:3] for i in (1, 6, 7, 8, 10)], ids=str)
def test_a_cut_file_is_refused(form):
    data = encode(*form)
    with pytest.raises(InputError, match=r"cut short|damaged"):
        read_audio(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "empty"),
        (b"Minutes of the meeting\n" * 50, {}, "not audio"),
        (wav(np.zeros(0, np.int16)), {}, "no samples"),
        (wav(np.float32([0, np.inf])), {}, "NaN or infinite"),
        (wav(SPEECH), {"channel": 1}, "no channel 1"),
        (wav(SPEECH), {"start": 60}, "ends before"),
        (wav(SPEECH), {"start": 2, "end": 1}, "start <= end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_file(tmp_path, data, options, message):
    (tmp_path / "talk.wav").write_bytes(data)
    with pytest.raises(InputError, match=rf"talk\.wav: .*{message}"):
        read_audio(tmp_path / "talk.wav", **options)


def test_only_a_local_file_is_a_path(tmp_path):
    with pytest.raises(InputError, match="a folder"):
        read_audio(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        read_audio(tmp_path / "talk.wav")
    with pytest.raises(InputError, match="only local files"):
        read_audio((tmp_path / "talk.wav").as_uri())


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile talk.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\ntalk.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    Path("talk.mp3").write_bytes(encode("mp3", "libmp3lame", 44100))
    Path(name).write_text(playlist)
    with pytest.raises(InputError, match="not audio"):
        read_audio(name)
