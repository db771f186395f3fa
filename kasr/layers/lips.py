"""Pictures of a mouth to one vector each."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import Shape, indices, part_of, serializable, width_of, zero_padding

_REACH = 2  # Pictures on each side that the first convolution sees.
_MOTION_GAIN = 3.0


class _Convolution(keras.Layer):
    """A padded convolution and its batch normalisation."""

    def __init__(self, channels: int, size: int, stride: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filter = keras.layers.Conv2D(
            channels, size, stride, "same", "channels_last", use_bias=False,
            **part_of(self, "filter"),
        )  # fmt: skip
        self.norm = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=1e-5, **part_of(self, "norm")
        )

    def build(self, input_shape: Shape) -> None:
        self.filter.build(input_shape)
        self.norm.build((None, None, None, self.filter.filters))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.norm(self.filter(x), training=training)


class _Residual(keras.Layer):
    """ResNet's basic block."""

    def __init__(self, channels: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels = channels
        self.first = _Convolution(channels, 3, stride, **part_of(self, "first"))
        self.second = _Convolution(channels, 3, **part_of(self, "second"))
        self.shortcut = (
            _Convolution(channels, 1, stride, **part_of(self, "shortcut")) if stride > 1 else None
        )

    def build(self, input_shape: Shape) -> None:
        self.first.build(input_shape)
        self.second.build((None, None, None, self.channels))
        if self.shortcut is not None:
            self.shortcut.build(input_shape)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        change = self.second(ops.relu(self.first(x, training=training)), training=training)
        kept = x if self.shortcut is None else self.shortcut(x, training=training)
        return ops.relu(kept + change)


@serializable
class LipFrontEnd(keras.Layer):
    """A 3-D convolution five pictures deep, then ResNet-18 on each picture.

    Stafylakis and Tzimiropoulos 2017, "Combining Residual Networks with LSTMs for Lipreading".
    Takes grey pictures on any scale, `(batch, time, height, width)`, and their lengths. Returns
    `(batch, time, 8 * channels)` and the lengths.

    Args:
        channels: Of the first of the four stages. Each later one has twice as many.
        region: The top, bottom, left and right edges of the part to look at. By default, all.
    """

    def __init__(
        self, channels: int = 64, region: Sequence[int] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.region, self.width = None if region is None else tuple(region), 8 * channels
        self.stem = _Convolution(channels, 7, 2, **part_of(self, "stem"))
        self.blocks = [
            _Residual(channels << i // 2, 2 if i in (2, 4, 6) else 1, **part_of(self, f"block_{i}"))
            for i in range(8)
        ]

    def build(self, input_shape: Shape) -> None:
        width_of(input_shape)
        self.stem.build((None, None, None, 2 * _REACH + 1))
        channels = self.stem.filter.filters
        for block in self.blocks:
            block.build((None, None, None, channels))
            channels = block.channels

    def call(
        self, pictures: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        if self.region:
            top, bottom, left, right = self.region
            pictures = pictures[:, :, top:bottom, left:right]
        x = ops.relu(self.stem(_with_motion(pictures, lengths), training=training))
        x = ops.max_pool(x, 2, 2, data_format="channels_last")
        for block in self.blocks:
            x = block(x, training=training)
        x = ops.reshape(ops.mean(x, axis=(1, 2)), (*ops.shape(pictures)[:2], self.width))
        return zero_padding(x, lengths), lengths


def _with_motion(pictures: Tensor, lengths: Tensor) -> Tensor:
    """Each picture and how its neighbours differ from it: `(batch * time, height, width, 5)`.

    A 2-D convolution of these is a 3-D convolution of the pictures, and much faster on a CPU.
    Past a clip's ends its pictures repeat, so batch statistics never see padding.
    """
    batch, time = ops.shape(pictures)[:2]
    flat = ops.reshape(pictures, (-1, *pictures.shape[2:]))
    flat = flat - ops.mean(flat, axis=(1, 2), keepdims=True)
    flat = flat * ops.rsqrt(ops.mean(ops.square(flat), axis=(1, 2), keepdims=True) + 1e-6)
    last = ops.maximum(ops.cast(lengths, "int32") - 1, 0)[:, None]

    def shifted(by: int) -> Tensor:
        rows = ops.minimum(ops.maximum(indices(time) + by, 0), last)
        return ops.take(flat, ops.reshape(rows + indices(batch)[:, None] * time, (-1,)), axis=0)

    now = shifted(0)
    # Amplified, as a face changes little in 40 ms and the change is what is being said.
    motion = [(shifted(by) - now) * _MOTION_GAIN for by in range(-_REACH, _REACH + 1) if by]
    return ops.stack([now, *motion], axis=-1)
