"""Passing many recordings through a chain of generators, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from kasr.errors import InputError
from kasr.media.ticks import count_streams
from kasr.recognition.transcript import Segment, Transcript

Recording = Iterable[np.ndarray]
"""Consecutive blocks of samples at the model's rate."""

A = TypeVar("A")
B = TypeVar("B")


@dataclass
class End:
    """Passes through every stage after each recording."""

    samples: int = 0
    error: InputError | None = None
    streams: dict[str, int] | None = None
    """Of ticks, how many had each stream."""

    def count(self, block: np.ndarray) -> None:
        self.samples += len(block)
        if block.ndim == 2:
            before = self.streams or {}
            self.streams = {k: before.get(k, 0) + n for k, n in count_streams(block).items()}


def each_recording(
    stage: Callable[[Recording], Iterator[A]],
    recordings: Iterable[Recording],
    on_samples: Callable[[int], object],
) -> Iterator[A | End]:
    """A recording that turns out to be damaged ends there, and the others go on."""

    def read(recording: Recording, end: End) -> Recording:
        try:
            for block in recording:
                end.count(block)
                on_samples(len(block))
                yield block
        except InputError as error:
            end.error = error

    for recording in recordings:
        end = End()
        yield from stage(read(recording, end))
        yield end


def transcripts(
    items: Iterable[Segment | End | None], sample_rate: int
) -> Iterator[tuple[Transcript, InputError | None]]:
    segments: list[Segment] = []
    for item in items:
        if isinstance(item, End):
            shares = {name: count / item.samples for name, count in (item.streams or {}).items()}
            seconds = item.samples / sample_rate
            yield Transcript(tuple(segments), seconds, shares or None), item.error
            segments = []
        elif item is not None:
            segments.append(item)


def in_batches(
    function: Callable[[Sequence[A]], Sequence[B]],
    items: Iterable[A | End],
    size: int,
    workers: int,
    queued: int = 8,
) -> Iterator[B | End]:
    """Map `size` items at a time, on `workers` threads. Each `End` keeps its place."""

    def apply(group: list[Any]) -> list[B | End]:
        work = [item for item in group if not isinstance(item, End)]
        results = iter(function(work) if work else ())
        return [item if isinstance(item, End) else next(results) for item in group]

    def groups() -> Iterator[list[Any]]:
        group: list[Any] = []
        for item in items:
            group.append(item)
            if sum(not isinstance(member, End) for member in group) in (0, size):
                yield group
                group = []
        yield group

    if workers == 1:
        for group in groups():
            yield from apply(group)
        return
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[list[B | End]]] = deque()
    try:
        for group in groups():
            running.append(pool.submit(apply, group))
            # Enough is queued that a long window does not leave the other workers idle.
            while running and (running[0].done() or len(running) > queued * workers):
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
