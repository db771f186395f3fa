"""One row of a corpus."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kasr.media import AudioSource, Reader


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
        cropped: Whether a video shows only a mouth; by default, a small one does.
    """

    audio: AudioSource
    text: str
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    origin: str = ""
    sample_rate: int | None = None
    cropped: bool | None = None

    def read(self, reader: Reader | int = 16000) -> np.ndarray:
        """Float32 mono samples at a rate, or whatever a `Reader` makes of the recording."""
        reader = reader if isinstance(reader, Reader) else Reader(reader)
        return reader.join(self.blocks(reader))

    def blocks(self, reader: Reader | int = 16000) -> Iterator[np.ndarray]:
        """The same, a little at a time."""
        reader = reader if isinstance(reader, Reader) else Reader(reader)
        names = "sample_rate", "channel", "start", "end", "cropped"
        return reader.blocks(self.audio, **{name: getattr(self, name) for name in names})
