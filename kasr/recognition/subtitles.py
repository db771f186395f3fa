"""SRT and WebVTT, in cues that can be read: two short lines, for a few seconds."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import east_asian_width

from kasr.text import join_words

if TYPE_CHECKING:
    from kasr.recognition.transcript import Word

_COLUMNS, _LONGEST_SECONDS, _SHORTEST_SECONDS, _PAUSE_SECONDS = 42, 7.0, 1.0, 1.0

Words = Sequence["Word"]


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def cues(segments: Iterable[Words]) -> list[Cue]:
    """No cue spans a pause. A brief one stays on screen longer, if the next allows."""
    parts = [part for words in segments for part in _divide(words)]
    limits = [part[0].start for part in parts[1:]] + [math.inf]
    return [
        Cue(
            part[0].start,
            min(max(part[-1].end, part[0].start + _SHORTEST_SECONDS), limit),
            "\n".join(_lines(part)),
        )
        for part, limit in zip(parts, limits, strict=False)
    ]


def srt(segments: Iterable[Words]) -> str:
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n{_inert(cue.text)}\n\n"
        for number, cue in enumerate(cues(segments), 1)
    )


def vtt(segments: Iterable[Words]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_timing(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues(segments)
    )


def _divide(words: Words) -> Iterator[Words]:
    """Split at the longest silence near the middle, until each part fits."""
    brief = words[-1].end - words[0].start <= _LONGEST_SECONDS
    fluent = all(b.start - a.end <= _PAUSE_SECONDS for a, b in pairwise(words))
    if len(words) == 1 or (brief and fluent and max(map(_width, _lines(words))) <= _COLUMNS):
        yield words
        return
    merits = [
        later.start - earlier.end - abs(i / len(words) - 0.5)
        for i, (earlier, later) in enumerate(pairwise(words), 1)
    ]
    cut = 1 + merits.index(max(merits))
    yield from _divide(words[:cut])
    yield from _divide(words[cut:])


def _lines(words: Words) -> list[str]:
    """One line, or else the two that are most alike in length."""
    texts = [word.word for word in words]
    if len(texts) == 1 or _width(join_words(texts)) <= _COLUMNS:
        return [join_words(texts)]
    splits = ([join_words(texts[:i]), join_words(texts[i:])] for i in range(1, len(texts)))
    return min(splits, key=lambda lines: max(map(_width, lines)))


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _inert(text: str) -> str:
    """SRT has no escapes. An invisible joiner keeps players from reading tags or timings."""
    return re.sub(r"[<{]|-(?=>)", "\\g<0>\u2060", text)


def _timing(cue: Cue, point: str) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        whole, fraction = divmod(milliseconds, 1000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{point}{fraction:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"
