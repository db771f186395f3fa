"""Log-mel features and their subsampling: the usual front end of a Conformer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import Linear, Shape, part_of, serializable, width_of, window_count, windows


@serializable
class Filterbank(keras.Layer):
    """Log-mel energies as Kaldi computes them, with no dither.

    Takes samples in [-1, 1], `(batch, samples)`, and their lengths. Returns `(batch, time, bins)`
    and its lengths, for windows of 25 ms every 10 ms.
    """

    def __init__(self, bins: int = 80, sample_rate: int = 16_000, **kwargs: Any) -> None:
        kwargs["dtype"] = "float32"  # Powers overflow half precision.
        super().__init__(**kwargs)
        self.bins = bins
        self.window, self.hop = sample_rate * 25 // 1000, sample_rate // 100
        fft_size = 1 << (self.window - 1).bit_length()
        self._transform = _spectrum_matrix(self.window, fft_size)
        self._triangles = _mel_triangles(bins, fft_size, sample_rate)
        self.built = True

    def call(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        frames = windows(samples[..., None], self.window, self.hop)
        real, imaginary = ops.split(ops.square(ops.matmul(frames, self._transform)), 2, axis=-1)
        energies = ops.matmul(real + imaginary, self._triangles)
        floor = float(np.finfo(np.float32).eps)
        return ops.log(ops.maximum(energies, floor)), window_count(lengths, self.window, self.hop)


def _spectrum_matrix(window: int, fft_size: int) -> np.ndarray:
    """Scaling, DC removal, pre-emphasis, Povey's window and the DFT are linear: one matrix."""
    frame = 32_768 * (np.eye(window) - 1 / window)
    frame -= 0.97 * np.concatenate([frame[:, :1], frame[:, :-1]], axis=1)
    spectrum = np.fft.rfft(frame * np.hanning(window) ** 0.85, fft_size)
    return np.concatenate([spectrum.real, spectrum.imag], axis=1).astype(np.float32)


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
