"""A network that hears a short, fixed span around each frame."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import (
    LayerNorm,
    Linear,
    Shape,
    part_of,
    serializable,
    width_of,
    zero_padding,
)


@serializable
class TimeDelayNetwork(keras.Layer):
    """Layers that each read a frame, and the two at a fixed distance before and after it.

    Waibel et al. 1989, "Phoneme Recognition Using Time-Delay Neural Networks". Takes `(batch, time,
    any width)` and its lengths; returns `(batch, time, width)` and the same lengths.

    Args:
        delays: That distance in each layer. A frame's output depends on their sum to either side.
    """

    def __init__(
        self,
        width: int = 192,
        delays: Sequence[int] = (1, 2, 3, 3),
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min(delays, default=0) < 1:
            raise ValueError(f"Give a delay of at least 1 for each layer, not {delays}.")
        self.width, self.delays = width, tuple(delays)
        numbers = range(len(delays))
        self.blocks = [
            Linear(width, activation="relu", **part_of(self, f"block_{i}")) for i in numbers
        ]
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in numbers]
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        for i, (block, norm) in enumerate(zip(self.blocks, self.norms, strict=True)):
            block.build((None, 3 * (self.width if i else width_of(input_shape))))
            norm.build((None, None, self.width))

    def call(self, x: Tensor, lengths: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        for delay, block, norm in zip(self.delays, self.blocks, self.norms, strict=True):
            padded = ops.pad(zero_padding(x, lengths), [[0, 0], [delay, delay], [0, 0]])
            taps = [padded[:, : -2 * delay], padded[:, delay:-delay], padded[:, 2 * delay :]]
            x = norm(block(ops.concatenate(taps, axis=-1)))
        return self.dropout(x, training=training), lengths
