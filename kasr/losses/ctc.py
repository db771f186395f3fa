"""The CTC loss. `keras.ops.ctc_loss` is wrong on TensorFlow once a loss passes about 700."""

from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import indices, length_mask

_NEVER = -1e30  # A finite log of zero, so that differences are never NaN.


def ctc_feasible(lengths: Tensor, tokens: Tensor, token_lengths: Tensor) -> Tensor:
    """Whether each text fits its frames: one a token, and a blank between equal neighbours."""
    lengths, token_lengths = ops.cast(lengths, "int32"), ops.cast(token_lengths, "int32")
    in_use = length_mask(token_lengths, ops.shape(tokens)[1])
    repeats = (tokens[:, 1:] == tokens[:, :-1]) & in_use[:, 1:]
    return token_lengths + ops.sum(ops.cast(repeats, "int32"), axis=1) <= lengths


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
    lengths, tokens, token_lengths = (
        ops.cast(x, "int32") for x in (lengths, tokens, token_lengths)
    )
    tokens = ops.where(length_mask(token_lengths, ops.shape(tokens)[1]), tokens, 0)
    batch, time = ops.shape(log_probs)[:2]
    interleaved = ops.reshape(ops.stack([ops.zeros_like(tokens), tokens], axis=-1), (batch, -1))
    states, state_counts = ops.pad(interleaved, [[0, 0], [0, 1]]), 2 * token_lengths + 1
    emissions = _gather(ops.cast(log_probs, "float32"), states, axis=2)
    inside = (
        length_mask(lengths, time)[:, :, None]
        & length_mask(state_counts, ops.shape(states)[1])[:, None]
    )

    def mirror(lattice: Tensor) -> Tensor:
        return _reverse(_reverse(lattice, lengths, axis=1), state_counts, axis=2)

    # The backward recursion is the forward one on the mirrored lattice, so one loop runs both.
    scores = ops.where(inside, ops.maximum(ops.stop_gradient(emissions), _NEVER), _NEVER)
    both_states = ops.concatenate([states, _reverse(states, state_counts, axis=1)])
    both = _forward(ops.concatenate([scores, mirror(scores)]), both_states)
    through = ops.where(inside, both[:batch] + mirror(both[batch:]) - scores, _NEVER)
    loss = ops.maximum(-ops.logsumexp(through[:, 0], axis=-1), 0.0)

    # The gradient is minus each state's posterior. Stating it spares differentiating the loop.
    zero = ops.where(inside & (scores > _NEVER), emissions - scores, 0.0)
    loss = loss - ops.sum(ops.softmax(through) * zero, axis=(1, 2))
    return ops.where(ctc_feasible(lengths, tokens, token_lengths) & (lengths > 0), loss, 0.0)


def _forward(scores: Tensor, states: Tensor) -> Tensor:
    """The log-probability of all paths up to and including each `(batch, time, state)`."""

    def shifted(x: Tensor, steps: int, fill: float) -> Tensor:
        return ops.pad(x, [[0, 0], [steps, 0]], constant_values=fill)[:, :-steps]

    skip = ops.where(states != shifted(states, 2, 0), 0.0, _NEVER)

    def step(alpha: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        sources = ops.stack([alpha, shifted(alpha, 1, _NEVER), shifted(alpha, 2, _NEVER) + skip])
        alpha = ops.maximum(ops.logsumexp(sources, axis=0) + frame, _NEVER)
        return alpha, alpha

    start = ops.where(indices(ops.shape(states)[1]) == 0, ops.zeros_like(scores[:, 0]), _NEVER)
    return ops.swapaxes(ops.scan(step, start, ops.swapaxes(scores, 0, 1))[1], 0, 1)


def _gather(x: Tensor, picks: Tensor, axis: int) -> Tensor:
    """Pick `(batch, n)` positions along one axis of each row of `x`."""
    others = [other for other in range(1, len(x.shape)) if other != axis]
    return ops.take_along_axis(x, ops.expand_dims(picks, others[0]) if others else picks, axis)


def _reverse(x: Tensor, lengths: Tensor, axis: int) -> Tensor:
    return _gather(x, ops.maximum(lengths[:, None] - 1 - indices(ops.shape(x)[axis]), 0), axis)
