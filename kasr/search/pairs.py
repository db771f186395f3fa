"""A hash table that a compiled search can read."""

from typing import NamedTuple

import numpy as np

from kasr.backend import Tensor
from kasr.search.beams import Library

_MULTIPLIER = np.int32(-1_640_531_535)


class PairTable(NamedTuple):
    """From pairs of integers to values above 0, in a fixed number of steps."""

    entries: Tensor
    """`(rows, 3)`: both keys and the value, bucket after bucket."""
    starts: Tensor
    probes: Tensor
    """0 up to the size of the fullest bucket."""

    @classmethod
    def of(cls, firsts: np.ndarray, seconds: np.ndarray, values: np.ndarray) -> "PairTable":
        entries, size = np.stack([firsts, seconds, values], 1).astype(np.int32), len(values) | 1
        buckets = (entries[:, 0] * _MULTIPLIER + entries[:, 1]) % size
        counts = np.bincount(buckets, minlength=size)
        probes = np.arange(max(counts.max(), 1), dtype=np.int32)
        entries = np.pad(entries[buckets.argsort(kind="stable")], ((0, len(probes)), (0, 0)))
        return cls(entries, (np.cumsum(counts) - counts).astype(np.int32), probes)

    def get(self, xp: Library, firsts: Tensor, seconds: Tensor) -> Tensor:
        """0 for a pair that is not there. The arguments broadcast."""
        start = xp.take(
            self.starts, (firsts * _MULTIPLIER + seconds) % self.starts.shape[0], axis=0
        )
        near = xp.take(self.entries, start[..., None] + self.probes, axis=0)
        found = (near[..., 0] == firsts[..., None]) & (near[..., 1] == seconds[..., None])
        return xp.max(xp.where(found, near[..., 2], 0), axis=-1)
