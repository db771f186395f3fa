"""Encoding a recording of any length in full context, a window at a time.

An encoder only knows utterances of about half a minute. Longer audio is encoded in windows that
overlap, so that every word is heard whole and in context by one of them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kasr.recognition.frames import Frames, bucket, stack
from kasr.recognition.network import Geometry, Runtime

_WHOLE_SECONDS, _WINDOW_SECONDS, _OVERLAP_SECONDS = 30, 20, 2


class Window(NamedTuple):
    start: int
    """In frames."""
    samples: np.ndarray


def cut(
    blocks: Iterable[np.ndarray],
    hop: int,
    longest: Callable[[int], int],
    divide: Callable[[np.ndarray], tuple[int, int]],
) -> Iterator[Window]:
    """Gather blocks into windows. The last holds what is left, which may be nothing.

    Args:
        longest: From a window's first frame, the most samples that need no cut.
        divide: From more samples than that, how many make a window and the frames to move on by.
    """
    start, held, count = 0, [], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while count > longest(start):
            samples = np.concatenate(held)
            length, advance = divide(samples)
            yield Window(start, samples[:length])
            start, held = start + advance, [samples[advance * hop :]]
            count = len(held[0])
    yield Window(start, np.concatenate(held or [np.zeros(0, np.float32)]))


def cut_windows(blocks: Iterable[np.ndarray], geometry: Geometry) -> Iterator[Window]:
    rate = geometry.sample_rate
    advance = round((_WINDOW_SECONDS - _OVERLAP_SECONDS) / geometry.frame_seconds)

    def longest(start: int) -> int:
        # Once a recording is being cut, no long last window may raise the peak of memory.
        return (_WINDOW_SECONDS + _OVERLAP_SECONDS if start else _WHOLE_SECONDS) * rate

    windows = cut(blocks, geometry.hop, longest, lambda _: (_WINDOW_SECONDS * rate, advance))
    return (window for window in windows if geometry.frame_count(len(window.samples)))


def encode_windows(runtime: Runtime, windows: Sequence[Window]) -> list[Frames]:
    rows, width = len(windows), max(len(window.samples) for window in windows)
    if runtime.static_shapes:
        rows, width = runtime.batch_size, bucket(width, 3 * runtime.geometry.sample_rate, 1.6)
    batch = stack([window.samples for window in windows], rows, width)
    encoded, log_probs, lengths = runtime.network.encode(*batch)
    return [
        Frames(window.start, encoded[row, : lengths[row]], log_probs[row, : lengths[row]])
        for row, window in enumerate(windows)
    ]


def seam(earlier: Frames, later: Frames) -> int:
    """The frame at which to pass from one window to the next without losing or doubling a token.

    It is where the two agree for longest, on blanks if possible, in the middle of their overlap.
    """
    margin = (earlier.end - later.start) // 4
    first, last = later.start + margin, earlier.end - margin
    ours, theirs = (np.exp(frames.between(first, last).log_probs) for frames in (earlier, later))
    agreement = np.minimum(ours, theirs)
    quality = agreement.sum(axis=-1) + agreement[:, 0]
    return first + int(np.convolve(quality, np.hanning(margin // 2 + 3), "same").argmax())
