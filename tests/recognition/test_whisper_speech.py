"""The bundled Whisper on real sentences, and the parts that only it uses."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kasr
from kasr.recognition.evaluation import evaluate
from kasr.recognition.modes import Hypothesis
from kasr.recognition.passages import cut_at_pauses
from kasr.recognition.prompted_decoding import PromptedDecoding
from kasr.recognition.transcript import Segment
from kasr.search.warping import warp
from kasr.text import error_rates
from kasr.text.normalizers import english
from kasr.training.manifest import Utterance

RATE = 16_000
SENTENCE = "He might even have been made amiable himself."

pytestmark = pytest.mark.any_backend


@pytest.fixture(scope="module")
def whisper():
    return kasr.from_preset("whisper_tiny", "int8")


def middles(words):
    return np.array([(word.start + word.end) / 2 for word in words])


def test_it_writes_case_and_punctuation_at_the_times_that_ctc_finds(whisper, int8, speech):
    clip = speech["amiable"]
    result = whisper.transcribe(np.pad(clip.samples, 3 * RATE), sample_rate=RATE)
    assert (result.text, result.language) == (SENTENCE, "en")
    expected = middles(int8.align(clip.path, clip.text))
    np.testing.assert_allclose(middles(result.words) - 3, expected, atol=0.2)
    np.testing.assert_allclose(middles(whisper.align(clip.path, SENTENCE)), expected, atol=0.2)
    assert result.srt().split()[4:] == SENTENCE.split()


def test_errors_are_counted_on_words_as_spoken(whisper, speech):
    clip = speech["dashwood"]
    result = evaluate(whisper, [Utterance(clip.path, clip.text)])
    assert "Mr. John" in result.hypotheses[0]
    assert result.wer < 10


def test_a_translation_is_scored_as_english(whisper, speech, monkeypatch):
    written = Segment("Mr. Roux has 2 cats.", ())
    monkeypatch.setattr(PromptedDecoding, "decode", lambda self, passage: [written])
    rows = [Utterance(speech["amiable"].path, "mister roux has two cats")]
    rates = [evaluate(whisper, rows, language="fr", translate=it).wer for it in (True, False)]
    assert rates == [0, 40]


def test_a_long_recording_keeps_every_sentence(whisper, speech):
    clips = [*speech.values(), *reversed(speech.values())][:-1]
    result = whisper.transcribe(np.concatenate([c.samples for c in clips]), sample_rate=RATE)
    assert len(result.segments) == 2
    assert error_rates(" ".join(c.text for c in clips), english(result.text)).words.rate < 15
    assert result.words[-1].end == pytest.approx(result.duration, abs=0.6)


def test_passages_lose_no_sample_and_cut_no_word(int8, speech):
    samples = np.concatenate([clip.samples[3000:-3000] for clip in speech.values()])
    words = int8.align(samples, " ".join(c.text for c in speech.values()), sample_rate=RATE)
    passages = list(cut_at_pauses(np.array_split(np.tile(samples, 9), 50), 320, 1500))
    np.testing.assert_array_equal(
        np.concatenate([p.samples for p in passages]), np.tile(samples, 9)
    )
    assert len(passages) > 6
    for start, part in passages[1:]:
        cut = start / 50 % (len(samples) / RATE)
        assert len(part) <= 30 * RATE
        assert not [word for word in words if word.start + 0.06 < cut < word.end - 0.14]


def test_silence_and_noise_give_no_text(whisper):
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    clips = [np.zeros(40 * RATE), noise, noise / 100, noise[:0], noise[:1], noise[:800]]
    assert [result.text for result in whisper.transcribe(clips, sample_rate=RATE)] == [""] * 6


def test_a_search_that_loops_is_run_again_on_each_half(whisper, speech, monkeypatch):
    search, circles = PromptedDecoding.search, whisper.tokenizer.encode("and so on, " * 30)

    def looping(self, passage):
        is_long = len(passage.window.samples) > 6 * RATE
        return [Hypothesis(circles, -0.1)] if is_long else search(self, passage)

    monkeypatch.setattr(PromptedDecoding, "search", looping)
    result = whisper.transcribe(np.tile(speech["amiable"].samples, 2), sample_rate=RATE)
    assert [segment.text for segment in result.segments] == [SENTENCE] * 2
    assert result.segments[1].start > 3.2


def test_speech_after_an_early_end_is_still_heard(whisper, speech, monkeypatch):
    search, first = PromptedDecoding.search, Hypothesis(whisper.tokenizer.encode(SENTENCE), -0.1)
    monkeypatch.setattr(
        PromptedDecoding, "search", lambda self, p: search(self, p) if p.window.start else [first]
    )
    samples = np.concatenate(
        [speech["amiable"].samples, np.zeros(2 * RATE), speech["young_man"].samples]
    )
    result = whisper.transcribe(samples, sample_rate=RATE)
    assert english(result.text).endswith("young man")
    assert result.text.count("himself") == 1


def test_a_language_can_be_chosen_and_a_hotword_acts(whisper, speech):
    assert whisper.transcribe(speech["young_man"].path, language="de").language == "de"
    assert (
        "Jon Dashwood"
        in whisper.transcribe(speech["dashwood"].path, hotwords="Jon", hotword_weight=8).text
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"chunk_ms": 640}, "cannot stream"),
        ({"mode": "rescore"}, "needs a CTC head"),
        ({"language": "French"}, "no language 'French'. Choose from af"),
    ],
)
def test_what_it_cannot_do_is_refused(whisper, speech, options, cause):
    with pytest.raises(kasr.InputError, match=cause):
        whisper.transcribe(speech["amiable"].path, **options)
    with pytest.raises(kasr.InputError, match="cannot stream"):
        whisper.stream()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 6))
def test_warping_finds_the_best_path(seed, rows, columns):
    merits = np.random.default_rng(seed).normal(size=(rows, columns))

    def total(starts):
        return sum(
            row[a : b + 1].sum()
            for row, a, b in zip(merits, starts, [*starts[1:], columns], strict=True)
        )

    paths = [(0, *p) for p in itertools.combinations_with_replacement(range(columns), rows - 1)]
    assert tuple(warp(merits)) == max(paths, key=total)
