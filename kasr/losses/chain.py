"""The sum over all paths through a chain of states, on which CTC and the HMMs both train."""

from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import indices, length_mask, reverse_within

_NEVER = -1e30  # A finite log of zero, so that differences are never NaN.


def chain_feasible(lengths: Tensor, counts: Tensor, optional: Tensor) -> Tensor:
    """Whether each row has a frame for every state that cannot be skipped."""
    needed = length_mask(counts, ops.shape(optional)[1]) & ops.logical_not(optional)
    return ops.sum(ops.cast(needed, "int32"), axis=1) <= ops.cast(lengths, "int32")


def chain_loss(
    scores: Tensor, lengths: Tensor, states: Tensor, counts: Tensor, optional: Tensor
) -> Tensor:
    """Minus the log of the summed scores of all paths through each chain: `(batch,)`.

    A path visits the states in order and spends at least a frame in each, but may skip an optional
    one. A chain that does not fit its frames has zero loss and zero gradient.

    Args:
        scores: `(batch, time, classes)`, logarithms. They need not be normalised.
        lengths: `(batch,)`, frames in use.
        states: `(batch, size)`, the class of each state.
        counts: `(batch,)`, states in use.
        optional: `(batch, size)`. The first and last states must be, and no two neighbours.
    """
    lengths, counts = ops.cast(lengths, "int32"), ops.cast(counts, "int32")
    batch, time = ops.shape(scores)[:2]
    emissions = ops.take_along_axis(ops.cast(scores, "float32"), states[:, None], axis=2)
    inside = (
        length_mask(lengths, time)[:, :, None] & length_mask(counts, ops.shape(states)[1])[:, None]
    )

    def mirror(lattice: Tensor) -> Tensor:
        frames_reversed = reverse_within(lattice, lengths, axis=1)
        return reverse_within(frames_reversed, counts, axis=2)

    # The backward recursion is the forward one on the mirrored lattice, so one loop runs both.
    fixed = ops.where(inside, ops.maximum(ops.stop_gradient(emissions), _NEVER), _NEVER)
    skips = ops.where(optional, 0.0, _NEVER)
    both_skips = ops.concatenate([skips, reverse_within(skips, counts)])
    both = _forward(ops.concatenate([fixed, mirror(fixed)]), both_skips)
    through = ops.where(inside, both[:batch] + mirror(both[batch:]) - fixed, _NEVER)
    loss = -ops.logsumexp(through[:, 0], axis=-1)

    # The gradient is minus each state's posterior. Stating it spares differentiating the loop.
    zero = ops.where(inside & (fixed > _NEVER), emissions - fixed, 0.0)
    loss = loss - ops.sum(ops.softmax(through) * zero, axis=(1, 2))
    return ops.where(chain_feasible(lengths, counts, optional) & (lengths > 0), loss, 0.0)


def _forward(scores: Tensor, skips: Tensor) -> Tensor:
    """The summed score of all paths up to and including each `(batch, time, state)`."""

    def shifted(x: Tensor, steps: int) -> Tensor:
        return ops.pad(x, [[0, 0], [steps, 0]], constant_values=_NEVER)[:, :-steps]

    skipped = shifted(skips, 1)

    def step(alpha: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        sources = ops.stack([alpha, shifted(alpha, 1), shifted(alpha, 2) + skipped])
        alpha = ops.maximum(ops.logsumexp(sources, axis=0) + frame, _NEVER)
        return alpha, alpha

    start = ops.where(indices(ops.shape(skips)[1]) == 0, ops.zeros_like(scores[:, 0]), _NEVER)
    return ops.swapaxes(ops.scan(step, start, ops.swapaxes(scores, 0, 1))[1], 0, 1)
