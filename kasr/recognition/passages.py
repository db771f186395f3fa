"""Cutting a recording into passages by its loudness, for a network that has no CTC head."""

from collections.abc import Iterable, Iterator

import numpy as np

from kasr.recognition.windows import Window, cut

_BREATH_FRAMES = 25
_INAUDIBLE_DB = -85.0
_SPEECH_RANGE_DB = 35.0


def cut_at_pauses(blocks: Iterable[np.ndarray], hop: int, frames: int) -> Iterator[Window]:
    """Each has that many frames, less up to a third so that it ends in a pause."""
    size = frames * hop

    def at_a_pause(samples: np.ndarray) -> tuple[int, int]:
        frame = quietest_frame(samples[:size], hop, 2 / 3, 1)
        return frame * hop, frame

    return cut(blocks, hop, lambda _: size, at_a_pause)


def between_pauses(passage: Window, hop: int, pause: int) -> Iterator[Window]:
    """The stretches of sound between pauses of that many frames, with half a pause around."""
    for first, end in _sounds(sounding(passage.samples, hop), pause):
        first = max(first - pause // 2, 0)
        yield Window(passage.start + first, passage.samples[first * hop : (end + pause // 2) * hop])


def longest_sound(loud: np.ndarray, start: int, end: int, pause: int = 10) -> np.ndarray:
    """The frames from `start` to `end`, less what a pause parts from most of their sound."""
    spans = [start + np.array(span) for span in _sounds(loud[start:end], pause)]
    return max(spans, key=lambda span: loud[slice(*span)].sum(), default=np.array([start, end]))


def _sounds(loud: np.ndarray, pause: int) -> list[tuple[int, int]]:
    frames = np.flatnonzero(loud)
    runs = np.split(frames, 1 + np.flatnonzero(np.diff(frames) > pause))
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def quietest_frame(samples: np.ndarray, hop: int, earliest: float, latest: float) -> int:
    """Between those shares of the length. Quiet has to last longer than a stop consonant's does."""
    levels = np.pad(decibels(samples, hop), _BREATH_FRAMES // 2, mode="maximum")
    smooth = np.convolve(levels, np.hanning(_BREATH_FRAMES), "valid")
    first, end = int(earliest * len(smooth)), int(latest * len(smooth))
    return first + int(smooth[first:end].argmin())


def sounding(samples: np.ndarray, hop: int) -> np.ndarray:
    """For each frame, whether it stands out from the background, and so may be speech."""
    if not len(levels := decibels(samples, hop)):
        return np.zeros(0, bool)
    background, peak = np.percentile(levels, 5), levels.max()
    least = max(peak - _SPEECH_RANGE_DB, background + min(6.0, (peak - background) / 2))
    return levels > max(least, _INAUDIBLE_DB)


def decibels(samples: np.ndarray, hop: int) -> np.ndarray:
    frames = samples[: len(samples) // hop * hop].reshape(-1, hop)
    return 10 * np.log10(frames.var(axis=1) + 1e-12)
