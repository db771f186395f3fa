"""Spectra, log-mel features and their subsampling: the usual front end of a Conformer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import Linear, Shape, part_of, serializable, width_of, window_count, windows


@serializable
class Spectrogram(keras.Layer):
    """Log powers of the Fourier transform of windows of 25 ms every 10 ms, framed as Kaldi does.

    Takes samples in [-1, 1], `(batch, samples)`, and their lengths. Returns `(batch, time, width)`
    and its lengths. The width is 257 at 16 kHz.

    Args:
        noise_floor: Add the mean power of white noise with this deviation. Like dither, it keeps
            digital silence near real silence, but it gives the same result every time.
    """

    def __init__(self, sample_rate: int = 16_000, noise_floor: float = 0.0, **kwargs: Any) -> None:
        kwargs["dtype"] = "float32"  # Powers overflow half precision.
        super().__init__(**kwargs)
        self.window, self.hop = framing(sample_rate)
        self.fft_size = 1 << (self.window - 1).bit_length()
        self.width = self.fft_size // 2 + 1
        self._powers = Powers(_spectrum_matrix(self.window, self.fft_size), self.hop, noise_floor)
        self.built = True

    def call(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        energies = ops.maximum(self.energies(samples), float(np.finfo(np.float32).eps))
        return ops.log(energies), window_count(lengths, self.window, self.hop)

    def energies(self, samples: Tensor) -> Tensor:
        return self._powers(samples)


@serializable
class Filterbank(Spectrogram):
    """Log-mel energies as Kaldi computes them: a `Spectrogram` pooled into `bins` triangles."""

    def __init__(self, bins: int = 80, sample_rate: int = 16_000, **kwargs: Any) -> None:
        super().__init__(sample_rate, **kwargs)
        self.bins = self.width = bins
        self._triangles = _mel_triangles(bins, self.fft_size, sample_rate)

    def energies(self, samples: Tensor) -> Tensor:
        return ops.matmul(super().energies(samples), self._triangles)


class Powers:
    """The squared magnitudes of a complex `(window, bins)` transform of sliding windows."""

    def __init__(self, transform: np.ndarray, hop: int, noise_floor: float = 0.0) -> None:
        self.matrix = np.concatenate([transform.real, transform.imag], axis=1).astype(np.float32)
        self.floor = np.sum(np.abs(noise_floor * transform) ** 2, axis=0, dtype=np.float32)
        self.hop = hop

    def __call__(self, samples: Tensor) -> Tensor:
        frames = windows(samples[..., None], len(self.matrix), self.hop)
        real, imaginary = ops.split(ops.square(ops.matmul(frames, self.matrix)), 2, axis=-1)
        return ops.add(real + imaginary, self.floor) if self.floor.any() else real + imaginary


def framing(sample_rate: int) -> tuple[int, int]:
    """The window and the hop, in samples."""
    return sample_rate * 25 // 1000, sample_rate // 100


def _spectrum_matrix(window: int, fft_size: int) -> np.ndarray:
    """Scaling, DC removal, pre-emphasis, Povey's window and the DFT are linear: one matrix."""
    frame = 32_768 * (np.eye(window) - 1 / window)
    frame -= 0.97 * np.concatenate([frame[:, :1], frame[:, :-1]], axis=1)
    return np.fft.rfft(frame * np.hanning(window) ** 0.85, fft_size)


def _mel_triangles(bins: int, fft_size: int, sample_rate: int) -> np.ndarray:
    def mel(hertz: Any) -> Any:
        return 1127 * np.log1p(hertz / 700)

    edges, spacing = np.linspace(mel(20), mel(sample_rate / 2), bins + 2, retstep=True)
    distances = np.abs(mel(np.fft.rfftfreq(fft_size, 1 / sample_rate))[:, None] - edges[1:-1])
    return np.maximum(1 - distances / spacing, 0).astype(np.float32)


@serializable
class Subsampling(keras.Layer):
    """Two unpadded convolutions that leave one frame in `factor`, which is 4 or 6.

    The first is 3 by 3 with stride 2. The second is the same, or 5 by 5 with stride 3.
    Takes `(batch, time, bins)` and its lengths; returns `(batch, time / factor, width)` and theirs.
    """

    def __init__(
        self, width: int = 256, channels: int | None = None, factor: int = 4, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if factor not in (4, 6):
            raise ValueError(f"Subsampling is by 4 or by 6, not by {factor}.")
        self.window, self.hop = 2 * factor - 1, factor
        convolution = partial(
            keras.layers.Conv2D, channels or width, activation="relu", data_format="channels_last"
        )
        self.first = convolution(3, 2, **part_of(self, "first"))
        self.second = convolution(factor - 1, factor // 2, **part_of(self, "second"))
        self.projection = Linear(width, **part_of(self, "projection"))

    def build(self, input_shape: Shape) -> None:
        channels = self.first.filters
        self.flat_width = ((width_of(input_shape) - self.window) // self.hop + 1) * channels
        self.first.build((None, None, None, 1))
        self.second.build((None, None, None, channels))
        self.projection.build((None, self.flat_width))

    def call(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = self.second(self.first(x[..., None]))
        x = self.projection(ops.reshape(x, (*ops.shape(x)[:2], self.flat_width)))
        return x, window_count(lengths, self.window, self.hop)


@serializable
class FilterbankFrontEnd(keras.Layer):
    """`Filterbank`, a fixed normalisation, then `Subsampling`: samples to frames of 40 or 60 ms.

    The normalisation is global CMVN: `(features - mean) * scale`, with a value of each for a bin.

    It is called like `WaveformFrontEnd`, but no frame depends on audio outside its own window, so
    chunks make no difference and a stream has no state.
    """

    def __init__(
        self,
        width: int = 144,
        bins: int = 80,
        channels: int | None = 32,
        factor: int = 4,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width
        self.filterbank = Filterbank(bins, name="filterbank")
        self.subsampling = Subsampling(width, channels, factor, **part_of(self, "subsampling"))
        self.hop = self.filterbank.hop * self.subsampling.hop
        self.window = self.filterbank.window + (self.subsampling.window - 1) * self.filterbank.hop

    def build(self, samples_shape: Shape) -> None:
        # Speech at ordinary levels has log energies of about 13, give or take 4.
        shape, constant = (self.filterbank.bins,), keras.initializers.Constant
        self.mean = self.add_weight(shape, constant(13.0), trainable=False, name="mean")
        self.scale = self.add_weight(shape, constant(0.25), trainable=False, name="scale")
        self.subsampling.build((None, None, *shape))

    def call(
        self,
        samples: Tensor,
        lengths: Tensor,
        chunk_size: Tensor | None = None,
        lookahead: Tensor = 0,
    ) -> tuple[Tensor, Tensor]:
        features, lengths = self.filterbank(samples, lengths)
        return self.subsampling((features - self.mean) * self.scale, lengths)

    def state_shapes(self) -> list[tuple[int, ...]]:
        return []

    def step(
        self, samples: Tensor, lengths: Tensor, state: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        return self(samples, lengths)[0], []
