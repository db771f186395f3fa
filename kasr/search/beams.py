"""What all beam searches share: reordering hypotheses, and reading them back at the end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kasr.backend import Tensor

Library = Any
"""`keras.ops` or `kasr.search.host`."""

NEVER = -1e30
"""The log of zero. It is finite, so that differences are never NaN."""

# Two wrapping 32-bit hashes tell texts apart: JAX has no 64-bit integers by default.
_MULTIPLIERS = np.array([1_000_003, 805_306_457], np.int32)


class Found(NamedTuple):
    """A search's hypotheses."""

    tokens: Tensor
    """`(batch, beams, steps)`, with 0 wherever a step wrote nothing."""
    scores: Tensor
    """`(batch, beams)`. A beam that holds no hypothesis has about `NEVER`."""


def is_alive(scores: Tensor) -> Tensor:
    return scores > NEVER * 1e-10


def first_beam_only(xp: Library, batch: int, beams: int) -> Tensor:
    """The scores at the start, when the empty text is the only hypothesis."""
    first = xp.arange(beams, dtype="int32") == 0
    return xp.where(first, xp.zeros((batch, beams), "float32"), NEVER)


def gather(xp: Library, x: Tensor, picks: Tensor) -> Tensor:
    """`x[b, picks[b, k]]`: from `(batch, n, ...)` and `(batch, k)` to `(batch, k, ...)`."""
    batch, count, *rest = x.shape
    if batch > 1:
        picks = picks + xp.arange(batch, dtype="int32")[:, None] * count
    return xp.take(xp.reshape(x, (batch * count, *rest)), picks, axis=0)


def gather_outcomes(xp: Library, x: Tensor, picks: Tensor) -> Tensor:
    """From `(batch, beams, choices, ...)`, where a pick is `beam * choices + choice`."""
    batch, beams, choices, *rest = x.shape
    return gather(xp, xp.reshape(x, (batch, beams * choices, *rest)), picks)


def gather_rows(xp: Library, parts: Sequence[Tensor], parents: Tensor) -> list[Tensor]:
    """Reorder a network's cache, whose parts have a row for each of `batch * beams`."""
    batch, beams = parents.shape
    rows = xp.reshape(parents + xp.arange(batch, dtype="int32")[:, None] * beams, (-1,))
    return [xp.take(part, rows, axis=0) for part in parts]


def rehash(xp: Library, hashes: Tensor, tokens: Tensor) -> Tensor:
    """The `(batch, beams, 2)` hashes of texts after a token each, where 0 is none."""
    return xp.where(tokens[..., None] > 0, hashes * _MULTIPLIERS + tokens[..., None], hashes)


class History(NamedTuple):
    """Each step's choices, `(steps, batch, beams)`, so that no step has to copy whole texts."""

    parents: Tensor
    tokens: Tensor

    @classmethod
    def empty(cls, xp: Library, steps: int, batch: int, beams: int) -> "History":
        return cls(*(xp.zeros((steps, batch, beams), "int32") for _ in cls._fields))

    def record(self, xp: Library, step: Tensor, parents: Tensor, tokens: Tensor) -> "History":
        return History(
            xp.slice_update(self.parents, (step, 0, 0), parents[None]),
            xp.slice_update(self.tokens, (step, 0, 0), tokens[None]),
        )

    def trace(self, xp: Library, steps: Tensor) -> tuple[Tensor, Tensor]:
        """What each final beam wrote, `(batch, beams, steps)`, and the beam it started from."""

        def back(step: Tensor, beams: Tensor, written: Tensor) -> tuple[Tensor, ...]:
            tokens = gather(xp, self.tokens[step], beams)
            written = xp.slice_update(written, (step, 0, 0), tokens[None])
            return step - 1, gather(xp, self.parents[step], beams), written

        written = xp.zeros(self.tokens.shape, "int32")
        beams = written[0] + xp.arange(written.shape[2], dtype="int32")
        _, origins, written = xp.while_loop(
            lambda step, *_: step >= 0, back, (steps - 1, beams, written)
        )
        return xp.swapaxes(xp.swapaxes(written, 0, 1), 1, 2), origins
