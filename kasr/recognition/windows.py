"""Encoding a recording of any length in full context, a window at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kasr.recognition.frames import Frames, bucket, stack
from kasr.recognition.network import Runtime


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
