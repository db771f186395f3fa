"""Sound and picture at one frame rate, and the encoder that joins them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import (
    LayerNorm,
    Linear,
    Shape,
    build_all,
    indices,
    length_mask,
    part_of,
    serializable,
    width_of,
)
from kasr.layers.conformer import ConformerEncoder
from kasr.layers.features import FeatureFrontEnd
from kasr.layers.lips import LipFrontEnd
from kasr.layers.recurrent import BLSTM
from kasr.media import ticks
from kasr.media.mouth import MOUTH_SIDE


class Ears(keras.Layer):
    """A small time-delay network over frames of sound, which can be pretrained as the lips are."""

    offsets = (-8, -6, -4, -2, -1, 0, 1, 2, 4, 6, 8)

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.near = Linear(width // 2, activation="relu", **part_of(self, "near"))
        self.far = Linear(2 * width, activation="relu", **part_of(self, "far"))
        self.last = Linear(width, activation="relu", **part_of(self, "last"))
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in range(2)]

    def build(self, input_shape: Shape) -> None:
        self.near.build(input_shape)
        self.far.build((None, len(self.offsets) * self.near.units))
        build_all((None, None, self.far.units), self.norms[0], self.last)
        self.norms[1].build((None, None, self.last.units))

    def call(self, x: Tensor, present: Tensor) -> Tensor:
        reach, near = self.offsets[-1], self.near(x)
        near = ops.where(present, near, ops.zeros((), near.dtype))
        padded, times = ops.pad(near, [[0, 0], [reach, reach], [0, 0]]), indices(ops.shape(x)[1])
        around = [ops.take(padded, times + reach + offset, axis=1) for offset in self.offsets]
        return self.combine(ops.concatenate(around, axis=-1))

    def combine(self, around: Tensor) -> Tensor:
        return self.norms[1](self.last(self.norms[0](self.far(around))))


@serializable
class TickFrontEnd(keras.Layer):
    """Ticks (see `kasr.media.ticks`) to each stream's features, 50 frames a second.

    A frame of sound is two of 83 features, 80 log-mel and 3 of pitch. A picture's features serve
    for two frames. A stream's last channel is 1; where it is missing, all its channels are 0.

    Args:
        streams: "audio", "video" or both.
        lips: Options of `LipFrontEnd`.
        ears: The width of `Ears` for the sound to pass through. The paper has none.

    Call arguments:
        rows: `(batch, time, tick width)`.
        lengths: `(batch,)`.

    Returns:
        `(batch, time, widths[stream])` for each stream, by name.
    """

    def __init__(
        self,
        streams: Sequence[str] = ticks.STREAMS,
        lips: Mapping[str, Any] | None = None,
        ears: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.layout = ticks.Layout(*(name in streams for name in ticks.STREAMS))
        self.widths = {}
        if self.layout.audio:
            self.features = FeatureFrontEnd("filterbank_pitch", **part_of(self, "features"))
            self.ears = Ears(ears, **part_of(self, "ears")) if ears else None
            self.widths["audio"] = (ears or 2 * self.features.width) + 1
        if self.layout.video:
            self.lips = LipFrontEnd(**lips or {}, **part_of(self, "lips"))
            self.widths["video"] = self.lips.width + 1

    def build(self, input_shape: Shape) -> None:
        if self.layout.audio and self.ears:
            self.ears.build((None, None, 2 * self.features.width))
        if self.layout.video:
            self.lips.build((None, None, MOUTH_SIDE, MOUTH_SIDE))

    def call(self, rows: Tensor, lengths: Tensor, training: bool = False) -> dict[str, Tensor]:
        inside, streams = length_mask(lengths, ops.shape(rows)[1]), {}
        for name in self.widths:
            column = ticks.STREAMS.index(name)
            present = (inside & (rows[:, :, column] > 0))[..., None]
            x = self._hear(rows, present) if name == "audio" else self._see(rows, lengths, training)
            x = ops.concatenate([x, ops.ones_like(x[..., :1])], axis=-1)
            streams[name] = ops.where(present, x, ops.zeros((), x.dtype))
        return streams

    def _hear(self, rows: Tensor, present: Tensor) -> Tensor:
        batch, time = ops.shape(rows)[:2]
        samples = ops.reshape(ops.where(present, rows[:, :, ticks.SOUND], 0.0), (batch, -1))
        # So that the windows are centred on their ticks.
        margin = (self.features.window - self.features.hop) // 2
        samples = ops.pad(samples, [[0, 0], [margin, margin]])
        features, _ = self.features(samples, self._sound_lengths(present) + 2 * margin)
        features = ops.reshape(features, (batch, time, 2 * self.features.width))
        return self.ears(features, present) if self.ears else features

    def _sound_lengths(self, present: Tensor) -> Tensor:
        ends = ops.where(present[..., 0], indices(ops.shape(present)[1]) + 1, 0)
        return ops.max(ends, axis=1) * ticks.TICK_SAMPLES

    def _see(self, rows: Tensor, lengths: Tensor, training: bool) -> Tensor:
        batch, time = ops.shape(rows)[:2]
        # Padding may have left half a picture at the end.
        halves = ops.pad(rows[:, :, ticks.PIXELS], [[0, 0], [0, 1], [0, 0]])[:, : time + time % 2]
        pictures = ops.reshape(halves, (batch, -1, MOUTH_SIDE, MOUTH_SIDE))
        features, _ = self.lips(pictures, (lengths + 1) // 2, training=training)
        return ops.take(features, indices(time) // 2, axis=1)


@serializable
class StreamEncoder(keras.Layer):
    """A projection, then BLSTMs with residual connections, or else Conformer blocks.

    Takes `(batch, time, any width)` and its lengths; returns `(batch, time, 2 * units)` and them.

    Args:
        units: Of an LSTM, in each direction.
        depth: Number of layers.
        type: "blstm" or "conformer".
        dropout: On the input and on each BLSTM's output.
        block: Options of `ConformerBlock`.
    """

    def __init__(
        self,
        units: int = 320,
        depth: int = 2,
        type: Literal["blstm", "conformer"] = "blstm",
        dropout: float = 0.1,
        block: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if type not in ("blstm", "conformer"):
            raise ValueError(f"An encoder's type is 'blstm' or 'conformer', not {type!r}.")
        self.width = 2 * units
        self.projection = Linear(self.width, **part_of(self, "projection"))
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.conformer = None
        if type == "conformer":
            self.conformer = ConformerEncoder(depth, block, **part_of(self, "conformer"))
        count = 0 if self.conformer else depth
        self.blstms = [BLSTM(units, **part_of(self, f"blstm_{i}")) for i in range(count)]
        self.norms = [LayerNorm(**part_of(self, f"norm_{i}")) for i in range(count + 1)]

    @property
    def blocks(self) -> list[keras.Layer]:
        return self.conformer.blocks if self.conformer else self.blstms

    def build(self, input_shape: Shape) -> None:
        self.projection.build((None, width_of(input_shape)))
        build_all((None, None, self.width), self.conformer, *self.blstms, *self.norms)

    def call(self, x: Tensor, lengths: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        x = self.norms[0](self.projection(self.dropout(x, training=training)))
        if self.conformer:
            return self.conformer(x, lengths, training=training)
        for blstm, norm in zip(self.blstms, self.norms[1:], strict=True):
            # An LSTM's output starts out far smaller than the normalised stream that it joins.
            x = norm(x + 3 * self.dropout(blstm(x, lengths)[0], training=training))
        return x, lengths
