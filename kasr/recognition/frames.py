"""A stretch of an encoder's output, and padding several into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_NEGLIGIBLE = 0.01
_CERTAIN = np.log1p(-_NEGLIGIBLE)


@dataclass(frozen=True)
class Frames:
    start: int
    """The number of the first frame in its recording."""
    encoded: np.ndarray
    log_probs: np.ndarray

    def __len__(self) -> int:
        return len(self.log_probs)

    @property
    def end(self) -> int:
        return self.start + len(self)

    def between(self, start: int, end: int) -> "Frames":
        """Those of the recording's frames `start` to `end` that are here."""
        start = min(max(start, self.start), self.end)
        part = slice(start - self.start, max(end - self.start, 0))
        return Frames(start, self.encoded[part], self.log_probs[part])

    def followed_by(self, other: "Frames") -> "Frames":
        encoded = np.concatenate([self.encoded, other.encoded])
        return Frames(self.start, encoded, np.concatenate([self.log_probs, other.log_probs]))

    def essential(self) -> np.ndarray:
        """The posteriors that a search has to read.

        Besides repeats, a certain blank is left out unless it may part a token from its double.
        """
        rows = self.log_probs[self.is_essential()]
        blanks = 1 + np.flatnonzero(rows[1:-1, 0] > _CERTAIN)
        before, after = rows[blanks - 1], rows[blanks + 1]
        doubling = np.exp(before + after)[:, 1:].sum(axis=-1)
        idle = (doubling < _NEGLIGIBLE) & (before.argmax(axis=-1) != after.argmax(axis=-1))
        return np.delete(rows, blanks[idle], axis=0)

    def is_essential(self) -> np.ndarray:
        """False for a frame that only repeats a certain one."""
        best, certain = self.log_probs.argmax(axis=-1), self.log_probs.max(axis=-1) > _CERTAIN
        keep = np.ones(len(self), bool)
        keep[1:] = ~(certain[1:] & certain[:-1] & (best[1:] == best[:-1]))
        return keep


def stack(arrays: Sequence[np.ndarray], rows: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """`(rows, length, ...)`, padded with zeros, and each row's true length."""
    batch = np.zeros((rows, length, *arrays[0].shape[1:]), arrays[0].dtype)
    lengths = np.zeros(rows, np.int32)
    for row, array in enumerate(arrays):
        batch[row, : len(array)], lengths[row] = array, len(array)
    return batch, lengths


def bucket(size: int, least: int, growth: float) -> int:
    """The first of `least`, `least * growth`, ... that holds `size`. Each size compiles once."""
    while least < size:
        least = int(least * growth)
    return least
