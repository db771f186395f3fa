"""The losses of the transducers, over a lattice of steps and tokens.

Both take two tables of log-probabilities, `(batch, steps, length + 1)`: at each step and after each
number of tokens, that of the `blank` and that of the text's next `token`. A text that cannot be
aligned has zero loss and zero gradient.
"""

from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import indices, length_mask

_NEVER = -1e30


def aligner_loss(
    blank: Tensor, token: Tensor, lengths: Tensor, token_lengths: Tensor, best: bool = False
) -> Tensor:
    """Minus the log-probability of each text when every step writes one token or one blank.

    Sak et al. 2017, "Recurrent Neural Aligner". With `best`, that of the likeliest alignment
    alone, which the same recursion finds; otherwise the sum over all.
    """
    lengths, token_lengths = ops.cast(lengths, "int32"), ops.cast(token_lengths, "int32")
    inside = length_mask(lengths, ops.shape(blank)[1])[..., None]
    # Past its end a row writes certain blanks, which leaves its scores as they are.
    moves = ops.where(inside, blank, 0.0), ops.where(inside, token, _NEVER)

    def step(alpha: Tensor, move: tuple[Tensor, Tensor]) -> Tensor:
        stayed = alpha + move[0]
        grown = ops.pad(alpha + move[1], [[0, 0], [1, 0]], constant_values=_NEVER)[:, :-1]
        larger = ops.where(stayed >= grown, stayed, grown)
        if not best:
            larger = ops.stop_gradient(larger)
            larger = larger + ops.log(ops.exp(stayed - larger) + ops.exp(grown - larger))
        return ops.maximum(larger, _NEVER)

    counts = indices(ops.shape(blank)[2])
    start = ops.where(counts == 0, ops.zeros_like(blank[:, 0]), _NEVER)
    alpha = backend.scan(step, start, tuple(ops.swapaxes(move, 0, 1) for move in moves))[-1]
    total = ops.sum(ops.where(counts == token_lengths[:, None], alpha, 0.0), axis=1)
    return ops.where(total > _NEVER / 2, -total, 0.0)


def transducer_loss(
    blank: Tensor, token: Tensor, lengths: Tensor, token_lengths: Tensor, best: bool = False
) -> Tensor:
    """The same when every step writes any number of tokens, and then a blank.

    Graves 2012, "Sequence Transduction with Recurrent Neural Networks". Each move crosses one
    diagonal of this lattice, so read by diagonals it is the aligner's.
    """
    lengths, token_lengths = ops.cast(lengths, "int32"), ops.cast(token_lengths, "int32")
    batch, steps, counts = ops.shape(blank)
    step = indices(steps + counts - 1)[:, None] - indices(counts)
    cells = ops.clip(step, 0, steps - 1) * counts + indices(counts)
    inside = (step >= 0) & (step < lengths[:, None, None])
    blank, token = (
        ops.where(inside, ops.take(ops.reshape(table, (batch, -1)), cells, axis=1), _NEVER)
        for table in (blank, token)
    )
    return aligner_loss(blank, token, lengths + token_lengths, token_lengths, best)
