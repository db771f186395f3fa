import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from kasr.search import host
from kasr.search.hotwords import Hotwords
from kasr.search.transducer import Texts, transducer_beam
from tests.search import truth

# By step, and by the last two tokens, so that reordering the cache matters.
MEMORY = truth.posteriors(0, 2, 3, 9, 3)
LENGTHS = np.array([3, 2], np.int32)


def search(xp, memory, lengths, texts, guides, most):
    def step(tokens, heard, cache):
        before = xp.cast(xp.reshape(cache, tokens.shape), "int32")
        context = xp.where(tokens > 0, before % 3 * 3 + tokens, before)
        log_probs = xp.take_along_axis(xp.reshape(heard, (-1, 9, 3)), context[..., None], axis=1)
        return log_probs, xp.cast(xp.reshape(context, cache.shape), "float32")

    flat = xp.reshape(memory, (*memory.shape[:2], -1))
    return transducer_beam(xp, step, flat, lengths, texts, most, guides)


def every_text(table, most):
    """Each step writes up to `most` tokens and a blank, or exactly one symbol."""
    moves = [(*t, 0) for t in truth.all_texts(3, most)] if most else [(0,), (1,), (2,)]
    paths = {}
    for choice in itertools.product(moves, repeat=len(table)):
        text, score = (0, 0), 0.0
        for row, symbols in zip(table, choice, strict=True):
            for symbol in symbols:
                score += row[text[-2] * 3 + text[-1], symbol]
                text += (symbol,) * bool(symbol)
        paths.setdefault(text[2:], []).append(score)
    return {text: logsumexp(scores) for text, scores in paths.items()}


@pytest.mark.parametrize("library", truth.LIBRARIES)
@pytest.mark.parametrize("most", [None, 2])
def test_a_wide_beam_sums_every_alignment_of_every_text(library, most):
    guides = [Hotwords.of_patterns([(2, 1)], 3, 1.0)]
    start = Texts.empty(host, 2, 300 if most else 30, [(1,)], guides)
    texts, tokens, _ = truth.run(
        library, lambda xp, *given: search(xp, *given, most), MEMORY, LENGTHS, start, guides
    )
    scores = texts.scores + texts.guided.final_boost(host, guides)
    for row, length in enumerate(LENGTHS):
        expected = every_text(MEMORY[row, :length], most)
        expected = {t: score + 2 * truth.occurrences(t, (2, 1)) for t, score in expected.items()}
        assert truth.as_dict(tokens[row], scores[row]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.any_backend
@pytest.mark.parametrize("seed", range(5))
def test_one_beam_is_greedy(seed):
    memory, text = truth.posteriors(seed, 1, 12, 9, 3), [0, 0]
    for row in memory[0]:
        for _ in range(3):
            if not (token := int(row[text[-2] * 3 + text[-1]].argmax())):
                break
            text.append(token)
    _, tokens, _ = search(host, memory, np.int32([12]), Texts.empty(host, 1, 1, [(1,)]), (), 3)
    assert tokens[tokens > 0].tolist() == text[2:]
