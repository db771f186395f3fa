"""Where a recurrent decoder looks next.

Each kind is called with a `query`, `(batch, hypotheses, width)`; the memory's `keys`, `(batch,
slots, key_width)`; the `previous` alignment, `(batch, hypotheses, slots)`; and which slots are
`visible`. It returns the weights to read the memory by, and the next alignment.
"""

from typing import Any

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import Linear, Shape, part_of, serializable

_HIDDEN = -30_000.0
_MOST_SLOTS = 4096  # Of a memory whose length is not known when its graph is traced.


@serializable
class DotAttention(keras.Layer):
    """A slot's energy is its key's product with the query, as in Chan et al. 2016."""

    def __init__(self, width: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key_width = width
        self.query = Linear(width, **part_of(self, "query"))

    def build(self, query_shape: Shape) -> None:
        self.query.build(query_shape)

    def call(
        self, query: Tensor, keys: Tensor, previous: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights = ops.softmax(ops.where(visible, self.energies(query, keys, previous), _HIDDEN))
        return weights, weights

    def energies(self, query: Tensor, keys: Tensor, previous: Tensor) -> Tensor:
        return ops.matmul(self.query(query) * self.key_width**-0.5, ops.swapaxes(keys, 1, 2))


@serializable
class AdditiveAttention(DotAttention):
    """Key and query meet in a hidden layer (Bahdanau et al. 2015)."""

    def __init__(self, width: int = 64, **kwargs: Any) -> None:
        super().__init__(width, **kwargs)
        self.energy = Linear(1, use_bias=False, **part_of(self, "energy"))

    def build(self, query_shape: Shape) -> None:
        super().build(query_shape)
        self.energy.build((None, self.key_width))

    def energies(self, query: Tensor, keys: Tensor, previous: Tensor) -> Tensor:
        hidden = self.query(query)[:, :, None] + self.slots(keys, previous)
        return self.energy(ops.tanh(hidden))[..., 0]

    def slots(self, keys: Tensor, previous: Tensor) -> Tensor:
        return keys[:, None]


@serializable
class LocationAttention(AdditiveAttention):
    """The hidden layer also sees the last alignment, within `reach` slots of each slot.

    Chorowski et al. 2015, "Attention-Based Models for Speech Recognition".
    """

    def __init__(self, width: int = 64, reach: int = 15, **kwargs: Any) -> None:
        super().__init__(width, **kwargs)
        self.reach = reach

    def build(self, query_shape: Shape) -> None:
        super().build(query_shape)
        spread = keras.initializers.RandomNormal(stddev=0.5)
        self.kernel = self.add_weight((2 * self.reach + 1, self.key_width), spread, name="kernel")

    def slots(self, keys: Tensor, previous: Tensor) -> Tensor:
        # Copies of a row, read back as rows one longer, are that row shifted by 0, 1, 2...
        # A convolution's gradient takes XLA longer than the rest of the decoder.
        (batch, hypotheses, slots), taps = ops.shape(previous), self.kernel.shape[0]
        padded = ops.pad(ops.reshape(previous, (-1, slots)), [[0, 0], [self.reach] * 2])
        copies = ops.tile(padded, [1, taps + 1])[:, : taps * (slots + taps)]
        shifted = ops.reshape(copies, (-1, taps, slots + taps))[..., :slots]
        near = ops.matmul(ops.reshape(ops.swapaxes(shifted, 1, 2), (-1, taps)), self.kernel)
        return keys[:, None] + ops.reshape(near, (batch, hypotheses, slots, self.key_width))


@serializable
class MonotonicChunkAttention(keras.Layer):
    """Moves forward until it decides to stop, then attends to the `chunk` slots that end there.

    Chiu and Raffel 2018, "Monotonic Chunkwise Attention". Given `noise` for its energies, as in
    training, it returns expected weights over all its decisions. Without, it stops at the first
    slot that is more likely than not, and needs no later one. Past the last slot it reads nothing.

    `previous` is where the scan starts. Half of a key decides on stopping, and half on the weights.
    """

    def __init__(self, width: int = 64, chunk: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key_width, self.chunk = 2 * width, chunk
        self.stopping = AdditiveAttention(width, **part_of(self, "stopping"))
        self.reading = DotAttention(width, **part_of(self, "reading"))

    def build(self, query_shape: Shape) -> None:
        self.stopping.build(query_shape)
        self.reading.build(query_shape)
        self.offset = self.add_weight((), keras.initializers.Constant(-1.0), name="offset")

    def call(
        self,
        query: Tensor,
        keys: Tensor,
        previous: Tensor,
        visible: Tensor,
        noise: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        stopping, reading = ops.split(keys, 2, axis=-1)
        energies = self.stopping.energies(query, stopping, previous) + self.offset
        if noise is None:
            stops = ops.cast(visible & (energies > 0), query.dtype) * ops.cumsum(previous, axis=-1)
            alignment = ops.where(ops.cumsum(stops, axis=-1) < 1.5, stops, ops.zeros_like(stops))
        else:
            stops = ops.sigmoid(energies + noise) * ops.cast(visible, query.dtype)
            alignment = expected_alignment(stops, previous)
        energies = self.reading.energies(query, reading, previous)
        return chunk_weights(alignment, energies, self.chunk), alignment


def expected_alignment(stops: Tensor, starts: Tensor) -> Tensor:
    """The probability of stopping at each slot, given those of stopping and of starting there.

    `reached[j] = reached[j - 1] * (1 - stops[j - 1]) + starts[j]` is solved by doubling. The usual
    closed form divides by a running product, which underflows on long inputs.
    """
    reached, passing, span = starts, delayed(1 - stops, 1), 1
    while span < (stops.shape[-1] or _MOST_SLOTS):
        reached = reached + passing * delayed(reached, span)
        passing, span = passing * delayed(passing, span), 2 * span
    return reached * stops


def chunk_weights(alignment: Tensor, energies: Tensor, chunk: int) -> Tensor:
    """Shares out each slot's alignment over the chunk that ends there, by a softmax."""
    behind = ops.stack([delayed(energies, lag, _HIDDEN) for lag in range(chunk)], axis=-1)
    shares = ops.unstack(ops.softmax(behind) * alignment[..., None], chunk, axis=-1)
    return sum(
        ops.pad(own, [[0, 0], [0, 0], [0, lag]])[..., lag:] for lag, own in enumerate(shares)
    )


def delayed(x: Tensor, slots: int, fill: float = 0.0) -> Tensor:
    """`(batch, hypotheses, slots)`, moved so many slots later."""
    if not slots:
        return x
    return ops.pad(x, [[0, 0], [0, 0], [slots, 0]], constant_values=fill)[..., :-slots]
