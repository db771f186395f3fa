"""Recordings in, segments out, for a network with a CTC head.

Audio becomes windows or chunks, those become frames, frames become segments, and segments text.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.decoding import Decoding
from kasr.recognition.flow import End, Recording, each_recording, in_batches
from kasr.recognition.frames import Frames
from kasr.recognition.network import Runtime
from kasr.recognition.seams import cut_windows, seam
from kasr.recognition.transcript import Segment
from kasr.recognition.windows import encode_windows


def segments(
    decoding: Decoding,
    recordings: Iterable[Recording],
    chunk_ms: float | None,
    on_samples: Callable[[int], object],
) -> Iterator[Segment | End | None]:
    frames = speech(decoding, recordings, chunk_ms, on_samples)
    # Windows already keep every core busy, but chunks are encoded one after another.
    workers = 1 if chunk_ms is None else decoding.runtime.workers
    return in_batches(decoding.decode, frames, decoding.runtime.batch_size, workers)


def speech(
    decoding: Decoding,
    recordings: Iterable[Recording],
    chunk_ms: float | None,
    on_samples: Callable[[int], object],
) -> Iterator[Frames | End]:
    """The frames of each segment."""
    runtime = decoding.runtime

    def chunks(blocks: Recording, chunk_ms: float) -> Iterator[Frames]:
        encoder = ChunkEncoder(runtime, chunk_ms)
        for block in blocks:
            yield from encoder.feed(block)
        yield from encoder.flush()

    if chunk_ms is None:
        cut = partial(cut_windows, geometry=decoding.geometry)
        frames = _encode(runtime, each_recording(cut, recordings, on_samples))
    else:
        frames = each_recording(partial(chunks, chunk_ms=chunk_ms), recordings, on_samples)
    return _segment(decoding, frames)


def posteriors(runtime: Runtime, recording: Recording) -> np.ndarray:
    """The CTC log-probabilities of a whole recording, `(time, vocabulary)`."""
    windows = chain(cut_windows(recording, runtime.geometry), [End()])
    parts = [part.log_probs for part in _encode(runtime, windows) if isinstance(part, Frames)]
    return np.concatenate([np.zeros((0, runtime.geometry.vocabulary_size), np.float32), *parts])


def _encode(runtime: Runtime, windows: Iterable[Any]) -> Iterator[Frames | End]:
    """The frames of each `Window`, less those that a neighbour hears better."""
    held: Frames | None = None
    encode = partial(encode_windows, runtime)
    for item in in_batches(encode, windows, runtime.batch_size, runtime.workers):
        if isinstance(item, End):
            yield from filter(None, [held, item])
            held = None
        elif held is None:
            held = item
        else:
            cut = seam(held, item)
            yield held.between(held.start, cut)
            held = item.between(cut, item.end)


def _segment(decoding: Decoding, frames: Iterable[Frames | End]) -> Iterator[Frames | End]:
    segmenter = decoding.segmenter()
    for item in frames:
        if isinstance(item, End):
            yield from segmenter.flush()
            yield item
        else:
            yield from segmenter.feed(item)
