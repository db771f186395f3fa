import itertools
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from kasr.losses import ctc_feasible, ctc_loss
from tests.layers.helpers import assert_close, ints, noise, quick, run, with_noisy_padding
from tests.losses.gradients import differentiated, in_float64

torch = pytest.importorskip("torch")

ours = differentiated(ctc_loss)


def pytorch(log_probs, lengths, tokens, token_lengths):
    return torch.nn.functional.ctc_loss(
        log_probs.transpose(0, 1), tokens, lengths, token_lengths, 0, "none", zero_infinity=True
    )


def check(logits, *rest, tolerance=1e-4):
    rest = [ints(x) for x in rest]
    losses, gradient = ours(logits, *rest)
    expected, expected_gradient = in_float64(pytorch, logits, *rest)
    assert_close(losses, expected, 1e-5)
    assert_close(gradient, expected_gradient, tolerance)
    return losses, gradient


@quick
@given(seed=st.integers(0, 2**16), scale=st.sampled_from([1, 10]))
def test_ragged_batches_match_pytorch(seed, scale):
    rng = np.random.default_rng(seed)
    text = rng.integers(1, 4, (6, 4)), rng.integers(0, 5, 6)
    check(scale * noise(6, 9, 4, seed=seed), rng.integers(1, 10, 6), *text)


def test_long_blank_heavy_input():
    logits = noise(2, 500, 30)
    logits[..., 0] += 8
    tokens = np.random.default_rng(0).integers(1, 30, (2, 200))
    losses, _ = check(logits, [500, 430], tokens, [200, 150], tolerance=2e-3)
    assert losses[0] > 1000


def test_rows_that_cannot_align_have_no_loss_and_no_gradient():
    lengths, token_lengths = ints([2, 3, 3, 0, 0, 9]), ints([2, 2, 4, 1, 0, 0])
    tokens = ints([[1, 1, 1, 1], [1, 1, 1, 1], *[[1, 2, 3, 1]] * 4])
    losses, gradient = check(noise(6, 9, 4), lengths, tokens, token_lengths)
    assert (losses > 0).tolist() == gradient.any(axis=(1, 2)).tolist() == [0, 1, 0, 0, 0, 1]
    assert run(ctc_feasible, lengths, tokens, token_lengths).tolist() == [0, 1, 0, 0, 1, 1]


@pytest.mark.parametrize("width", [0, 1])
def test_the_narrowest_token_arrays(width):
    check(noise(2, 3, 4), [3, 1], np.full((2, width), 2), [width, 0])


def test_a_near_certain_alignment_is_never_negative():
    margins = np.linspace(10, 30, 81, dtype=np.float32)
    logits = margins[:, None, None] * np.array([[0, 1], [0, 1]], np.float32)
    losses, _ = check(logits, [2] * 81, [[1]] * 81, [1] * 81)
    assert (losses >= 0).all()


def test_every_text_gets_the_sum_over_its_paths():
    logits, totals = noise(4, 3), defaultdict(float)
    probabilities = softmax(logits.astype(float), axis=-1)
    for path in itertools.product(range(3), repeat=4):
        text = tuple(token for token, _ in itertools.groupby(path) if token)
        totals[text] += probabilities[range(4), path].prod()
    texts = [text for n in range(5) for text in itertools.product((1, 2), repeat=n)]
    tokens = ints([text + (0,) * (4 - len(text)) for text in texts])
    rest = ints([4] * len(texts)), tokens, ints([len(text) for text in texts])

    losses, _ = ours(np.tile(logits, (len(texts), 1, 1)), *rest)

    assert_close(losses, [-np.log(totals.get(text, 1)) for text in texts], 1e-5)
    assert run(ctc_feasible, *rest).tolist() == [text in totals for text in texts]


@pytest.mark.parametrize("filler", [-100, 1000])
def test_padding_changes_nothing(filler):
    logits, lengths, counts = noise(6, 9, 4), ints([9, 8, 7, 6, 5, 4]), ints([4, 3, 2, 1, 0, 2])
    tokens = ints([[1, 2, 2, 3]] * 6)
    padded = np.where(np.arange(4) < counts[:, None], tokens, filler)
    noisy = ours(with_noisy_padding(logits, lengths), lengths, padded, counts)
    for actual, expected in zip(noisy, ours(logits, lengths, tokens, counts), strict=True):
        assert_close(actual, expected, 1e-6)


def test_tokens_ruled_out_by_minus_infinity_give_no_nan():
    logits = noise(6, 9, 4)
    logits[:, ::2, 1] = -1e4
    rest = ints([9] * 6), ints([[1, 2, 1, 3]] * 6), ints([4, 3, 2, 1, 0, 4])
    expected = in_float64(pytorch, logits, *rest)
    logits[:, ::2, 1] = -np.inf
    for actual, wanted in zip(ours(logits, *rest), expected, strict=True):
        assert_close(actual, wanted)


def test_numpys_default_types_are_accepted():
    log_probs = np.log(np.full((1, 2, 2), 0.5))
    loss = run(ctc_loss, log_probs, np.array([2]), np.array([[1]]), np.array([1]))
    assert_close(loss, [-np.log(0.75)])
