"""The plain Transformer encoder."""

from typing import Any

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.attention import MultiHeadAttention, attention_bias
from kasr.layers.basic import (
    FeedForward,
    LayerNorm,
    Shape,
    build_all,
    length_mask,
    part_of,
    serializable,
    width_of,
)


@serializable
class TransformerBlock(keras.Layer):
    """Pre-norm self-attention and a feed-forward: `(batch, time, width)` to the same."""

    def __init__(self, heads: int, hidden_width: int, activation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention = MultiHeadAttention(heads, **part_of(self, "attention"))
        self.feed_forward = FeedForward(hidden_width, activation, **part_of(self, "feed_forward"))
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in range(2)]

    def build(self, input_shape: Shape) -> None:
        build_all(input_shape, self.attention, self.feed_forward, *self.norms)

    def call(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        x = x + self.attention(self.norms[0](x), bias=bias)[0]
        return x + self.feed_forward(self.norms[1](x))


@serializable
class TransformerEncoder(keras.Layer):
    """Transformer blocks and a last norm. It sees all of its input, so it cannot stream.

    Vaswani et al. 2017, "Attention Is All You Need". The input has to hold its own positions.

    Call arguments:
        x: `(batch, time, width)`.
        lengths: `(batch,)`, or `None` if no row is padded.

    Returns:
        `(x, lengths)`, of the same shapes.
    """

    def __init__(
        self,
        depth: int = 4,
        heads: int = 6,
        hidden_width: int = 1536,
        activation: str = "gelu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.blocks = [
            TransformerBlock(heads, hidden_width, activation, **part_of(self, f"block_{i}"))
            for i in range(depth)
        ]
        self.norm = LayerNorm(**part_of(self, "norm"))

    def build(self, input_shape: Shape) -> None:
        self.width = width_of(input_shape)
        build_all(input_shape, *self.blocks, self.norm)

    def call(self, x: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        bias = None
        if lengths is not None:
            bias = attention_bias(length_mask(lengths, ops.shape(x)[1])[:, None])
        for block in self.blocks:
            x = block(x, bias=bias)
        return self.norm(x), lengths
