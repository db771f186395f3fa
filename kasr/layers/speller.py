"""The recurrent attention decoder."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import keras
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers import alignments
from kasr.layers.basic import Linear, Shape, indices, length_mask, part_of, serializable, width_of
from kasr.layers.recurrent import LSTM
from kasr.search.scorers import SLOTS

_ATTENTIONS = {
    "dot": alignments.DotAttention,
    "additive": alignments.AdditiveAttention,
    "location": alignments.LocationAttention,
    "monotonic": alignments.MonotonicChunkAttention,
}

State = tuple[Tensor, ...]
"""The LSTM's output and cell, the context last read, and the last alignment."""


@serializable
class Speller(keras.Layer):
    """An LSTM that reads a memory through attention, and predicts a token at a time.

    Chan et al. 2016, "Listen, Attend and Spell". Token 0 starts and ends a sentence.

    Args:
        width: Of the LSTM.
        attention, attention_options: A kind from `kasr.layers.alignments`, and its options.
        window: In `step`, look only so many slots before and after the last alignment's middle.
            This lets a decoder read far longer recordings than it was trained on.
        advance: Whether monotonic attention has to move on by a slot for every token.
        noise: Added to its energies in training, which drives its decisions to 0 or 1.
        token_dropout: The share of earlier tokens that training hides, so that the decoder learns
            to listen and not only to guess.

    Call arguments:
        tokens: `(batch, hypotheses, length)`, without the start token.
        memory: `(batch, slots, any width)`. The layer is built with this shape.
        memory_lengths: `(batch,)`.

    Returns:
        Log-probabilities, `(batch, hypotheses, length + 1, vocabulary_size)`, and alignments,
        `(batch, hypotheses, length + 1, slots)`.
    """

    def __init__(
        self,
        vocabulary_size: int,
        width: int = 256,
        embedding_width: int = 64,
        attention: Literal["dot", "additive", "location", "monotonic"] = "location",
        attention_options: Mapping[str, Any] | None = None,
        window: Sequence[int] | None = None,
        advance: bool = False,
        noise: float = 1.0,
        token_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if attention not in _ATTENTIONS:
            raise ValueError(f"No attention {attention!r}. Choose from {', '.join(_ATTENTIONS)}.")
        self.window, self.advance, self.noise = window and tuple(window), advance, noise
        self.is_monotonic = attention == "monotonic"
        self.embedding = keras.layers.Embedding(
            vocabulary_size, embedding_width, "glorot_normal", **part_of(self, "embedding")
        )
        self.dropout = keras.layers.Dropout(
            token_dropout, (None, None, None, 1), dtype=self.dtype_policy
        )
        self.lstm = LSTM(width, **part_of(self, "lstm"))
        self.feedback = Linear(4 * width, use_bias=False, **part_of(self, "feedback"))
        self.attention = _ATTENTIONS[attention](
            **attention_options or {}, **part_of(self, "attention")
        )
        self.keys = Linear(self.attention.key_width, **part_of(self, "keys"))
        self.hidden = Linear(width, activation="tanh", **part_of(self, "hidden"))
        self.logits = Linear(vocabulary_size, **part_of(self, "logits"))
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, memory_shape: Shape) -> None:
        width, self.memory_width = self.lstm.units, width_of(memory_shape)
        self.embedding.build()
        self.lstm.build((None, self.embedding.output_dim))
        self.feedback.build(memory_shape)
        self.attention.build((None, None, width))
        self.keys.build(memory_shape)
        self.hidden.build((None, width + self.memory_width))
        self.logits.build((None, width))

    def call(
        self, tokens: Tensor, memory: Tensor, memory_lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        embedded = self.embedding(ops.pad(tokens, [[0, 0], [0, 0], [1, 0]]))
        gates = self.lstm.gates(self.dropout(embedded, training=training))
        gates = ops.transpose(gates, (2, 0, 1, 3))
        (steps, batch, hypotheses, _), slots = ops.shape(gates), ops.shape(memory)[1]
        projected, visible = self.project(memory), length_mask(memory_lengths, slots)[:, None]
        given = [gates, indices(steps)]
        if self.is_monotonic:
            shape, spread = (steps, batch, hypotheses, slots), self.noise * bool(training)
            given.append(
                keras.random.normal(shape, 0.0, spread, gates.dtype, self.seed_generator)
                if spread
                else ops.zeros((steps,), gates.dtype)
            )
        sizes = (slots if size == SLOTS else size for (size,) in self.cache_shapes())
        start = tuple(ops.zeros((batch, hypotheses, size), gates.dtype) for size in sizes)
        outputs, _, contexts, alignment = backend.scan(
            lambda state, own: self._next(state, projected, visible, *own), start, tuple(given)
        )
        log_probs = self._predict(outputs, contexts)
        return ops.transpose(log_probs, (1, 2, 0, 3)), ops.transpose(alignment, (1, 2, 0, 3))

    def project(self, memory: Tensor) -> list[Tensor]:
        """The memory's keys and values, computed once for a whole search."""
        return [self.keys(memory), memory]

    def memory_shapes(self) -> list[tuple[int | None, ...]]:
        return [(None, self.attention.key_width), (None, self.memory_width)]

    def cache_shapes(self) -> list[tuple[int, ...]]:
        """The state of one hypothesis."""
        return [(self.lstm.units,), (self.lstm.units,), (self.memory_width,), (SLOTS,)]

    def step(
        self,
        tokens: Tensor,
        index: Tensor,
        memory: Sequence[Tensor],
        memory_lengths: Tensor,
        cache: Sequence[Tensor],
    ) -> tuple[Tensor, list[Tensor]]:
        """Predict token number `index` from the last `tokens`, `(batch, hypotheses)`.

        `memory` comes from `project`. `cache` starts as zeros of `cache_shapes`, with a row for
        each of `batch * hypotheses`.
        """
        memory = [ops.cast(part, self.compute_dtype) for part in memory]
        (batch, hypotheses), slots = ops.shape(tokens), ops.shape(memory[0])[1]
        state = tuple(
            ops.reshape(ops.cast(part, self.compute_dtype), (batch, hypotheses, ops.shape(part)[1]))
            for part in cache
        )
        visible = length_mask(memory_lengths, slots)[:, None]
        if self.window:
            places = ops.cast(indices(slots), "float32")
            distances = places - ops.sum(ops.cast(state[-1], "float32") * places, -1, True)
            visible = visible & (distances >= -self.window[0]) & (distances <= self.window[1])
        state = self._next(state, memory, visible, self.lstm.gates(self.embedding(tokens)), index)
        cache = [ops.reshape(part, (-1, ops.shape(part)[2])) for part in state]
        return self._predict(state[0], state[2]), cache

    def _next(
        self,
        state: State,
        memory: Sequence[Tensor],
        visible: Tensor,
        gates: Tensor,
        index: Tensor,
        *noise: Tensor,
    ) -> State:
        (output, cell, context, previous), (keys, values) = state, memory
        output, cell = self.lstm.step(gates + self.feedback(context), output, cell)
        at_start = (indices(ops.shape(keys)[1]) == 0) & (index == 0)
        previous = alignments.delayed(previous, int(self.advance)) + ops.cast(at_start, keys.dtype)
        weights, alignment = self.attention(output, keys, previous, visible, *noise)
        return output, cell, ops.matmul(weights, values), alignment

    def _predict(self, output: Tensor, context: Tensor) -> Tensor:
        logits = self.logits(self.hidden(ops.concatenate([output, context], axis=-1)))
        return ops.log_softmax(ops.cast(logits, "float32"))
