"""Recordings in, transcripts out, in order and in bounded memory.

Audio becomes windows, windows become frames, frames become segments, and segments become text. Each
stage is a generator, and an `_End` passes through all of them after each recording.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from kasr.errors import InputError
from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames
from kasr.recognition.network import Runtime
from kasr.recognition.transcript import Segment, Transcript
from kasr.recognition.windows import cut_windows, encode_windows, seam

Recording = Iterable[np.ndarray]
"""Consecutive blocks of samples at the model's rate."""

A = TypeVar("A")
B = TypeVar("B")


@dataclass
class _End:
    samples: int = 0
    error: InputError | None = None


def transcribe_all(
    decoding: Decoding,
    recordings: Iterable[Recording],
    chunk_ms: float | None,
    on_audio: Callable[[float], object] = lambda seconds: None,
) -> Iterator[tuple[Transcript, InputError | None]]:
    """Each recording's transcript, and the error that ended it early, if one did."""
    runtime, rate = decoding.runtime, decoding.geometry.sample_rate

    def read(recording: Recording, end: _End) -> Recording:
        try:
            for block in recording:
                end.samples += len(block)
                on_audio(len(block) / rate)
                yield block
        except InputError as error:
            end.error = error

    def each(stage: Callable[[Recording], Iterator[A]]) -> Iterator[A | _End]:
        for recording in recordings:
            end = _End()
            yield from stage(read(recording, end))
            yield end

    def chunks(blocks: Recording, chunk_ms: float) -> Iterator[Frames]:
        encoder = ChunkEncoder(runtime, chunk_ms)
        for block in blocks:
            yield from encoder.feed(block)
        yield from encoder.flush()

    if chunk_ms is None:
        frames = _encode(runtime, each(partial(cut_windows, geometry=decoding.geometry)))
    else:
        frames = each(partial(chunks, chunk_ms=chunk_ms))

    segments: list[Segment] = []
    for item in _in_batches(decoding.decode, _segment(decoding, frames), runtime.batch_size, 1):
        if isinstance(item, _End):
            yield Transcript(tuple(segments), item.samples / rate), item.error
            segments = []
        elif item is not None:
            segments.append(item)


def posteriors(runtime: Runtime, recording: Recording) -> np.ndarray:
    """The CTC log-probabilities of a whole recording, `(time, vocabulary)`."""
    windows = chain(cut_windows(recording, runtime.geometry), [_End()])
    parts = [part.log_probs for part in _encode(runtime, windows) if isinstance(part, Frames)]
    return np.concatenate([np.zeros((0, runtime.geometry.vocabulary_size), np.float32), *parts])


def _encode(runtime: Runtime, windows: Iterable[Any]) -> Iterator[Frames | _End]:
    """The frames of each `Window`, less those that a neighbour hears better."""
    held: Frames | None = None
    encode = partial(encode_windows, runtime)
    for item in _in_batches(encode, windows, runtime.batch_size, runtime.workers):
        if isinstance(item, _End):
            yield from filter(None, [held, item])
            held = None
        elif held is None:
            held = item
        else:
            cut = seam(held, item)
            yield held.between(held.start, cut)
            held = item.between(cut, item.end)


def _segment(decoding: Decoding, frames: Iterable[Frames | _End]) -> Iterator[Frames | _End]:
    segmenter = decoding.segmenter()
    for item in frames:
        if isinstance(item, _End):
            yield from segmenter.flush()
            yield item
        else:
            yield from segmenter.feed(item)


def _in_batches(
    function: Callable[[Sequence[A]], Sequence[B]],
    items: Iterable[A | _End],
    size: int,
    workers: int,
) -> Iterator[B | _End]:
    """Map `size` items at a time, on `workers` threads. Each `_End` keeps its place."""

    def apply(group: list[Any]) -> list[B | _End]:
        work = [item for item in group if not isinstance(item, _End)]
        results = iter(function(work) if work else ())
        return [item if isinstance(item, _End) else next(results) for item in group]

    def groups() -> Iterator[list[Any]]:
        group: list[Any] = []
        for item in items:
            group.append(item)
            if sum(not isinstance(member, _End) for member in group) in (0, size):
                yield group
                group = []
        yield group

    if workers == 1:
        for group in groups():
            yield from apply(group)
        return
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[list[B | _End]]] = deque()
    try:
        for group in groups():
            running.append(pool.submit(apply, group))
            # Enough is queued that a long window does not leave the other workers idle.
            while running and (running[0].done() or len(running) > 8 * workers):
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
