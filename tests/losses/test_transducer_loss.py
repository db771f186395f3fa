import itertools

import numpy as np
import pytest
from keras import ops
from scipy.special import log_softmax, logsumexp

from kasr.losses import aligner_loss, transducer_loss
from tests.layers.helpers import assert_close, ints
from tests.losses.gradients import differentiated


def on_logits(loss, **options):
    def of_text(log_probs, lengths, tokens, counts):
        following = ops.one_hot(ops.pad(tokens, [[0, 0], [0, 1]]), log_probs.shape[-1] or 7)
        token = ops.sum(log_probs * following[:, None], axis=-1)
        return loss(log_probs[..., 0], token, lengths, counts, **options)

    return differentiated(of_text)


def alignments(steps, text, one_a_step):
    """Each as the `(step, tokens so far, symbol)` of its moves."""
    choose = itertools.combinations if one_a_step else itertools.combinations_with_replacement
    for when in choose(range(steps), len(text)):
        moves = [(step, u, text[u]) for u, step in enumerate(when)]
        blanks = [step for step in range(steps) if not (one_a_step and step in when)]
        yield moves + [(step, sum(w <= step for w in when), 0) for step in blanks]


@pytest.mark.parametrize(
    ("loss", "best"), [(transducer_loss, False), (transducer_loss, True), (aligner_loss, False)]
)
def test_losses_and_gradients_equal_brute_force(loss, best):
    sizes = [(steps, count) for steps in range(5) for count in range(4)]
    rng, (lengths, counts) = np.random.default_rng(0), ints(sizes).T
    logits = rng.normal(0, 2, (len(sizes), 4, 4, 7)).astype("f4")
    tokens = ints(rng.integers(1, 7, (len(sizes), 3)))
    losses, gradients = on_logits(loss, best=best)(logits, lengths, tokens, counts)

    for row, (steps, count) in enumerate(sizes):
        log_probs, expected = log_softmax(logits[row], axis=-1), np.zeros((4, 4, 7))
        paths = list(alignments(steps, tokens[row, :count], loss is aligner_loss))
        scores = np.array([sum(log_probs[move] for move in path) for path in paths])
        total = (max if best else logsumexp)(scores) if paths else 0.0
        for path, score in zip(paths, scores, strict=True):
            for move in path:
                expected[move] -= score == total if best else np.exp(score - total)
        expected -= np.exp(log_probs) * expected.sum(axis=-1, keepdims=True)
        assert_close(losses[row], -total)
        assert_close(gradients[row] * (row + 1), expected)


def test_the_transducer_loss_equals_warp_rnnt():
    """The figures are those of `warprnnt_numba.RNNTLossNumba` 0.4.1 on the same input."""
    rng = np.random.default_rng(0)
    logits, tokens = 2 * rng.standard_normal((3, 30, 9, 7)), ints(rng.integers(1, 7, (3, 8)))
    arguments = logits.astype("f4"), ints([30, 17, 3]), tokens, ints([8, 5, 6])
    losses, gradients = on_logits(transducer_loss)(*arguments)
    along = (gradients * rng.standard_normal(logits.shape)).sum(axis=(1, 2, 3)) * [1, 2, 3]
    assert_close(losses, [79.181625, 45.675735, 22.582056])
    assert_close(along, [3.068970, -3.070549, 0.056534], 1e-3)
