"""What recognition returns. Times are seconds from the start of the recording."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kasr.errors import InputError
from kasr.recognition import subtitles
from kasr.text import join_words

_LACKS = {"audio": "no sound", "video": "no face"}
_SENSES = {"audio": "the sound", "video": "the lips"}


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    end: float
    confidence: float
    """From 0 to 1: how often such a word is right."""


class Alternative(NamedTuple):
    text: str
    score: float
    """The search's score, a log-probability or a weighted sum of several."""


@dataclass(frozen=True)
class Segment:
    """The speech between two pauses."""

    text: str
    words: tuple[Word, ...]
    alternatives: tuple[Alternative, ...] = ()
    """The n-best list, best first."""
    final: bool = True
    """False for the speech that a stream is still in the middle of: its text may yet change."""
    language: str | None = None
    """The code of the language spoken, from a model that knows several."""

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end


@dataclass(frozen=True, repr=False)
class Transcript:
    segments: Sequence[Segment]
    duration: float
    """The seconds of audio that were heard."""
    streams: Mapping[str, float] | None = None
    """From an audio-visual model: the share of that time in which it had "audio" and "video"."""

    @property
    def text(self) -> str:
        return join_words(segment.text for segment in self.segments)

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @property
    def language(self) -> str | None:
        """That of most words."""
        counts = Counter(segment.language for segment in self.segments for _ in segment.words)
        return max(counts, key=counts.__getitem__, default=None)

    @property
    def alternatives(self) -> list[Alternative]:
        """The n-best list of the whole recording, from those of its segments."""
        lists = [segment.alternatives for segment in self.segments]
        best, size = [Alternative("", 0.0)], max(map(len, lists), default=1)
        for choices in lists:
            pairs = ((old.score + new.score, old.text, new.text) for old in best for new in choices)
            best = [
                Alternative(join_words(filter(None, texts)), score)
                for score, *texts in heapq.nlargest(size, pairs)
            ]
        return best

    @property
    def warning(self) -> str | None:
        """What an audio-visual model had to do without, if that was over a tenth of the time."""
        lacks = [
            _LACKS[name] + (f" {1 - share:.0%} of the time" if share else "")
            for name, share in (self.streams or {}).items()
            if share < 0.9
        ]
        used = [_SENSES[name] for name, share in (self.streams or {}).items() if share]
        return f"{' and '.join(lacks)}; used {' and '.join(used) or 'nothing'}" if lacks else None

    def srt(self) -> str:
        return subtitles.srt(segment.words for segment in self.segments)

    def vtt(self) -> str:
        return subtitles.vtt(segment.words for segment in self.segments)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Transcript({self.text!r}, duration={self.duration:.2f})"


class UnreadableAudio(InputError):
    """Some recordings could not be read to their end. All the others were finished.

    Attributes:
        transcripts: One for each recording, of as much as could be read.
        errors: What went wrong, by the recording's position.
    """

    def __init__(self, transcripts: list[Transcript], errors: dict[int, InputError]) -> None:
        super().__init__(transcripts, errors)
        self.transcripts, self.errors = transcripts, errors

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors.values()))
