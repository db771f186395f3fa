"""Encoding a recording of any length in full context, a window at a time.

An encoder only knows utterances of about half a minute. Longer audio is encoded in windows that
overlap, so that every word is heard whole and in context by one of them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kasr.recognition.frames import Frames, bucket, stack
from kasr.recognition.network import Geometry, Runtime

_WHOLE_SECONDS, _WINDOW_SECONDS, _OVERLAP_SECONDS = 30, 20, 2


class Window(NamedTuple):
    start: int
    """In frames."""
    samples: np.ndarray


def cut_windows(blocks: Iterable[np.ndarray], geometry: Geometry) -> Iterator[Window]:
    advance = round((_WINDOW_SECONDS - _OVERLAP_SECONDS) / geometry.frame_seconds)
    rate, start, held, count = geometry.sample_rate, 0, [np.zeros(0, np.float32)], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        # Once a recording is being cut, no long last window may raise the peak of memory.
        while count > (_WINDOW_SECONDS + _OVERLAP_SECONDS if start else _WHOLE_SECONDS) * rate:
            samples = np.concatenate(held)
            yield Window(start, samples[: _WINDOW_SECONDS * rate])
            start, held = start + advance, [samples[advance * geometry.hop :]]
            count = len(held[0])
    if geometry.frame_count(count):
        yield Window(start, np.concatenate(held))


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
