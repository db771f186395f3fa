"""Mel-frequency cepstral coefficients, and differences over time."""

from typing import Any

import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import indices, serializable
from kasr.layers.filterbank import Filterbank

_LIFTER = 22
_SLOPE = np.array([-0.2, -0.1, 0.0, 0.1, 0.2], np.float32)  # Of a line through five frames.


@serializable
class MFCC(Filterbank):
    """Kaldi's cepstra, starting with the zeroth, then their deltas and the deltas of those.

    Called like `Filterbank`. Returns `(batch, time, 3 * coefficients)` and its lengths.
    """

    def __init__(
        self, coefficients: int = 13, bins: int = 23, sample_rate: int = 16_000, **kwargs: Any
    ) -> None:
        super().__init__(bins, sample_rate, **kwargs)
        if not 0 < coefficients <= bins:
            raise ValueError(f"{bins} bins give from 1 to {bins} cepstra, not {coefficients}.")
        self.width = 3 * coefficients
        orders = np.arange(coefficients)
        cosines = np.cos(np.outer(np.arange(bins) + 0.5, orders) * np.pi / bins)
        lifter = 1 + _LIFTER / 2 * np.sin(orders * np.pi / _LIFTER)
        self._cosines = (cosines / np.linalg.norm(cosines, axis=0) * lifter).astype(np.float32)

    def call(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        energies, lengths = super().call(samples, lengths)
        cepstra = ops.matmul(energies, self._cosines)
        slopes = deltas(cepstra, lengths)
        return ops.concatenate([cepstra, slopes, deltas(slopes, lengths)], axis=-1), lengths


def deltas(x: Tensor, lengths: Tensor) -> Tensor:
    """How fast `(batch, time, width)` changes at each frame."""
    return filter_over_time(x, lengths, _SLOPE)


def filter_over_time(x: Tensor, lengths: Tensor, taps: np.ndarray) -> Tensor:
    """A weighted sum of the frames around each. A sequence's first and last frames repeat."""
    time = ops.shape(x)[1]
    x = repeat_edges(x, lengths, len(taps) // 2)
    return sum(float(tap) * x[:, i : i + time] for i, tap in enumerate(taps) if tap)


def repeat_edges(x: Tensor, lengths: Tensor, count: int) -> Tensor:
    """`(batch, time, width)` with `count` more frames at each end, and no padding showing."""
    batch, time = ops.shape(x)[:2]
    last = ops.cast(lengths, "int32")[:, None] - 1
    picks = ops.maximum(ops.minimum(indices(time + 2 * count) - count, last), 0)
    return ops.take(ops.reshape(x, (-1, x.shape[-1])), picks + time * indices(batch)[:, None], 0)
