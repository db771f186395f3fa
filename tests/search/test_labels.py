import numpy as np
import pytest

from kasr.search import host
from kasr.search.hotwords import Hotwords
from kasr.search.labels import label_beam
from kasr.search.scorers import CTCPrefixScorer, DecoderScorer, GuideScorer
from tests.search import truth

TRIGRAMS = truth.posteriors(0, 9, 3)


def trigram_scorer(xp, table=TRIGRAMS):
    """A decoder whose cache is the token before last, so that reordering it matters."""

    def step(last, index, cache):
        before = xp.cast(xp.reshape(cache, last.shape), "int32")
        log_probs = xp.take(xp.convert_to_tensor(table), before * 3 + last, axis=0)
        return log_probs, xp.cast(xp.reshape(last, cache.shape), "float32")

    return DecoderScorer(xp, step, [(1,)], 99)


def trigram_score(text):
    tokens = (0, 0, *text, 0)
    return sum(
        TRIGRAMS[a * 3 + b, c] for a, b, c in zip(tokens, tokens[1:], tokens[2:], strict=False)
    )


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_a_decoder_alone_ranks_every_text(library):
    def search(xp, limits):
        return label_beam(xp, [(1.0, trigram_scorer(xp))], limits, 4, 40, length_bonus=0.3)

    limits = np.array([4, 2, 0], np.int32)
    found = truth.run(library, search, limits)
    assert (np.diff(found.scores) <= 0).all()
    for row, limit in enumerate(limits):
        expected = {t: trigram_score(t) + 0.3 * len(t) for t in truth.all_texts(3, limit)}
        assert truth.as_dict(found.tokens[row], found.scores[row]) == pytest.approx(
            expected, abs=1e-4
        )


@pytest.mark.parametrize("library", truth.LIBRARIES)
def test_joint_search_ranks_every_text_by_the_weighted_sum(library):
    def search(xp, log_probs, lengths, hotwords):
        scorers = [
            (0.4, trigram_scorer(xp)),
            (0.6, CTCPrefixScorer(xp, log_probs, lengths)),
            (1.0, GuideScorer(xp, hotwords, 3)),
        ]
        return label_beam(xp, scorers, lengths, 5, 64)

    log_probs, lengths = truth.posteriors(1, 3, 5, 3), np.array([5, 3, 1], np.int32)
    found = truth.run(library, search, log_probs, lengths, Hotwords.of_patterns([(2, 1)], 3, 1.0))
    for row, length in enumerate(lengths):
        expected = {
            text: 0.4 * trigram_score(text) + 0.6 * score + 2 * truth.occurrences(text, (2, 1))
            for text, score in truth.ctc_texts(log_probs[row, :length]).items()
        }
        assert truth.as_dict(found.tokens[row], found.scores[row]) == pytest.approx(
            expected, abs=1e-4
        )


def test_ctc_prefix_scores_survive_a_long_and_peaky_recording():
    path = np.random.default_rng(0).choice(3, 900, p=[0.7, 0.15, 0.15])
    log_probs, lengths = np.where(np.eye(3)[path], 0, -40).astype(np.float32)[None], np.array([900])
    found = label_beam(host, [(1.0, CTCPrefixScorer(host, log_probs, lengths))], lengths, 900, 2)
    text, score = next(iter(truth.as_dict(found.tokens[0], found.scores[0]).items()))
    assert (text, score) == (truth.collapse(path), pytest.approx(0, abs=1e-3))


def test_a_long_text_does_not_lose_to_an_early_end():
    smoothed = np.log(np.tile(np.float32([0.02, 0.979, 0.001]), (9, 1)))

    def best_length(**options):
        scorers = [(1.0, trigram_scorer(host, smoothed))]
        return label_beam(host, scorers, np.array([80]), 80, 4, **options).tokens[0, 0].sum()

    assert (best_length(), best_length(end_margin=3.0)) == (0, 80)
