"""One row of a corpus."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kasr.media import AudioSource, read_audio, read_blocks


@dataclass(frozen=True)
class Utterance:
    """A recording, or a part of one, and what is said in it.

    Attributes:
        audio: A path, the bytes of a file, or samples.
        text: The transcript as it was written.
        start: Seconds into `audio`; by default its beginning.
        end: Seconds into `audio`; by default its end.
        channel: The channel to take, from 0; by default all are mixed.
        origin: Where the row was written, for messages: "train.csv:12".
        sample_rate: The rate of `audio`, if it is samples.
    """

    audio: AudioSource
    text: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    origin: str = ""
    sample_rate: int | None = None

    def read(self, target_rate: int = 16000) -> np.ndarray:
        """Float32 mono samples."""
        return read_audio(self.audio, target_rate, **self._part())

    def blocks(self, target_rate: int = 16000) -> Iterator[np.ndarray]:
        """The same, a little at a time."""
        return read_blocks(self.audio, target_rate, **self._part())

    def _part(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("sample_rate", "channel", "start", "end")}
