"""What people do with a recogniser, on the bundled preset and real sentences."""

import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from kasr import InputError
from kasr.recognition.options import MODES
from kasr.recognition.transcript import UnreadableAudio
from kasr.text import error_rates
from tests.media.test_files import encode

RATE = 16_000

pytestmark = pytest.mark.any_backend


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def streamed(recognizer, samples, **options):
    stream = recognizer.stream(**options)
    for start in range(0, len(samples), 1234):
        stream.feed(samples[start : start + 1234])
    return stream.finish()


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_the_words_with_times(int8, speech, mode):
    clip = speech["selfish"]
    result = int8.transcribe(clip.path, mode=mode)
    assert result.text == result.alternatives[0].text == clip.text
    assert [word.word for word in result.words] == clip.text.split()
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert 0 < times[0] < 0.5 and result.duration - 0.7 < times[-1] <= result.duration  # noqa: PT018
    assert all(0.5 < word.confidence <= 1 for word in result.words)


@pytest.mark.parametrize(
    ("rate", "container", "subtype", "change"),
    [
        (8000, "WAV", "ULAW", lambda x: x),
        (44100, "WAV", "PCM_U8", lambda x: x),
        (96000, "WAV", "PCM_32", lambda x: x * 10 ** (-30 / 20)),
        (22050, "FLAC", "PCM_24", lambda x: np.clip(x * 3 / np.abs(x).max(), -1, 1)),
        (48000, "OGG", "VORBIS", lambda x: np.stack([0 * x, x], axis=1)),
        (32000, "MP3", "MPEG_LAYER_III", lambda x: x),
    ],
    ids=["mu-law", "8-bit", "quiet", "clipped", "right only", "mp3"],
)
def test_the_encoding_does_not_change_the_words(int8, speech, rate, container, subtype, change):
    clip, file = speech["amiable"], io.BytesIO()
    soundfile.write(
        file, change(soxr.resample(clip.samples, RATE, rate)), rate, subtype, None, container
    )
    result = int8.transcribe(file.getvalue())
    assert result.text == clip.text
    assert result.duration == pytest.approx(len(clip.samples) / RATE, abs=0.1)


@pytest.mark.parametrize(
    "form",
    [
        ("wav", "pcm_f32le", 8000),
        ("ipod", "aac", 44100),
        ("ogg", "libopus", 48000),
        ("webm", "libopus", 48000),
        ("mp4", "aac", 48000, True),
    ],
    ids=str,
)
def test_nor_does_a_container_change_words_or_times(int8, speech, form, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No ffmpeg program is needed.
    (path := tmp_path / "clip").write_bytes(encode(*form))
    original, *results = int8.transcribe([speech["amiable"].path, path, path.read_bytes()])
    for result in results:
        assert result.text == speech["amiable"].text
        starts = [[word.start for word in r.words] for r in (result, original)]
        np.testing.assert_allclose(*starts, atol=0.081)


@pytest.mark.parametrize("mode", MODES)
def test_digital_silence_is_empty_in_every_mode(int8, mode):
    for hotwords in [None] if mode == "greedy" else [None, ["a", "dashwood"]]:
        result = int8.transcribe(silence(4), sample_rate=RATE, mode=mode, hotwords=hotwords)
        assert result.alternatives == [("", 0.0)]


@pytest.mark.parametrize("chunk_ms", [None, 640])
def test_silence_noise_and_scraps_give_no_words(int8, chunk_ms):
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    hum = 0.2 * np.sin(np.arange(3 * RATE) * 2 * np.pi * 50 / RATE)
    clips = [silence(4), noise, noise / 1000, hum, *(noise[:n] for n in (0, 1, 399, 400, 1360))]
    options = {"mode": "attention", "hotwords": ["a", "dashwood"], "chunk_ms": chunk_ms}
    results = int8.transcribe(clips, sample_rate=RATE, **options)
    assert [result.text for result in results] == [""] * len(clips)


def test_silence_in_front_moves_every_word_and_stretches_none(int8, speech):
    samples = speech["selfish"].samples
    padded = np.concatenate([silence(3), samples, silence(3)])
    plain, moved = (
        np.array([(word.start, word.end) for word in result.words])
        for result in int8.transcribe([samples, padded], sample_rate=RATE)
    )
    np.testing.assert_allclose(moved - 3, plain, atol=0.081)


@pytest.mark.parametrize("chunk_ms", [None, 640])
def test_a_long_recording_without_pauses_keeps_every_sentence(int8, speech, chunk_ms):
    clips = [*speech.values()] * 10
    samples = np.concatenate([clip.samples[3000:-3000] for clip in clips])
    result = int8.transcribe(samples, sample_rate=RATE, chunk_ms=chunk_ms)
    assert result.duration > 210  # Past the 5,000 positions that some encoders end at.
    assert error_rates(" ".join(clip.text for clip in clips), result.text).words.rate < 6
    assert result.words[-1].word == "himself"
    assert result.words[-1].end == pytest.approx(result.duration, abs=0.6)


def test_a_stream_tells_final_text_from_partial_and_repeats_across_a_pause(int8, speech):
    clip, stream = speech["young_man"], int8.stream()
    heard = stream.feed(np.concatenate([clip.samples, silence(2), clip.samples]))
    assert [segment.final for segment in heard.segments] == [True, False]
    assert clip.text.startswith(heard.segments[1].text[:10])
    assert [(s.text, s.final) for s in stream.finish().segments] == [(clip.text, True)] * 2


def test_the_last_word_of_a_stream_needs_no_padding(int8, speech):
    clip = speech["selfish"]
    word = int8.align(clip.path, clip.text)[8]
    assert word.word == "selfish"
    assert streamed(int8, clip.samples[: int(word.end * RATE)]).words[-1].word == "selfish"


def test_threads_share_one_recogniser(int8, speech):
    clips = [clip.samples[: 3 * RATE] for clip in speech.values()]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda samples: streamed(int8, samples), clips))
    assert together == int8.transcribe(clips, sample_rate=RATE, chunk_ms=640)


@pytest.mark.parametrize("mode", ["beam", "rescore", "joint"])
def test_a_hotword_changes_a_spelling_that_the_sound_leaves_open(int8, speech, mode):
    clip = speech["dashwood"]
    result = int8.transcribe(clip.path, mode=mode, hotwords=["Dashwoode"], hotword_weight=2)
    assert result.text == clip.text.replace("dashwood", "dashwoode")


def test_a_bad_file_is_named_and_the_others_are_kept(int8, speech, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    clip = speech["young_man"]
    with pytest.raises(UnreadableAudio, match=r"(?s)notes\.wav.*gone\.wav") as caught:
        int8.transcribe([tmp_path / "notes.wav", clip.path, tmp_path / "gone.wav"])
    assert [result.text for result in caught.value.transcripts] == ["", clip.text, ""]
    assert list(caught.value.errors) == [0, 2]


def test_alignment_refuses_what_cannot_be_aligned(int8, speech):
    with pytest.raises(InputError, match="too long to be said"):
        int8.align(speech["young_man"].path, "word " * 100)
    with pytest.raises(InputError, match="limit is 600 s"):
        int8.align(np.zeros(601_000), "word", sample_rate=1000)


def test_a_pipe_is_aligned_as_its_file_is(int8, speech):
    clip = speech["young_man"]
    with clip.path.open("rb") as file:
        pipe = SimpleNamespace(read=file.read)
        assert int8.align(pipe, clip.text) == int8.align(clip.path, clip.text)
