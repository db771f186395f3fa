"""The encoder of Listen, Attend and Spell, and the ways in which it can shorten its input."""

from collections.abc import Sequence
from typing import Any, Literal

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.attention import MultiHeadAttention, attention_bias
from kasr.layers.basic import (
    FeedForward,
    LayerNorm,
    Linear,
    Shape,
    build_all,
    indices,
    length_mask,
    part_of,
    serializable,
    width_of,
    zero_padding,
)
from kasr.layers.recurrent import BLSTM

Downsampling = Literal["pyramid", "pooling", "time_delay"]


@serializable
class Halving(keras.Layer):
    """Leaves one frame in two: `(batch, time, width)` and lengths to the same, half as long.

    Args:
        kind: "pyramid" sets each pair of frames side by side, which doubles the width (Chan et al.
            2016). "pooling" averages the pair (Bahdanau et al. 2016). "time_delay" is a subsampled
            TDNN layer, which reads only the frames one before and two after (Peddinti et al. 2015).
    """

    def __init__(self, kind: Downsampling = "pyramid", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if kind not in ("pyramid", "pooling", "time_delay"):
            raise ValueError(f"Downsample by 'pyramid', 'pooling' or 'time_delay', not {kind!r}.")
        self.kind = kind

    def build(self, input_shape: Shape) -> None:
        width = width_of(input_shape)
        self.width = 2 * width if self.kind == "pyramid" else width
        if self.kind == "time_delay":
            self.projection = Linear(width, activation="relu", **part_of(self, "projection"))
            self.projection.build((None, 2 * width))

    def call(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        padded = ops.pad(zero_padding(x, lengths), [[0, 0], [1, 2], [0, 0]])
        evens = indices((ops.shape(x)[1] + 1) // 2) * 2 + 1
        offsets = (-1, 2) if self.kind == "time_delay" else (0, 1)
        first, second = (ops.take(padded, evens + offset, axis=1) for offset in offsets)
        x = (first + second) / 2 if self.kind == "pooling" else ops.concatenate([first, second], -1)
        return self.projection(x) if self.kind == "time_delay" else x, (lengths + 1) // 2


def truncated_mask(lengths: Tensor, time: Tensor, before: int, after: int) -> Tensor:
    """`(batch, time, time)`: each frame sees only so many frames before and after itself."""
    distances = indices(time) - indices(time)[:, None]
    return (distances >= -before) & (distances <= after) & length_mask(lengths, time)[:, None]


@serializable
class TruncatedAttention(keras.Layer):
    """A Transformer block under `truncated_mask`, called like `BLSTM` and as wide.

    Yeh et al. 2019, "Transformer-Transducer". `span` is the frames seen before and after.
    """

    def __init__(
        self, units: int, span: Sequence[int] = (16, 4), heads: int = 4, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.span = tuple(span)
        self.projection = Linear(2 * units, **part_of(self, "projection"))
        self.attention = MultiHeadAttention(heads, True, **part_of(self, "attention"))
        self.feed_forward = FeedForward(4 * units, **part_of(self, "feed_forward"))
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in range(2)]

    def build(self, input_shape: Shape) -> None:
        self.projection.build(input_shape)
        shape = (None, None, self.projection.units)
        build_all(shape, self.attention, self.feed_forward, *self.norms)

    def call(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = self.projection(x)
        bias = attention_bias(truncated_mask(lengths, ops.shape(x)[1], *self.span))
        x = x + self.attention(self.norms[0](x), bias=bias)[0]
        return x + self.feed_forward(self.norms[1](x)), lengths


@serializable
class Listener(keras.Layer):
    """A stack of `BLSTM`s, the last few of which each read half as many frames as the one before.

    Chan et al. 2016, "Listen, Attend and Spell", whose listener is the default.

    Args:
        width: Units in each direction. The output is twice as wide.
        depth: Number of layers.
        halvings: How many of them follow a `Halving`.
        downsampling: Its kind.
        attention_span: Use `TruncatedAttention` with this span in place of each BLSTM.

    Call arguments:
        x: `(batch, time, any width)`.
        lengths: `(batch,)`.

    Returns:
        `(batch, time / 2 ** halvings, 2 * width)` and its lengths.
    """

    def __init__(
        self,
        width: int = 256,
        depth: int = 4,
        halvings: int = 3,
        downsampling: Downsampling = "pyramid",
        attention_span: Sequence[int] | None = None,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= halvings <= depth:
            raise ValueError(f"{depth} layers cannot follow {halvings} halvings.")
        self.width, self.stride = 2 * width, 2**halvings
        self.stages: list[Halving | BLSTM | TruncatedAttention] = []
        for i in range(depth):
            if i >= depth - halvings:
                self.stages.append(Halving(downsampling, **part_of(self, f"halving_{i}")))
            own = part_of(self, f"layer_{i}")
            self.stages.append(
                TruncatedAttention(width, attention_span, **own)
                if attention_span
                else BLSTM(width, **own)
            )
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        for stage in self.stages:
            stage.build(input_shape)
            input_shape = (None, None, stage.width if isinstance(stage, Halving) else self.width)

    def call(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        for stage in self.stages:
            x, lengths = stage(x, lengths)
            x = x if isinstance(stage, Halving) else self.dropout(x)
        return x, lengths
