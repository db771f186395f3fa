"""What a small head puts between itself and a large encoder."""

from typing import Any

import keras

from kasr.backend import Tensor
from kasr.layers.basic import LayerNorm, Linear, Shape, build_all, part_of, serializable
from kasr.layers.convolution import CausalConvolution


@serializable
class Adapter(keras.Layer):
    """Narrows frames, and tells each what came just before it, which keeps a stream causal.

    `(batch, time, any width)` to `(batch, time, width)`. With that context a head can tell a new
    token from the rest of the last one, even if its encoder is frozen.
    """

    def __init__(
        self,
        width: int = 128,
        depth: int = 1,
        kernel_size: int = 8,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.projection = Linear(width, **part_of(self, "projection"))
        self.convolutions = [
            CausalConvolution(kernel_size, **part_of(self, f"convolution_{i}"))
            for i in range(depth)
        ]
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in range(depth + 1)]
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        self.projection.build(input_shape)
        build_all((None, None, self.width), *self.convolutions, *self.norms)

    def call(self, x: Tensor) -> Tensor:
        x = self.dropout(self.norms[0](self.projection(x)))
        for convolution, norm in zip(self.convolutions, self.norms[1:], strict=True):
            x = norm(x + convolution(x)[0])
        return x
