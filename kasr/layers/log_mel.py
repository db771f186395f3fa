"""Whisper's front end."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import Linear, Shape, length_mask, part_of, serializable, windows

_RATE, _WINDOW, _HOP = 16_000, 400, 160


@serializable
class LogMelFrontEnd(keras.Layer):
    """Log-mel energies, two convolutions and positions, on audio padded to one fixed length.

    Radford et al. 2022, "Robust Speech Recognition via Large-Scale Weak Supervision". The model has
    learned to hear the padding as silence, so every row has all the frames.

    Call arguments:
        samples: `(batch, samples)`, of at most `frames * hop`.
        lengths: `(batch,)`.

    Returns:
        `(batch, frames, width)`, and their lengths.
    """

    hop = 2 * _HOP

    def __init__(self, width: int = 384, bins: int = 80, frames: int = 1500, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width, self.bins, self.frames = width, bins, frames
        spectrum = np.fft.rfft(np.diag(np.hanning(_WINDOW + 1)[:-1]))
        self._transform = np.concatenate([spectrum.real, spectrum.imag], axis=1).astype(np.float32)
        self._triangles = _slaney_triangles(bins)
        self.first = Linear(width, **part_of(self, "first"))
        self.second = Linear(width, **part_of(self, "second"))

    def build(self, samples_shape: Shape) -> None:
        self.first.build((None, 3 * self.bins))
        self.second.build((None, 3 * self.width))
        shape = (self.frames, self.width)
        self.positions = self.add_weight(shape, "zeros", trainable=False, name="positions")

    def call(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = self.features(samples, lengths)
        for convolution, stride in ((self.first, 1), (self.second, 2)):
            x = backend.gelu(convolution(windows(ops.pad(x, [[0, 0], [1, 1], [0, 0]]), 3, stride)))
        return x + ops.cast(self.positions, x.dtype), lengths * 0 + self.frames

    def features(self, samples: Tensor, lengths: Tensor) -> Tensor:
        """`(batch, 2 * frames, bins)`, in float32, over the 80 dB below each row's peak."""
        size = self.frames * self.hop
        samples = ops.pad(ops.cast(samples, "float32"), [[0, 0], [0, size]])[:, :size]
        samples = ops.where(length_mask(lengths, size), samples, 0.0)
        centred = ops.pad(samples, [[0, 0], [_WINDOW // 2] * 2], mode="reflect")[:, :-1, None]
        spectrum = ops.matmul(windows(centred, _WINDOW, _HOP), self._transform)
        real, imaginary = ops.split(ops.square(spectrum), 2, axis=-1)
        energies = ops.maximum(ops.matmul(real + imaginary, self._triangles), 1e-10)
        bels = ops.log(energies) / float(np.log(10))
        return ops.maximum(bels, ops.max(bels, axis=(1, 2), keepdims=True) - 8.0) / 4.0 + 1.0


def _slaney_triangles(bins: int) -> np.ndarray:
    """Triangles of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_RATE / 2 / 1000) / step, bins + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_WINDOW, 1 / _RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    triangles = [np.interp(hertz, own, [0, 2 / (own[2] - own[0]), 0]) for own in corners]
    return np.stack(triangles, axis=1).astype(np.float32)
