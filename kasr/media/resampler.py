"""Sample rate conversion for audio that arrives in pieces."""

import numpy as np
import soxr

from kasr.errors import InputError


def check_rate(rate: float) -> int:
    """`rate` as an integer, if it can be a sample rate."""
    if not 1000 <= rate <= 10_000_000 or rate != int(rate):
        raise InputError(f"a sample rate is a whole number of hertz, such as 16000; got {rate}")
    return int(rate)


class Resampler:
    """Resamples mono float samples. The output does not depend on how the input is cut.

    >>> resampler = Resampler(48000, 16000)
    >>> pieces = [resampler.feed(block) for block in microphone] + [resampler.flush()]
    """

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self.from_rate, self.to_rate = check_rate(from_rate), check_rate(to_rate)
        self._stream = soxr.ResampleStream(self.from_rate, self.to_rate, num_channels=1)

    def feed(self, samples: np.ndarray) -> np.ndarray:
        """The output that is ready; the filter holds back the last few hundredths of a second."""
        return self._convert(samples, last=False)

    def flush(self) -> np.ndarray:
        """The output that was held back. The next `feed` starts a new recording."""
        rest = self._convert(np.zeros(0), last=True)
        self._stream.clear()
        return rest

    def _convert(self, samples: np.ndarray, last: bool) -> np.ndarray:
        samples = np.ascontiguousarray(samples, np.float32)
        if self.from_rate != self.to_rate:
            samples = self._stream.resample_chunk(samples, last=last)
        return np.clip(samples, -1, 1)  # The filter rings past full scale on clipped audio.
