"""Which frames each frame may see."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import indices, serializable

FULL_CONTEXT = 1 << 20
"""A chunk size that no recording reaches, for when the size has to be a number."""


@dataclass(frozen=True)
class Timeline:
    """Where the rows of an encoder's input lie in time, and what each may attend to.

    The rows are the frames, followed by each chunk's private copy of its look-ahead. The keys are
    the cached frames, if any, followed by the rows.
    """

    positions: Tensor
    """`(rows,)`: the frame that each row holds."""
    key_positions: Tensor
    """`(keys,)`: the frame that each key holds."""
    visible: Tensor
    """`(batch, rows or 1, keys)`."""
    chunk_ends: Tensor | None = None
    """`(rows,)`: where each row's chunk ends. `None` if the rows are consecutive frames."""

    def rows_before(self, delay: int) -> Tensor:
        """For each row, the row that holds the frame `delay` earlier, as its own chunk sees it."""
        earlier = self.positions - delay
        in_copy = earlier >= self.chunk_ends
        return ops.where(in_copy, indices(ops.shape(earlier)[0]) - delay, earlier)


@serializable
class ChunkMask(keras.Layer):
    """Limits attention to a frame's own chunk and the past, so that an encoder can stream.

    Zhang et al. 2020, "Unified Streaming and Non-streaming Two-pass End-to-end Model".
    Look-ahead follows Shi et al. 2021, "Emformer": each chunk gets its own copy of the frames after
    it, which nothing else sees, so the delay does not add up over the layers.

    Args:
        left_context: Frames visible before the chunk's first; `None` for all.
        lookahead: Frames visible after the chunk's last. Never more than the chunk's own size.
        dynamic_sizes: The sizes that `draw` chooses from, in frames.
        full_context_share: How often `draw` chooses no chunks at all.

    Example:
        >>> rows, timeline = ChunkMask().arrange(frames, lengths, chunk_size=16)
        >>> timeline.visible  # (batch, rows, rows)
    """

    def __init__(
        self,
        left_context: int | None = None,
        lookahead: int = 0,
        dynamic_sizes: tuple[int, ...] = tuple(range(1, 26)),
        full_context_share: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min(left_context or 0, lookahead) < 0:
            raise ValueError(
                f"Context cannot be negative, but {left_context=} and {lookahead=}. "
                "Use left_context=None to see all of the past."
            )
        self.left_context = left_context
        self.lookahead = lookahead
        self.dynamic_sizes = tuple(dynamic_sizes)
        self.full_context_share = full_context_share
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def draw(self) -> Tensor:
        """A random chunk size for one training step."""
        coin, pick = ops.unstack(keras.random.uniform((2,), seed=self.seed_generator))
        sizes = ops.convert_to_tensor(self.dynamic_sizes, "int32")
        size = ops.take(sizes, ops.cast(pick * len(self.dynamic_sizes), "int32"))
        return ops.cast(ops.where(coin < self.full_context_share, FULL_CONTEXT, size), "int32")

    def lookahead_for(self, chunk_size: Tensor) -> Tensor:
        least = min if isinstance(chunk_size, int) else ops.minimum
        return least(chunk_size, self.lookahead)

    def call(self, x: Tensor, lengths: Tensor, chunk_size: Tensor | None = None) -> Tensor:
        """The mask alone, `(batch, rows or 1, rows)`."""
        return self.arrange(x, lengths, chunk_size)[1].visible

    def arrange(
        self, x: Tensor, lengths: Tensor, chunk_size: Tensor | None = None
    ) -> tuple[Tensor, Timeline]:
        """The rows and timeline of a whole recording, `(batch, time, width)`."""
        time = ops.shape(x)[1]
        positions = indices(time)
        if chunk_size is None:
            return x, Timeline(positions, positions, positions < lengths[:, None, None])
        if isinstance(chunk_size, int) and chunk_size < 1:
            raise ValueError(
                f"chunk_size must be at least 1, or None for full context, not {chunk_size}."
            )

        chunks, chunk_ends = positions // chunk_size, None
        if self.lookahead:
            each = self.lookahead_for(chunk_size)
            copies = indices(backend.size_or_bound((time - 1) // chunk_size * each, time))
            # The minimum only guards unused rows from overflow.
            chunks = ops.concatenate([chunks, ops.minimum(copies // each, time // chunk_size)])
            chunk_ends = (chunks + 1) * chunk_size
            positions = ops.concatenate([positions, chunk_ends[time:] + copies % each])
            positions = ops.minimum(positions, time)
            x = ops.take(x, ops.minimum(positions, time - 1), axis=1)

        is_frame = indices(ops.shape(positions)[0]) < time
        visible = (chunks == chunks[:, None]) | ((chunks < chunks[:, None]) & is_frame)
        if self.left_context is not None:
            visible = visible & (positions >= chunks[:, None] * chunk_size - self.left_context)
        visible = visible & (positions < lengths[:, None, None])
        return x, Timeline(positions, positions, visible, chunk_ends)

    def arrange_step(
        self, rows: Tensor, cached: Tensor, lengths: Tensor, offset: Tensor
    ) -> Timeline:
        """The timeline of one chunk and its look-ahead, which starts at frame `offset`."""
        keys = indices(cached + rows) - cached
        visible = (keys >= -offset) & (keys < lengths[:, None, None])
        return Timeline(indices(rows) + offset, keys + offset, visible)
