"""Sound and picture on one clock, as the rows that an audio-visual model reads.

There are 50 ticks a second. Each is a row of two flags (has sound, has picture), 320 samples, and
half of a mouth picture, top and bottom in turn. So whatever cuts, pads and batches samples does
the same for video. A model that has no use for one stream gets rows without it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kasr.media.mouth import MOUTH_SIDE
from kasr.media.video import PICTURE_RATE

STREAMS = ("audio", "video")
SOUND_RATE = 16_000
TICK_RATE = 2 * PICTURE_RATE
TICK_SAMPLES = SOUND_RATE // TICK_RATE
PICTURE_SAMPLES = 2 * TICK_SAMPLES
_TICK_PIXELS = MOUTH_SIDE**2 // 2

# The columns of a row. The flags come first, in the order of `STREAMS`.
FLAGS, SOUND, PIXELS = slice(2), slice(2, 2 + TICK_SAMPLES), slice(-_TICK_PIXELS, None)


class Layout(NamedTuple):
    """Which streams a row holds. Its width tells."""

    audio: bool = True
    video: bool = True

    @property
    def width(self) -> int:
        return len(STREAMS) + self.audio * TICK_SAMPLES + self.video * _TICK_PIXELS

    @classmethod
    def of(cls, width: int) -> Self:
        layouts = cls(), cls(audio=False), cls(video=False)
        return {layout.width: layout for layout in layouts}[width]


@dataclass(frozen=True)
class Clip:
    """Ticks taken apart: a row of each array for each picture.

    Attributes:
        present: `(n, 2)`, whether there is sound and whether there is a mouth.
        sound: `(n, 640)` samples, or `None`.
        mouths: `(n, 96, 96)` grey levels from 0 to 255, or `None`.
    """

    present: np.ndarray
    sound: np.ndarray | None
    mouths: np.ndarray | None

    def ticks(self) -> np.ndarray:
        columns = [np.repeat(self.present, 2, axis=0)]
        for part, width in ((self.sound, TICK_SAMPLES), (self.mouths, _TICK_PIXELS)):
            if part is not None:
                columns.append(part.reshape(-1, width))
        return np.concatenate(columns, axis=1, dtype=np.float32)

    @classmethod
    def of(cls, ticks: np.ndarray) -> Self:
        layout, ticks = Layout.of(ticks.shape[1]), ticks[: len(ticks) // 2 * 2]
        return cls(
            ticks[::2, FLAGS] > 0,
            ticks[:, SOUND].reshape(-1, PICTURE_SAMPLES) if layout.audio else None,
            ticks[:, PIXELS].reshape(-1, MOUTH_SIDE, MOUTH_SIDE) if layout.video else None,
        )


def count_streams(ticks: np.ndarray) -> dict[str, int]:
    """For each stream that these ticks have room for, how many of them have it."""
    counts = zip(STREAMS, Layout.of(ticks.shape[1]), ticks[:, FLAGS].sum(axis=0), strict=True)
    return {name: int(count) for name, wanted, count in counts if wanted}
