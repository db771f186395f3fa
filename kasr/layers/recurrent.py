"""LSTMs that need no mask, and so run at their backend's full speed."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import Linear, Shape, build_all, part_of, reverse_within, serializable
from kasr.search.recurrent import lstm_cell


@serializable
class LSTM(keras.Layer):
    """Hochreiter and Schmidhuber 1997: `(batch, time, width)` to `(batch, time, units)`.

    Padding follows a sequence, so it cannot change the sequence's outputs.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.gates = Linear(4 * units, **part_of(self, "gates"))
        self.recurrence = Linear(4 * units, use_bias=False, **part_of(self, "recurrence"))

    def build(self, input_shape: Shape) -> None:
        self.gates.build(input_shape)
        self.recurrence.build((None, self.units))
        # Cells start out remembering (Gers et al. 2000).
        self.gates.bias.assign(np.repeat([0.0, 1.0, 0.0, 0.0], self.units))

    def call(self, x: Tensor) -> Tensor:
        weights = self.gates.kernel, self.recurrence.kernel, self.gates.bias
        if (fused := backend.fused_lstm(x, *weights)) is not None:
            return fused
        gates = ops.swapaxes(self.gates(x), 0, 1)
        zeros = ops.zeros_like(gates[0, :, : self.units])
        outputs, _ = backend.scan(lambda state, own: self.step(own, *state), (zeros, zeros), gates)
        return ops.swapaxes(outputs, 0, 1)

    def step(self, gates: Tensor, output: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The next output and cell, from `self.gates(x)` of one step and the last two."""
        return lstm_cell(ops, gates + self.recurrence(output), ops.cast(cell, gates.dtype))


@serializable
class BLSTM(keras.Layer):
    """An `LSTM` each way: `(batch, time, width)` to `(batch, time, 2 * units)`, with lengths.

    Each sequence is reversed within its own length. A mask would do the same several times slower.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ahead = LSTM(units, **part_of(self, "ahead"))
        self.back = LSTM(units, **part_of(self, "back"))

    def build(self, input_shape: Shape) -> None:
        build_all(input_shape, self.ahead, self.back)

    def call(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        back = reverse_within(self.back(reverse_within(x, lengths, axis=1)), lengths, axis=1)
        return ops.concatenate([self.ahead(x), back], axis=-1), lengths
