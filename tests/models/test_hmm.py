"""The HMM presets, and a tandem trained from a flat start on a language whose phones are tones."""

from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

import kasr
from kasr.errors import InputError
from kasr.layers.emissions import GaussianMixtures, ScaledLikelihoods
from kasr.models.hmm import HybridHMM, TandemHMM
from kasr.text import train_tokenizer
from tests.layers.helpers import assert_close, ints, noise, run, to_numpy

RATE = 8000
HERTZ = {"A": 400, "B": 1100, "C": 2500}
LEXICON = {"up": "A B", "down": "C A", "far": "B C B"}
TOKENIZER = train_tokenizer("word", list(LEXICON))


def say(text, seed=0):
    """The samples, and each word's start and end. A phone fades, so that it has a shape."""
    rng, parts, spans = np.random.default_rng(seed), [], []
    for word in text.split():
        parts.append(np.zeros(rng.choice([0, 1200])))
        start = sum(map(len, parts))
        for phone in LEXICON[word].split():
            time = np.arange(rng.integers(500, 900))
            parts.append(np.sin(2 * np.pi * HERTZ[phone] / RATE * time) * np.exp(-time / 400))
        spans.append((start / RATE, sum(map(len, parts)) / RATE))
    samples = np.concatenate([*parts, np.zeros(rng.choice([0, 1200]))])
    return samples.astype(np.float32) / 2, spans


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = TandemHMM(
        TOKENIZER,
        LEXICON,
        frontend={"sample_rate": RATE},
        encoder={"width": 32, "delays": [1], "dropout": 0.0},
        spec_augment={"time_share": 0, "channel_share": 0},
        mixtures={"components": 2, "dimensions": 6},
    )
    texts = [" ".join(np.random.default_rng(i).choice([*LEXICON], 1 + i % 2)) for i in range(48)]
    rows = [(say(text, seed)[0], text) for seed, text in enumerate(texts)]
    rows += [(np.zeros(RATE // 2, np.float32), "")] * 16
    model.compile(optimizer=keras.optimizers.Adam(0.02))
    options = {"max_rows": 16, "max_buckets": 1, "allow_empty_text": True}
    model.fit(model.dataset(rows, sample_rate=RATE, **options), epochs=10, verbose=0)
    return model


@pytest.mark.parametrize("preset", ["hmm_hybrid_digits", "hmm_tandem_digits"])
def test_the_presets_hear_digits(preset):
    """The clip was synthesised by Flite's voice "kal", which they have not trained on."""
    model, clip = kasr.from_preset(preset), Path(__file__).with_name("digits.flac")
    assert model.transcribe(clip).text == "zero one two three four five six seven eight nine nine"
    assert model.transcribe(0.1 * noise(3 * RATE), sample_rate=RATE).text == ""


def test_it_hears_and_times_connected_words(model):
    text = "far up up down far down"
    samples, spans = say(text, 100)
    heard = model.transcribe(samples, sample_rate=RATE)
    assert heard.text == text
    assert_close([(word.start, word.end) for word in heard.words], spans, 0.05)
    assert_close(
        [(w.start, w.end) for w in model.align(samples, text, sample_rate=RATE)], spans, 0.05
    )


def test_a_wrong_word_is_doubted(model):
    wrong, right = (model.align(say("up")[0], text, sample_rate=RATE) for text in ("down", "up"))
    assert wrong[0].confidence < 0.5 < right[0].confidence


def test_every_frame_has_a_state(model):
    samples = np.pad(say("up")[0], 1200)
    states = model.states(samples, sample_rate=RATE)
    assert len(states) == model.frame_count(len(samples))
    assert [*dict.fromkeys(states)] == ["silence", "A.1", "A.2", "A.3", "B.1", "B.2", "B.3"]
    assert "C.2" in model.states(samples, "down", sample_rate=RATE)


def test_a_long_recording_is_cut_at_its_pauses(model):
    texts, samples, starts = ["down far", "up", "far far up"], np.zeros(45 * RATE, np.float32), []
    for second, text in zip((1, 19, 41), texts, strict=True):
        said, spans = say(text, second)
        samples[second * RATE :][: len(said)] = said
        starts += [second + start for start, _ in spans]
    heard, *nothing = model.transcribe([samples, 0 * samples, samples[:9]], sample_rate=RATE)
    assert [segment.text for segment in heard.segments] == texts
    np.testing.assert_allclose([word.start for word in heard.words], starts, atol=0.05)
    assert [result.text for result in nothing] == ["", ""]


def test_a_bigram_model_adds_its_own_score_to_the_path(model, tmp_path):
    unigrams = "".join(f"-1 {word} 0\n" for word in ["<unk>", "<s>", "</s>", *LEXICON])
    (path := tmp_path / "lm.arpa").write_text(
        f"\\data\\\nngram 1=6\nngram 2=2\n\n\\1-grams:\n{unigrams}\n"
        "\\2-grams:\n-0.2 up down\n-0.5 far </s>\n\n\\end\\\n"
    )
    samples, options = say("up down up down far", 102)[0], {"lm_bonus": 0, "lm_weight": 1}
    plain, guided = (
        model.transcribe(samples, sample_rate=RATE, lm=lm, **options).alternatives[0]
        for lm in (None, path)
    )
    assert plain.text == guided.text == "up down up down far"
    of_the_text, of_no_text = -1 - 0.2 - 1 - 0.2 - 1 - 0.5, -1
    assert guided.score - plain.score == pytest.approx(
        (of_the_text - of_no_text) * np.log(10), 0.02
    )


def test_another_tokenizer_picks_other_words_of_the_lexicon(model):
    fewer = model.with_tokenizer(train_tokenizer("word", ["up far"]))
    assert fewer.tokenizer.size == 3
    assert fewer.transcribe(say("far up")[0], sample_rate=RATE).text == "far up"


@pytest.mark.any_backend
def test_a_word_keeps_its_own_entry_of_the_lexicon():
    lexicon = {"A": "AH", "A.": "EY", "'CAUSE": "K AH Z", "CAUSE": "K AA Z", "'TIS": "T IH Z"}
    model = HybridHMM(train_tokenizer("word", ["a cause tis"]), lexicon, encoder={"width": 4})
    assert model.settings()["lexicon"] == {"a": "AH", "cause": "K AA Z", "tis": "T IH Z"}


def test_what_it_cannot_do_is_refused(model):
    samples = say("up")[0]
    for action, message in [
        (model.stream, "cannot stream"),
        (lambda: model.transcribe(samples, sample_rate=RATE, chunk_ms=640), "cannot stream"),
        (lambda: model.transcribe(samples, sample_rate=RATE, mode="joint"), "no mode 'joint'"),
        (lambda: model.align(samples, "far " * 9, sample_rate=RATE), "too long to be said"),
        (lambda: model.align(samples[:9], "up", sample_rate=RATE), "too little sound"),
        (lambda: model.align(np.zeros(121 * RATE), "up", sample_rate=RATE), "at most 120 s"),
        (lambda: model.fit_mixtures([]), "too few"),
        (lambda: HybridHMM(TOKENIZER, {"up": "A B"}), "no phones for 'down', 'far'"),
    ]:
        with pytest.raises(InputError, match=message):
            action()


def test_the_loss_is_over_the_lexicons_states_with_optional_pauses(model):
    """With equal scores it counts paths: 8 frames give 6 states and 2 pauses 36 ways to share."""
    inputs = {"tokens": ints([[TOKENIZER.encode("up")[0], 1], [1, 2], [2, 2]])}
    inputs["token_lengths"] = ints([1, 2, 0])
    outputs = {"scores": np.zeros((3, 8, 10), np.float32), "lengths": ints([8, 8, 8])}
    rows, usable = run(model.row_losses, inputs, outputs)
    assert usable.tolist() == [True, False, True]
    assert_close(np.exp(-rows["loss"]), [36, 1, 1])


def test_priors_are_the_running_mean_of_the_posteriors():
    layer, logits = ScaledLikelihoods(0.5, momentum=0.75), noise(2, 400, 3) + np.float32([2, 0, 0])
    posteriors = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    layer(logits, ints([400, 0]), training=True)
    priors = 0.75 / 3 + 0.25 * posteriors[0].mean(axis=0)
    assert_close(to_numpy(layer.priors), priors, 1e-3)
    assert_close(run(layer, logits, ints([400, 0])), np.log(posteriors / priors**0.5), 2e-3)


def test_mixtures_score_as_scikit_learn_does():
    features, states = noise(200, 5) * [1, 2, 3, 4, 5] + 7, np.arange(200) % 2
    layer = GaussianMixtures(3, components=2, dimensions=4)
    layer.build((None, None, 5))
    layer.adapt(features, states)
    scores = run(layer, features[None].astype(np.float32))[0]
    reduced = PCA(4, whiten=True).fit_transform(features)
    for state in range(2):
        theirs = GaussianMixture(
            2, covariance_type="diag", reg_covar=0.02, tol=0.01, random_state=0
        )
        theirs.fit(reduced[states == state])
        assert_close(scores[:, state], theirs.score_samples(reduced), 1e-3)
    assert (scores.argmax(axis=1) < 2).all()
