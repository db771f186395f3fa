"""Convolutions over time that stream."""

from typing import Any

import keras
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import (
    LayerNorm,
    Linear,
    Shape,
    build_all,
    indices,
    part_of,
    serializable,
    width_of,
)
from kasr.layers.chunk_mask import Timeline


def _after(cache: Tensor | None, x: Tensor, history: int) -> Tensor:
    """`x` behind its history, which is silence at the start of a recording."""
    if cache is None:
        return ops.pad(x, [[0, 0], [history, 0], [0, 0]])
    return ops.concatenate([cache, x], axis=1)


def _gated(x: Tensor) -> Tensor:
    signal, gate = ops.split(x, 2, axis=-1)
    return signal * ops.sigmoid(gate)


@serializable
class CausalConvolution(keras.Layer):
    """The Conformer's convolution module, looking only backwards.

    Gulati et al. 2020, "Conformer", with U2's layer normalisation in place of batch normalisation.

    Args:
        kernel_size: Frames that the depthwise filter covers.
        channels: Its width; by default, that of the input.
        pad_input: Put the zeros that precede a recording before the first projection, as WeNet
            does, instead of before the filter.

    Call arguments:
        x: `(batch, time, width)`.
        cache: `(batch, kernel_size - 1, channels)`, the filter's input just before `x`.
        timeline: Needed if some rows are look-ahead copies.

    Returns:
        The output, shaped like `x`, and the cache extended by `x`.
    """

    def __init__(
        self,
        kernel_size: int = 31,
        channels: int | None = None,
        pad_input: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_size = kernel_size
        self.channels = channels
        self.pad_input = pad_input

    def build(self, input_shape: Shape) -> None:
        channels = self.channels = self.channels or width_of(input_shape)
        self.expand = Linear(2 * channels, **part_of(self, "expand"))
        self.kernel = self.add_weight((self.kernel_size, channels), "lecun_uniform", name="kernel")
        self.bias = self.add_weight((channels,), "zeros", name="bias")
        self.norm = LayerNorm(**part_of(self, "norm"))
        # Starting at zero, the module can join a trained block without disturbing it.
        self.contract = Linear(
            width_of(input_shape), kernel_initializer="zeros", **part_of(self, "contract")
        )
        self.expand.build(input_shape)
        build_all((None, None, channels), self.norm, self.contract)

    def call(
        self, x: Tensor, cache: Tensor | None = None, timeline: Timeline | None = None
    ) -> tuple[Tensor, Tensor]:
        gated, filtered = _gated(self.expand(x)), self.bias
        kernel = ops.convert_to_tensor(self.kernel)
        if self.pad_input:
            # Measured from what a zero frame becomes, padding and a new cache are still zeros.
            rest = _gated(ops.convert_to_tensor(self.expand.bias))
            gated, filtered = gated - rest, rest * ops.sum(kernel, axis=0) + filtered
        history, shape = self.kernel_size - 1, ops.shape(gated)
        seen = _after(cache, gated, history)

        # Shifted multiply-adds: XLA's depthwise convolution is slower on a CPU.
        for tap, weights in enumerate(ops.unstack(kernel)):
            if timeline is None or timeline.chunk_ends is None:
                shifted = ops.slice(seen, [0, tap, 0], shape)
            else:
                shifted = ops.take(seen, timeline.rows_before(history - tap) + history, axis=1)
            filtered = shifted * weights + filtered
        return self.contract(ops.silu(self.norm(filtered))), seen


@serializable
class ConvolutionalPositions(keras.Layer):
    """Adds a wide grouped convolution of the frames to them, in place of position embeddings.

    Baevski et al. 2020, "wav2vec 2.0". The filter is centred. When the encoder runs in chunks, it
    keeps only `lookahead` of its future taps.

    Call arguments:
        x: `(batch, time, width)`, zero beyond each sequence's end.
        chunked: Whether to cut the future taps; a Python or tensor boolean.
        cache: `(batch, kernel_size // 2, width)`, the frames just before `x`.

    Returns:
        The output, shaped like `x`, and the cache extended by `x`.
    """

    def __init__(
        self, kernel_size: int = 128, groups: int = 16, lookahead: int = 8, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_size = kernel_size
        self.groups = groups
        self.lookahead = lookahead
        self.history = kernel_size // 2

    def build(self, input_shape: Shape) -> None:
        width = width_of(input_shape)
        if width % self.groups:
            raise ValueError(f"A width of {width} cannot be split into {self.groups} groups.")
        shape = (self.kernel_size, width // self.groups, width)
        self.kernel = self.add_weight(shape, "zeros", name="kernel")
        self.bias = self.add_weight((width,), "zeros", name="bias")
        self.norm = LayerNorm(**part_of(self, "norm"))
        self.norm.build(input_shape)

    def call(
        self, x: Tensor, chunked: Tensor = False, cache: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        kernel, kept = ops.convert_to_tensor(self.kernel), self.history + 1 + self.lookahead
        if isinstance(chunked, bool):
            kernel = kernel[:kept] if chunked else kernel
        else:
            cut = (indices(self.kernel_size) >= kept) & chunked
            kernel = ops.where(cut[:, None, None], ops.zeros((), kernel.dtype), kernel)

        seen = _after(cache, x, self.history)
        padded = ops.pad(seen, [[0, 0], [0, kernel.shape[0] - self.history - 1], [0, 0]])
        # Group by group: TensorFlow has no grouped convolution on a CPU outside XLA.
        groups = zip(
            ops.split(padded, self.groups, -1), ops.split(kernel, self.groups, -1), strict=True
        )
        parts = [ops.conv(part, taps, data_format="channels_last") for part, taps in groups]
        positions = ops.concatenate(parts, axis=-1)
        return self.norm(x + backend.gelu(positions + self.bias)), seen
