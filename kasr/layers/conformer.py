"""The Conformer block and the encoder made of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.attention import MultiHeadAttention, RelativePositions, attention_bias
from kasr.layers.basic import (
    Dropout,
    FeedForward,
    LayerNorm,
    Shape,
    build_all,
    part_of,
    serializable,
    width_of,
    zero_padding,
)
from kasr.layers.chunk_mask import FULL_CONTEXT, ChunkMask, Timeline
from kasr.layers.convolution import CausalConvolution, ConvolutionalPositions

BlockCache = tuple[Tensor, Tensor, Tensor]
"""Attention keys, attention values and the convolution's input. Time is each one's axis -2."""

_UNLIMITED_CACHE_FRAMES = 1024


@serializable
class ConformerBlock(keras.Layer):
    """Half a feed-forward, self-attention, convolution, half a feed-forward, and a norm.

    Gulati et al. 2020, "Conformer: Convolution-augmented Transformer for Speech Recognition".

    Args:
        heads: Attention heads.
        hidden_width: Width inside the feed-forwards; by default four times the input's.
        kernel_size, convolution_channels, pad_input: See `CausalConvolution`.
        macaron: Whether to split the feed-forward into two halves around the rest.
        relative_positions: Whether attention knows the distance between frames; see
            `MultiHeadAttention`.
        pre_norm: Normalise before each part, or after, as wav2vec 2.0 does.

    Call arguments:
        x: `(batch, time, width)`.
        bias: What attention may see, from `attention_bias`.
        cache, timeline: For streaming and look-ahead; `ConformerEncoder` supplies them.

    Returns:
        The output, shaped like `x`, and the cache extended by `x`.

    Example:
        >>> y, _ = ConformerBlock(heads=4)(keras.random.normal((2, 100, 256)))
    """

    def __init__(
        self,
        heads: int = 4,
        hidden_width: int | None = None,
        kernel_size: int = 31,
        convolution_channels: int | None = None,
        macaron: bool = True,
        relative_positions: RelativePositions = True,
        pre_norm: bool = True,
        activation: str = "swish",
        dropout: float = 0.1,
        pad_input: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_width = hidden_width
        self.macaron = macaron
        self.pre_norm = pre_norm
        self.activation = activation
        self.attention = MultiHeadAttention(heads, relative_positions, **part_of(self, "attention"))
        self.attention_norm = LayerNorm(**part_of(self, "attention_norm"))
        self.convolution = CausalConvolution(
            kernel_size, convolution_channels, pad_input, **part_of(self, "convolution")
        )
        self.convolution_norm = LayerNorm(**part_of(self, "convolution_norm"))
        self.feed_forward_norm = (
            LayerNorm(**part_of(self, "feed_forward_norm")) if pre_norm else None
        )
        self.macaron_norm = LayerNorm(**part_of(self, "macaron_norm")) if macaron else None
        self.final_norm = LayerNorm(**part_of(self, "final_norm"))
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        options = (
            self.hidden_width or 4 * width_of(input_shape),
            self.activation,
            self.dropout.rate,
        )
        self.feed_forward = FeedForward(*options, **part_of(self, "feed_forward"))
        self.first_half = (
            FeedForward(*options, **part_of(self, "macaron")) if self.macaron else None
        )
        build_all(input_shape, self.macaron_norm, self.first_half)
        build_all(input_shape, self.attention_norm, self.attention)
        build_all(input_shape, self.convolution_norm, self.convolution)
        build_all(input_shape, self.feed_forward_norm, self.feed_forward, self.final_norm)

    def call(
        self,
        x: Tensor,
        bias: Tensor | None = None,
        cache: BlockCache | None = None,
        timeline: Timeline | None = None,
    ) -> tuple[Tensor, BlockCache]:
        def before(norm: Any, x: Tensor) -> Tensor:
            return norm(x) if self.pre_norm else x

        def after(norm: Any, x: Tensor) -> Tensor:
            return x if self.pre_norm else norm(x)

        if self.first_half is not None:
            update = self.first_half(before(self.macaron_norm, x))
            x = after(self.macaron_norm, x + 0.5 * self.dropout(update))

        update, (keys, values) = self.attention(
            before(self.attention_norm, x), bias=bias, cache=cache and cache[:2], timeline=timeline
        )
        x = after(self.attention_norm, x + self.dropout(update))

        update, history = self.convolution(
            self.convolution_norm(x), cache=cache and cache[2], timeline=timeline
        )
        x = x + self.dropout(update)

        update = self.dropout(self.feed_forward(before(self.feed_forward_norm, x)))
        x = x + (0.5 * update if self.macaron else update)
        return self.final_norm(x), (keys, values, history)


@serializable
class ConformerEncoder(keras.Layer):
    """A stack of Conformer blocks that runs on whole recordings or chunk by chunk, alike.

    Args:
        depth: Number of blocks.
        block: Options of `ConformerBlock`.
        chunk_mask: Options of `ChunkMask`.
        positions: Options of `ConvolutionalPositions`, to have that layer in front.
        scale_input: Multiply the input by the square root of its width.
        final_norm: Normalise once more after the last block.

    Call arguments:
        x: `(batch, time, width)`.
        lengths: `(batch,)`.
        chunk_size: Frames in a chunk, an int or a tensor; `None` for full context.

    Returns:
        `(x, lengths)`, of the same shapes.

    Example:
        >>> encoder = ConformerEncoder(depth=12, block={"heads": 4, "kernel_size": 15})
        >>> encoded, lengths = encoder(frames, lengths, chunk_size=16)
    """

    def __init__(
        self,
        depth: int = 4,
        block: Mapping[str, Any] | None = None,
        chunk_mask: Mapping[str, Any] | None = None,
        positions: Mapping[str, Any] | None = None,
        scale_input: bool = False,
        final_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.scale_input = scale_input
        self.chunk_mask = ChunkMask(**chunk_mask or {}, **part_of(self, "chunk_mask"))
        self.positions = (
            None
            if positions is None
            else ConvolutionalPositions(**positions, **part_of(self, "positions"))
        )
        self.blocks = [
            ConformerBlock(**block or {}, **part_of(self, f"block_{i}")) for i in range(depth)
        ]
        self.norm = LayerNorm(**part_of(self, "norm")) if final_norm else None

    def build(self, input_shape: Shape) -> None:
        self.width = width_of(input_shape)
        build_all(input_shape, self.positions, *self.blocks, self.norm)

    @property
    def fixed_lookahead(self) -> int:
        """Future frames needed whatever the chunk size."""
        return 0 if self.positions is None else self.positions.lookahead

    def lookahead_for(self, chunk_size: Tensor) -> Tensor:
        """Frames after a chunk's end that its output depends on."""
        return self.chunk_mask.lookahead_for(chunk_size) + self.fixed_lookahead

    def call(
        self, x: Tensor, lengths: Tensor, chunk_size: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        time = ops.shape(x)[1]
        x = self._enter(x, lengths)
        if self.positions is not None:
            x, _ = self.positions(x, chunked=chunk_size is not None and chunk_size < FULL_CONTEXT)
        x, timeline = self.chunk_mask.arrange(x, lengths, chunk_size)
        bias = attention_bias(timeline.visible)
        for block in self.blocks:
            x, _ = block(x, bias=bias, timeline=timeline)
        return self._leave(x[:, :time]), lengths

    def cache_shapes(self) -> list[tuple[int, ...]]:
        """The state of one stream. It starts as zeros."""
        left_context = self.chunk_mask.left_context
        frames = _UNLIMITED_CACHE_FRAMES if left_context is None else left_context
        shapes: list[tuple[int, ...]] = []
        for block in self.blocks:
            attention, convolution = block.attention, block.convolution
            shapes += [(attention.heads, frames, attention.head_width)] * 2
            shapes.append((convolution.kernel_size - 1, convolution.kernel.shape[1]))
        if self.positions is not None:
            shapes.append((self.positions.history, self.width))
        return shapes

    def step(
        self,
        x: Tensor,
        lengths: Tensor,
        offset: Tensor,
        chunk_size: Tensor,
        cache: Sequence[Tensor],
    ) -> tuple[Tensor, list[Tensor]]:
        """Encode the chunk that starts at frame `offset`.

        `x` holds the chunk and its look-ahead, of which `lengths` frames exist. Returns the next
        cache, and an output whose first `chunk_size` frames are the chunk's. Attention's part of
        the cache keeps its length, which may be under that of `cache_shapes` in a young stream.

        Positions stop advancing after 1,024 frames, or the left context if that is longer. Only
        "unshifted" attention can tell, and it never meets one far beyond those it was trained on.
        """
        x, positions_seen = self._enter(x, lengths), []
        rows = ops.shape(x)[1] - self.fixed_lookahead
        if self.positions is not None:
            x, seen = self.positions(x, chunked=True, cache=cache[-1])
            x, positions_seen = x[:, :rows], [seen]
        offset = ops.minimum(
            offset, max(self.chunk_mask.left_context or 0, _UNLIMITED_CACHE_FRAMES)
        )
        timeline = self.chunk_mask.arrange_step(rows, ops.shape(cache[0])[2], lengths, offset)
        bias = attention_bias(timeline.visible)
        blocks_seen: list[Tensor] = []
        for i, block in enumerate(self.blocks):
            x, seen = block(x, bias=bias, cache=tuple(cache[3 * i : 3 * i + 3]), timeline=timeline)
            blocks_seen += seen

        def advance(seen: Tensor, like: Tensor) -> Tensor:
            start = [0] * (len(like.shape) - 2) + [chunk_size, 0]
            return ops.slice(seen, start, ops.shape(like))

        # The blocks' caches are alike, so a traced graph has only the first one's shapes to read.
        alike = [*cache[:3]] * len(self.blocks) + [cache[-1]]
        return self._leave(x), list(map(advance, blocks_seen + positions_seen, alike))

    def _enter(self, x: Tensor, lengths: Tensor) -> Tensor:
        return zero_padding(x * self.width**0.5 if self.scale_input else x, lengths)

    def _leave(self, x: Tensor) -> Tensor:
        return x if self.norm is None else self.norm(x)
