"""The loss of a decoder that predicts one token at a time."""

from keras import ops
from scipy.special import xlogy

from kasr.backend import Tensor
from kasr.layers.basic import length_mask


def attention_loss(
    log_probs: Tensor,
    tokens: Tensor,
    lengths: Tensor,
    smoothing: float = 0.0,
    divergence: bool = False,
) -> Tensor:
    """Label-smoothed cross-entropy, summed over each text and its end token: `(...)`.

    With no smoothing this is minus the log-probability of the text.

    Args:
        log_probs: `(..., length + 1, vocabulary)`. Token 0 ends a text.
        tokens: `(..., length)`.
        lengths: `(...)`, tokens in use.
        smoothing: The share of each target that is spread over the whole vocabulary.
        divergence: Smooth as WeNet does: spread that share over the other tokens only, and return
            the Kullback-Leibler divergence, which is 0 for a perfect prediction.
    """
    size, lengths = ops.shape(log_probs)[-2], ops.cast(lengths, "int32")
    padded = ops.pad(tokens, [[0, 0]] * (len(tokens.shape) - 1) + [[0, 1]])
    targets = padded * ops.cast(length_mask(lengths, size), tokens.dtype)
    scores = ops.take_along_axis(log_probs, targets[..., None], axis=-1)[..., 0]
    if smoothing and divergence:
        each = smoothing / (log_probs.shape[-1] - 1)
        entropy = -float(xlogy(1 - smoothing, 1 - smoothing) + xlogy(smoothing, each))
        scores = (1 - smoothing - each) * scores + each * ops.sum(log_probs, axis=-1) + entropy
    elif smoothing:
        scores = (1 - smoothing) * scores + smoothing * ops.mean(log_probs, axis=-1)
    return -ops.sum(ops.where(length_mask(lengths + 1, size), scores, 0.0), axis=-1)
