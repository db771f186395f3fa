"""The attention decoder."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.attention import MultiHeadAttention, attention_bias
from kasr.layers.basic import (
    Dropout,
    FeedForward,
    LayerNorm,
    Linear,
    Shape,
    build_all,
    indices,
    length_mask,
    part_of,
    serializable,
    sinusoids,
)

Pair = tuple[Tensor, Tensor]


@serializable
class DecoderBlock(keras.Layer):
    """Pre-norm self-attention, attention to the memory, and a feed-forward."""

    def __init__(
        self, heads: int, hidden_width: int, activation: str, dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.attention = MultiHeadAttention(heads, **part_of(self, "attention"))
        self.memory_attention = MultiHeadAttention(heads, **part_of(self, "memory_attention"))
        self.feed_forward = FeedForward(
            hidden_width, activation, dropout, **part_of(self, "feed_forward")
        )
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in range(3)]
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        build_all(
            input_shape, self.attention, self.memory_attention, self.feed_forward, *self.norms
        )

    def call(
        self,
        x: Tensor,
        bias: Tensor,
        memory: Pair,
        memory_bias: Tensor | None,
        cache: Pair | None = None,
    ) -> tuple[Tensor, Pair]:
        update, seen = self.attention(self.norms[0](x), bias=bias, cache=cache)
        x = x + self.dropout(update)
        # All hypotheses of a recording query its one memory together, so it is never tiled.
        queries = ops.reshape(self.norms[1](x), (ops.shape(memory[0])[0], -1, x.shape[-1]))
        update = self.memory_attention.attend(queries, *memory, memory_bias)
        x = x + self.dropout(ops.reshape(update, ops.shape(x)))
        return x + self.dropout(self.feed_forward(self.norms[2](x))), seen


@serializable
class TransformerDecoder(keras.Layer):
    """Predicts each token from those before it and a memory of the audio.

    Vaswani et al. 2017, "Attention Is All You Need". Token 0 starts and ends a sentence.

    Args:
        context: How many earlier tokens a token sees; `None` for all.
        distance_bias: Penalise attention by distance (Press et al. 2022, "ALiBi") instead of adding
            sinusoids. It needs a memory with about one slot a token, as `CTCCompressor` makes.
        memory_positions: Add sinusoids to the memory too, for encoders whose output has no
            positions of its own.
        learned_positions: Learn this many positions instead, and add them to unscaled embeddings.
        tied_embeddings: Score each token by its embedding, with no output layer.
        start_token: What stands before the first token, if not token 0.

    Call arguments:
        tokens: `(batch, hypotheses, length)`, without the start token.
        memory: `(batch, slots, width)`.
        memory_lengths: `(batch,)`.

    Returns:
        Log-probabilities, `(batch, hypotheses, length + 1, vocabulary_size)`.
    """

    def __init__(
        self,
        vocabulary_size: int,
        width: int = 144,
        depth: int = 2,
        heads: int = 4,
        hidden_width: int | None = None,
        context: int | None = None,
        distance_bias: bool = False,
        dropout: float = 0.1,
        memory_positions: bool = True,
        activation: str = "relu",
        learned_positions: int | None = None,
        tied_embeddings: bool = False,
        start_token: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.heads, self.context = width, heads, context
        self.distance_bias, self.memory_positions = distance_bias, memory_positions
        self.learned_positions, self.start_token = learned_positions, start_token
        spread = keras.initializers.RandomNormal(stddev=width**-0.5)
        self.embedding = keras.layers.Embedding(
            vocabulary_size, width, spread, **part_of(self, "embedding")
        )
        self.blocks = [
            DecoderBlock(
                heads, hidden_width or 4 * width, activation, dropout, **part_of(self, f"block_{i}")
            )
            for i in range(depth)
        ]
        self.norm = LayerNorm(**part_of(self, "norm"))
        self.logits = (
            None if tied_embeddings else Linear(vocabulary_size, **part_of(self, "logits"))
        )

    def build(self, tokens_shape: Shape | None = None) -> None:
        build_all((None, None, self.width), self.embedding, *self.blocks, self.norm, self.logits)
        if self.learned_positions:
            shape = (self.learned_positions, self.width)
            self.positions = self.add_weight(shape, "random_normal", name="positions")

    def call(self, tokens: Tensor, memory: Tensor, memory_lengths: Tensor) -> Tensor:
        started = ops.pad(tokens, [[0, 0], [0, 0], [1, 0]])
        return self._run(started, 0, self.project(memory), memory_lengths, None)[0]

    def attend(self, tokens: Tensor, memory: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """For one `(batch, length)` text and a projected memory without padding: log-probabilities,
        and each block's attention to the memory, `(batch, heads, length + 1, slots)`."""
        with contextlib.ExitStack() as stack:
            maps = [stack.enter_context(b.memory_attention.recording()) for b in self.blocks]
            log_probs, _ = self._run(
                ops.pad(tokens, [[0, 0], [1, 0]])[:, None], 0, memory, None, None
            )
        return log_probs[:, 0], [own[-1] for own in maps]

    def project(self, memory: Tensor) -> list[Tensor]:
        """Each block's keys and values of the memory, computed once for a whole search."""
        if self.memory_positions and not self.distance_bias:
            positions = sinusoids(indices(ops.shape(memory)[1]), self.width)
            memory = memory + ops.cast(positions, memory.dtype)
        return [part for block in self.blocks for part in block.memory_attention.project(memory)]

    def cache_shapes(self) -> list[tuple[int | None, ...]]:
        """The state of one hypothesis. `None` stands for as many tokens as a search may write."""
        return [(self.heads, self.context, self.width // self.heads)] * (2 * len(self.blocks))

    def step(
        self,
        tokens: Tensor,
        index: Tensor,
        memory: Sequence[Tensor],
        memory_lengths: Tensor | None,
        cache: Sequence[Tensor],
    ) -> tuple[Tensor, list[Tensor]]:
        """Predict token number `index` from the last `tokens`, `(batch, hypotheses)`.

        `memory` comes from `project`. `cache` starts as zeros of `cache_shapes`, with a row for
        each of `batch * hypotheses`.
        """
        log_probs, seen = self._run(tokens[..., None], index, memory, memory_lengths, cache)
        return log_probs[:, :, 0], [part[:, :, 1:] for part in seen]

    def _run(
        self,
        tokens: Tensor,
        offset: Tensor,
        memory: Sequence[Tensor],
        memory_lengths: Tensor | None,
        cache: Sequence[Tensor] | None,
    ) -> tuple[Tensor, list[Tensor]]:
        batch, hypotheses, length = ops.shape(tokens)
        cached, slots = 0 if cache is None else ops.shape(cache[0])[2], ops.shape(memory[0])[2]
        positions, keys = indices(length) + offset, indices(cached + length) + offset - cached
        distances = positions[:, None] - keys
        visible = (distances >= 0) & (keys >= 0)
        if self.context is not None:
            visible = visible & (distances <= self.context)
        bias = attention_bias(visible[None])
        memory_bias = None
        if memory_lengths is not None:
            memory_bias = attention_bias(length_mask(memory_lengths, slots)[:, None])

        if self.start_token:
            tokens = ops.where(positions == 0, self.start_token, tokens)
        x = self.embedding(ops.reshape(tokens, (-1, length)))
        if self.learned_positions:
            x = x + ops.cast(ops.take(self.positions, positions, axis=0), x.dtype)
        elif self.distance_bias:
            x, bias = x * self.width**0.5, bias - self._penalty(distances)
            to_slots = ops.tile(positions, [hypotheses])[:, None] - indices(slots)
            memory_bias = (0.0 if memory_bias is None else memory_bias) - self._penalty(to_slots)
        else:
            x = x * self.width**0.5 + ops.cast(sinusoids(positions, self.width), x.dtype)

        seen: list[Tensor] = []
        for i, block in enumerate(self.blocks):
            own = slice(2 * i, 2 * i + 2)
            past = None if cache is None else tuple(cache[own])
            x, pair = block(x, bias, tuple(memory[own]), memory_bias, cache=past)
            seen += pair
        log_probs = ops.log_softmax(ops.cast(self._logits(self.norm(x)), "float32"))
        return ops.reshape(log_probs, (batch, hypotheses, length, self.embedding.input_dim)), seen

    def _logits(self, x: Tensor) -> Tensor:
        if self.logits is not None:
            return self.logits(x)
        embeddings = ops.cast(self.embedding.embeddings, x.dtype)
        return ops.matmul(ops.reshape(x, (-1, self.width)), ops.transpose(embeddings))

    def _penalty(self, distances: Tensor) -> Tensor:
        slopes = np.geomspace(1.0, 1 / 16, self.heads, dtype=np.float32)[:, None, None]
        return ops.multiply(ops.cast(ops.abs(distances), "float32"), slopes)
