"""A learned front end that reads raw samples."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import (
    LayerNorm,
    Linear,
    Shape,
    build_all,
    indices,
    length_mask,
    part_of,
    serializable,
    window_count,
    windows,
)

_MEMORY_FRAMES = 2000


@serializable
class NormalizedFilters(keras.Layer):
    """A bank of filters, each normalised by the mean and variance of its output so far.

    Given the whole recording, this is wav2vec 2.0's input normalisation, first convolution and
    GroupNorm. The filters are linear, so all their statistics follow from one small matrix: the
    summed outer products of the input patches. Those sums are the state of a stream, and the
    normalisation folds into the filters instead of passing over their much larger output.

    Call arguments:
        patches: `(batch, cells, positions, kernel_size + 1)`, with padding set to zero.
        sums: `(batch, cells or 1, kernel_size + 1, kernel_size + 1)`, to normalise each cell by.
    """

    def __init__(self, channels: int, kernel_size: int, **kwargs: Any) -> None:
        kwargs["dtype"] = "float32"  # A variance does not survive half precision.
        super().__init__(**kwargs)
        self.channels = channels
        self.kernel_size = kernel_size
        # Low frequencies dominate speech and would drown the variance of a high-pass filter in
        # rounding error. Orthogonal polynomials keep the two apart.
        powers = np.vander(np.linspace(-1, 1, kernel_size), increasing=True)
        self._basis = np.linalg.qr(powers)[0].astype(np.float32)

    def build(self, patches_shape: Shape | None = None) -> None:
        self.kernel = self.add_weight((self.kernel_size, self.channels), name="kernel")
        self.gamma = self.add_weight((self.channels,), "ones", name="gamma")
        self.beta = self.add_weight((self.channels,), "zeros", name="beta")

    def patches(self, samples: Tensor, stride: int) -> Tensor:
        """`(batch, samples)` to `(batch, positions, kernel_size + 1)`. Each patch ends in a 1."""
        rotated = ops.matmul(windows(samples[..., None], self.kernel_size, stride), self._basis)
        return ops.pad(rotated, [[0, 0], [0, 0], [0, 1]], constant_values=1.0)

    def call(self, patches: Tensor, sums: Tensor) -> Tensor:
        kernel = ops.matmul(self._basis.T, self.kernel)
        moments = sums / ops.maximum(sums[..., -1:, -1:], 1.0)
        mean = moments[..., -1:, :-1]
        covariance = moments[..., :-1, :-1] - mean * ops.swapaxes(mean, -1, -2)
        variance = ops.sum(ops.matmul(covariance, kernel) * kernel, -2, keepdims=True)
        diagonal = covariance * ops.eye(self.kernel_size)
        signal_variance = ops.sum(diagonal, (-2, -1), keepdims=True) / self.kernel_size
        # Epsilon scales with the signal, as if the input had been normalised first.
        epsilon = 1e-5 * (ops.maximum(signal_variance, 0.0) + 1e-7)
        gain = self.gamma * ops.rsqrt(ops.maximum(variance, 0.0) + epsilon)
        offset = self.beta - ops.matmul(mean, kernel) * gain
        return ops.matmul(patches, ops.concatenate([kernel * gain, offset], axis=-2))


@serializable
class WaveformFrontEnd(keras.Layer):
    """Strided convolutions from samples to frames, as in wav2vec 2.0 (Baevski et al. 2020).

    In full context the first layer is normalised over the whole recording. In chunks, each frame is
    normalised over the audio that has arrived when the encoder first needs it, which adds no delay.
    In a stream, audio more than 2,000 frames old fades from those statistics.

    Call arguments:
        samples: `(batch, samples)`, at least one `window` long.
        lengths: `(batch,)`.
        chunk_size, lookahead: The encoder's, in frames.

    Returns:
        Frames, `(batch, time, width)`, and their lengths.
    """

    def __init__(
        self,
        width: int = 768,
        channels: int = 512,
        kernel_sizes: Sequence[int] = (10, 3, 3, 3, 3, 2, 2),
        strides: Sequence[int] = (5, 2, 2, 2, 2, 2, 2),
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.width = width
        self.stages = tuple(zip(kernel_sizes, strides, strict=True))
        self.hop = math.prod(strides)
        self.window = 1 + sum((k - 1) * math.prod(strides[:i]) for i, k in enumerate(kernel_sizes))
        self.filters = NormalizedFilters(channels, kernel_sizes[0], name="filters")
        self.convolutions = [
            Linear(channels, use_bias=False, **part_of(self, f"convolution_{i}"))
            for i in range(1, len(strides))
        ]
        self.norm = LayerNorm(**part_of(self, "norm"))
        self.projection = Linear(width, **part_of(self, "projection"))

    def build(self, samples_shape: Shape) -> None:
        self.filters.build()
        for convolution, (size, _) in zip(self.convolutions, self.stages[1:], strict=True):
            convolution.build((None, size * self.filters.channels))
        build_all((None, None, self.filters.channels), self.norm, self.projection)

    def call(
        self,
        samples: Tensor,
        lengths: Tensor,
        chunk_size: Tensor | None = None,
        lookahead: Tensor = 0,
    ) -> tuple[Tensor, Tensor]:
        patches, sums = self._cells(samples, lengths)
        if chunk_size is None:
            sums = ops.sum(sums, axis=1, keepdims=True)
        else:
            self._check_streams()
            # A cell first matters to the frame before it, whose window reaches into it.
            cells = ops.shape(sums)[1]
            chunks = ops.maximum(indices(cells) - 1 - lookahead, 0) // chunk_size
            arrived = ops.minimum((chunks + 1) * chunk_size + lookahead, cells)
            sums = ops.take(ops.cumsum(sums, axis=1), arrived - 1, axis=1)
        frames = self._frames(patches, sums, ops.shape(samples)[1])
        return frames, window_count(lengths, self.window, self.hop)

    def state_shapes(self) -> list[tuple[int, ...]]:
        """The state of one stream. It starts as zeros."""
        return [(self.filters.kernel_size + 1,) * 2]

    def step(
        self, samples: Tensor, lengths: Tensor, state: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """The frames that have just arrived. `samples` spans exactly their windows."""
        self._check_streams()
        patches, sums = self._cells(samples, lengths)
        count = (ops.shape(samples)[1] - self.window) // self.hop + 1
        before = state[0][:, None]
        now = before + ops.sum(sums[:, :count], axis=1, keepdims=True)
        # The first cell was already used by the step before, if there was one.
        used = (indices(ops.shape(sums)[1]) == 0)[:, None, None] & (before[..., -1:, -1:] > 0)
        frames = self._frames(patches, ops.where(used, before, now), ops.shape(samples)[1])
        # An endless stream has to follow a change of speaker or of level, so old audio fades.
        remembered = _MEMORY_FRAMES * self.hop / self.stages[0][1]
        return frames, [(now * (remembered / ops.maximum(now[..., -1:, -1:], remembered)))[:, 0]]

    def _check_streams(self) -> None:
        """The state of a stream covers a window that reaches into the next cell, and no further."""
        limit = 2 * self.hop + self.filters.kernel_size
        if self.window >= limit:
            raise ValueError(
                f"A front end with a window of {self.window} samples and a hop of {self.hop} "
                f"cannot run in chunks. Choose kernel sizes that keep the window under {limit}."
            )

    def _cells(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer's input patches in cells of one hop, and each cell's outer products."""
        size, stride = self.stages[0]
        batch, time = ops.shape(samples)
        cells = (time + self.hop - 1) // self.hop
        padded = ops.pad(ops.cast(samples, "float32"), [[0, 0], [0, self.hop + size]])
        patches = self.filters.patches(padded[:, : cells * self.hop + size - stride], stride)
        inside = length_mask(window_count(lengths, size, stride), ops.shape(patches)[1])
        patches = ops.where(inside[..., None], patches, 0.0)
        patches = ops.reshape(patches, (batch, cells, self.hop // stride, size + 1))
        return patches, ops.matmul(ops.swapaxes(patches, 2, 3), patches)

    def _frames(self, patches: Tensor, sums: Tensor, sample_count: Tensor) -> Tensor:
        x = backend.gelu(self.filters(patches, sums))
        x = ops.reshape(x, (ops.shape(x)[0], -1, self.filters.channels))
        for convolution, (size, stride) in zip(self.convolutions, self.stages[1:], strict=True):
            x = backend.gelu(convolution(windows(x, size, stride)))
        return self.projection(self.norm(x[:, : (sample_count - self.window) // self.hop + 1]))
