"""Recognising live audio."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from kasr.errors import InputError
from kasr.media import Resampler, as_mono
from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.decoding import Decoding
from kasr.recognition.first_pass import first_pass
from kasr.recognition.frames import Frames
from kasr.recognition.modes import Hypothesis
from kasr.recognition.transcript import Segment, Transcript

_MOST_TOGETHER = 8


class Stream:
    """One live recording, of any length. Streams share nothing, so each may have its own thread.

    There is a first text after every chunk. At each pause the chosen mode decodes what was said,
    and that segment becomes final. Together, the final segments are what `transcribe` gives for the
    same audio and `chunk_ms`.
    """

    def __init__(
        self, decoding: Decoding, chunk_ms: float, sample_rate: int, channel: int | None
    ) -> None:
        self._decoding, self._channel = decoding, channel
        self._encoder = ChunkEncoder(decoding.runtime, chunk_ms)
        self._resampler = Resampler(sample_rate, decoding.geometry.sample_rate)
        self._segmenter = decoding.segmenter()
        self._first_pass: Callable[[Frames], Hypothesis] | None = None
        self._first_frame = 0
        self._final: list[Segment] = []
        self._segments: tuple[Segment, ...] = ()
        self._received, self._finished = 0, False

    def feed(self, samples: ArrayLike | bytes) -> Transcript:
        """Take the next `(n,)` or `(n, channels)` samples, and return all the text so far."""
        return feed_streams({self: samples})[self]

    def finish(self) -> Transcript:
        """Decode what is left, and return the final text. No padding is needed."""
        if not self._finished:
            self._hear(self._encoder.feed(self._resampler.flush()))
            self._hear(self._encoder.flush())
            self._conclude(self._segmenter.flush())
            self._segments, self._finished = tuple(self._final), True
        return self._transcript()

    def _checked(self, samples: ArrayLike | bytes) -> np.ndarray:
        if self._finished:
            raise InputError("This stream is finished. Start another with `stream()`.")
        if isinstance(samples, bytes | bytearray | memoryview):
            raise InputError('Bytes could be any format. Try np.frombuffer(data, "int16").')
        return as_mono(samples, self._channel)

    def _transcript(self) -> Transcript:
        return Transcript(self._segments, self._received / self._resampler.from_rate)

    def _hear(self, chunks: Iterable[Frames]) -> None:
        for chunk in chunks:
            self._conclude(self._segmenter.feed(chunk))

    def _conclude(self, segments: Iterable[Frames]) -> None:
        for frames in segments:
            self._final += filter(None, self._decoding.decode([frames]))

    def _partial(self) -> Segment | None:
        pending = self._segmenter.pending
        if pending is None or not self._segmenter.in_speech or self._decoding.is_noise(pending):
            return None
        if self._first_pass is None or self._first_frame != pending.start:
            self._first_pass, self._first_frame = first_pass(self._decoding), pending.start
        return self._decoding.describe(pending, [self._first_pass(pending)], final=False)


def feed_streams(blocks: Mapping[Stream, ArrayLike | bytes]) -> dict[Stream, Transcript]:
    """`feed` each stream its samples, and encode together the chunks that this completes.

    If any block is refused, no stream has taken its own.
    """
    for stream, mono in [(own, own._checked(block)) for own, block in blocks.items()]:
        stream._received += len(mono)
        stream._encoder.take(stream._resampler.feed(mono))

    def step(streams: list[Stream]) -> None:
        chunks = ChunkEncoder.step([stream._encoder for stream in streams])
        for stream, chunk in zip(streams, chunks, strict=True):
            stream._hear([chunk])
            if not stream._encoder.is_ready:
                stream._segments = (*stream._final, *filter(None, [stream._partial()]))

    while ready := [stream for stream in blocks if stream._encoder.is_ready]:
        workers = min(len(ready), *(stream._decoding.runtime.workers for stream in ready))
        with ThreadPoolExecutor(workers) as pool:
            list((pool.map if workers > 1 else map)(step, _batches(ready, workers)))
    return {stream: stream._transcript() for stream in blocks}


def _batches(streams: list[Stream], workers: int) -> Iterator[list[Stream]]:
    """Enough for all workers. Their sizes are powers of two, since each may cost a compilation."""
    phases: dict[Hashable, list[Stream]] = {}
    for stream in streams:
        phases.setdefault(stream._encoder.phase, []).append(stream)
    for alike in phases.values():
        while alike:
            size = 1 << min(len(alike), len(streams) // workers, _MOST_TOGETHER).bit_length() - 1
            yield alike[:size]
            alike = alike[size:]
