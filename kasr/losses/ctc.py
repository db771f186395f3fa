"""The CTC loss. `keras.ops.ctc_loss` is wrong on TensorFlow once a loss passes about 700."""

from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import length_mask
from kasr.losses.chain import chain_feasible, chain_loss


def ctc_feasible(lengths: Tensor, tokens: Tensor, token_lengths: Tensor) -> Tensor:
    """Whether each text fits its frames: one a token, and a blank between equal neighbours."""
    return chain_feasible(lengths, *_chain(tokens, token_lengths)[1:])


def ctc_loss(log_probs: Tensor, lengths: Tensor, tokens: Tensor, token_lengths: Tensor) -> Tensor:
    """Minus the log-probability of each text, summed over its alignments: `(batch,)`.

    Graves et al. 2006, "Connectionist Temporal Classification". A text that does not fit its frames
    (see `ctc_feasible`) has zero loss and zero gradient.

    Args:
        log_probs: `(batch, time, vocabulary)`. Token 0 is the blank.
        lengths: `(batch,)`, frames in use.
        tokens: `(batch, length)`.
        token_lengths: `(batch,)`, tokens in use.
    """
    loss = chain_loss(log_probs, lengths, *_chain(tokens, token_lengths))
    return loss - ops.stop_gradient(ops.minimum(loss, 0.0))  # Rounding can take it below zero.


def _chain(tokens: Tensor, token_lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A blank around each token, which is optional unless it parts two that are equal."""
    tokens, token_lengths = ops.cast(tokens, "int32"), ops.cast(token_lengths, "int32")
    tokens = ops.where(length_mask(token_lengths, ops.shape(tokens)[1]), tokens, 0)
    pairs = ops.stack([ops.zeros_like(tokens), tokens], axis=-1)
    padded = ops.pad(ops.reshape(pairs, (ops.shape(tokens)[0], -1)), [[0, 0], [1, 2]])
    before, states, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    return states, 2 * token_lengths + 1, ops.equal(states, 0) & ((before != after) | (after < 1))
