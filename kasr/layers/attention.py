"""Multi-head attention whose keys and values can be kept and reused."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import (
    Linear,
    Shape,
    build_all,
    indices,
    part_of,
    serializable,
    sinusoids,
    width_of,
)
from kasr.layers.chunk_mask import Timeline

_HIDDEN = -30_000.0  # Finite in float16, so a row that sees nothing is not NaN.
_recorded: ContextVar[tuple[tuple[keras.Layer, list[Tensor]], ...]] = ContextVar(
    "recorded", default=()
)

RelativePositions = bool | Literal["unshifted"]


def attention_bias(visible: Tensor) -> Tensor:
    """`(batch, queries, keys)` booleans as scores to add, `(batch, 1, queries, keys)`."""
    return ops.expand_dims(ops.cast(ops.logical_not(visible), "float32") * _HIDDEN, 1)


@serializable
class MultiHeadAttention(keras.Layer):
    """Scaled dot-product attention, optionally with relative positions.

    Vaswani et al. 2017, "Attention Is All You Need"; relative positions as in Dai et al. 2019,
    "Transformer-XL".

    Args:
        relative_positions: "unshifted" is WeNet's variant. It has the same weights, but scores a
            query against each key's own position, not against its distance.

    Call arguments:
        x: `(batch, queries, width)`.
        bias: Added to the scores; broadcasts to `(batch, heads, queries, keys)`.
        cache: `(keys, values)` of what came before `x`, each `(batch, heads, cached, head_width)`.
        timeline: The positions of queries and keys, if they are not simply consecutive.

    Returns:
        The output, shaped like `x`, and the cache extended by `x`.

    For attention to another sequence, `project` it once and `attend` as often as needed.
    """

    def __init__(
        self, heads: int, relative_positions: RelativePositions = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if relative_positions not in (False, True, "unshifted"):
            raise ValueError(f"Give True, False or 'unshifted', not {relative_positions=}.")
        self.heads = heads
        self.relative_positions = relative_positions

    def build(self, input_shape: Shape) -> None:
        self.width = width_of(input_shape)
        if self.width % self.heads:
            raise ValueError(f"A width of {self.width} cannot be split into {self.heads} heads.")
        self.head_width = self.width // self.heads
        self.query = Linear(self.width, **part_of(self, "query"))
        self.key = Linear(self.width, **part_of(self, "key"))
        self.value = Linear(self.width, **part_of(self, "value"))
        self.merge = Linear(self.width, **part_of(self, "merge"))
        build_all(input_shape, self.query, self.key, self.value, self.merge)
        if self.relative_positions:
            self.position = Linear(self.width, use_bias=False, **part_of(self, "position"))
            self.position.build(input_shape)
            shape = (self.heads, 1, self.head_width)
            self.content_bias = self.add_weight(shape, "zeros", name="content_bias")
            self.position_bias = self.add_weight(shape, "zeros", name="position_bias")

    def call(
        self,
        x: Tensor,
        bias: Tensor | None = None,
        cache: tuple[Tensor, Tensor] | None = None,
        timeline: Timeline | None = None,
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        keys, values = self.project(x)
        if cache is not None:
            keys = ops.concatenate([cache[0], keys], axis=2)
            values = ops.concatenate([cache[1], values], axis=2)
        return self.attend(x, keys, values, bias, timeline), (keys, values)

    def project(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.key(x)), self._split(self.value(x))

    def attend(
        self,
        x: Tensor,
        keys: Tensor,
        values: Tensor,
        bias: Tensor | None = None,
        timeline: Timeline | None = None,
    ) -> Tensor:
        scale = self.head_width**-0.5
        queries = self._split(self.query(x))
        content = queries + self.content_bias if self.relative_positions else queries
        scores = ops.matmul(content * scale, ops.swapaxes(keys, 2, 3))
        if self.relative_positions:
            moved = (queries + self.position_bias) * scale
            scores = scores + self._position_scores(moved, ops.shape(keys)[2], timeline)
        if bias is not None:
            scores = scores + ops.cast(bias, scores.dtype)
        weights = ops.softmax(scores)
        for layer, maps in _recorded.get():
            if layer is self:
                maps.append(weights)
        mixed = ops.swapaxes(ops.matmul(weights, values), 1, 2)
        return self.merge(ops.reshape(mixed, (*ops.shape(mixed)[:2], self.width)))

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Tensor]]:
        """Collects the `(batch, heads, queries, keys)` weights of each call inside it."""
        maps: list[Tensor] = []
        token = _recorded.set((*_recorded.get(), (self, maps)))
        try:
            yield maps
        finally:
            _recorded.reset(token)

    def _split(self, x: Tensor) -> Tensor:
        return ops.swapaxes(ops.reshape(x, (*ops.shape(x)[:2], self.heads, self.head_width)), 1, 2)

    def _position_scores(self, queries: Tensor, keys: Tensor, timeline: Timeline | None) -> Tensor:
        if self.relative_positions == "unshifted":
            positions = indices(keys) if timeline is None else timeline.key_positions
            return self._against(queries, positions)
        # Score each query against every distance, then pick the distance to each key.
        batch, _, rows, _ = ops.shape(queries)
        if timeline is None:
            distances = (indices(rows) + keys - rows)[:, None] - indices(keys)
        else:
            distances = timeline.positions[:, None] - timeline.key_positions
        span = 2 * keys + 1
        scores = ops.reshape(self._against(queries, indices(span) - keys), (batch, self.heads, -1))
        return ops.take(scores, indices(rows)[:, None] * span + distances + keys, axis=2)

    def _against(self, queries: Tensor, positions: Tensor) -> Tensor:
        table = self._split(self.position(sinusoids(positions, self.width)[None]))
        return ops.matmul(queries, ops.swapaxes(table, 2, 3))
