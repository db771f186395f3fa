from functools import partial

import numpy as np
import pytest

from kasr.losses import attention_loss
from tests.layers.helpers import assert_close, ints, noise, run
from tests.losses.gradients import differentiated, in_float64

torch = pytest.importorskip("torch")


def pytorch(log_probs, tokens, lengths, smoothing):
    if tokens.ndim > 1:
        rows = zip(log_probs, tokens, lengths, strict=True)
        return torch.stack([pytorch(*row, smoothing) for row in rows])
    targets = torch.tensor([*tokens[:lengths], 0])
    return torch.nn.functional.cross_entropy(
        log_probs[: lengths + 1], targets, reduction="sum", label_smoothing=smoothing
    )


@pytest.mark.parametrize(
    ("lengths", "width", "smoothing"),
    [
        ([4, 2, 0], 4, 0.0),
        ([4, 2, 0], 4, 0.1),
        ([1, 0], 1, 0.1),
        ([0], 0, 0.1),
        ([[3, 0], [1, 2]], 3, 0.0),
        ([200], 200, 0.1),
    ],
    ids=str,
)
def test_matches_pytorch_whatever_the_padding_holds(lengths, width, smoothing):
    lengths = ints(lengths)
    tokens = np.random.default_rng(0).integers(1, 6, (*lengths.shape, width))
    tokens = ints(np.where(np.arange(width) < lengths[..., None], tokens, -100))
    inputs = 3 * noise(*lengths.shape, width + 1, 6), tokens, lengths
    losses, gradient = differentiated(partial(attention_loss, smoothing=smoothing))(*inputs)
    expected, expected_gradient = in_float64(partial(pytorch, smoothing=smoothing), *inputs)
    assert_close(losses, expected, 1e-5)
    assert_close(gradient, expected_gradient, 1e-5)


def test_numpys_default_types_are_accepted():
    loss = run(attention_loss, np.log(np.full((1, 2, 2), 0.5)), np.array([[1]]), np.array([1]))
    assert_close(loss, [np.log(4)])
