"""A recording that is already samples in memory."""

from collections.abc import Iterator

import numpy as np

from kasr.errors import InputError
from kasr.media.resampler import check_rate
from kasr.media.samples import MAX_CHANNELS, bits_needed, to_numpy


class ArrayTrack:
    """Samples of shape `(n,)`, `(n, channels)` or `(channels, n)`, read like a file."""

    def __init__(self, array: object, sample_rate: int | None) -> None:
        samples = to_numpy(array)
        if sample_rate is None:
            raise InputError("samples need their rate: pass sample_rate=")
        if samples.ndim == 2 and 0 < len(samples) < samples.shape[1]:
            samples = samples.T
        if samples.ndim not in (1, 2) or samples[:1].size > MAX_CHANNELS:
            raise InputError(
                f"expected shape (n,), (n, channels) or (channels, n), got {samples.shape}"
            )
        self.rate = check_rate(sample_rate)
        self._samples = samples
        self._dtype = samples.dtype
        if samples.dtype in (np.int32, np.int64):
            # Lists and frameworks widen 16-bit values; at face value they would be silence.
            self._dtype = np.dtype(f"int{bits_needed(samples)}")

    def duration(self) -> float:
        return len(self._samples) / self.rate

    def blocks(self, first: int) -> Iterator[np.ndarray]:
        """A second at a time, from sample `first` on."""
        for position in range(first, len(self._samples), self.rate):
            yield self._samples[position : position + self.rate].astype(self._dtype, copy=False)
