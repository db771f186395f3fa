"""Reading a recording as whichever a model takes: samples of sound, or ticks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kasr.media.audio import duration, read_blocks
from kasr.media.audio_visual import read_ticks, tick_duration
from kasr.media.sources import AudioSource
from kasr.media.ticks import Layout


@dataclass(frozen=True)
class Reader:
    """`rate` samples a second, each of the shape `shape`. Plain sound has the shape `()`."""

    rate: int = 16_000
    shape: Sequence[int] = ()

    @classmethod
    def of(cls, model: Any) -> Self:
        """For a model or its geometry."""
        return cls(model.sample_rate, tuple(getattr(model, "sample_shape", ())))

    @property
    def layout(self) -> Layout | None:
        return Layout.of(*self.shape) if self.shape else None

    def blocks(
        self, source: AudioSource, *, cropped: bool | None = None, **part: Any
    ) -> Iterator[np.ndarray]:
        """See `read_blocks` and `read_ticks`."""
        if self.layout is None:
            return read_blocks(source, self.rate, **part)
        return read_ticks(source, self.layout, cropped=cropped, **part)

    def join(self, blocks: Iterator[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.zeros((0, *self.shape), np.float32), *blocks])

    def duration(self, source: AudioSource, *, sample_rate: int | None = None) -> float:
        if self.layout is None:
            return duration(source, sample_rate=sample_rate)
        return tick_duration(source, self.layout, sample_rate=sample_rate)
