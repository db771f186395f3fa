"""Recognising live audio."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kasr.errors import InputError
from kasr.media import Resampler, as_mono
from kasr.recognition import modes
from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames
from kasr.recognition.modes import Hypothesis
from kasr.recognition.transcript import Segment, Transcript
from kasr.search import host
from kasr.search.ctc import Prefixes


class Stream:
    """One live recording, of any length. Streams share nothing, so each may have its own thread.

    CTC gives a first text after every chunk. At each pause the chosen mode decodes what was said,
    and that segment becomes final. Together, the final segments are what `transcribe` gives for the
    same audio and `chunk_ms`.
    """

    def __init__(
        self, decoding: Decoding, chunk_ms: float, sample_rate: int, channel: int | None
    ) -> None:
        self._decoding, self._channel = decoding, channel
        self._resampler = Resampler(sample_rate, decoding.geometry.sample_rate)
        self._encoder = ChunkEncoder(decoding.runtime, chunk_ms)
        self._segmenter = decoding.segmenter()
        self._first_pass: _FirstPass | None = None
        self._final: list[Segment] = []
        self._segments: tuple[Segment, ...] = ()
        self._received, self._finished = 0, False

    def feed(self, samples: ArrayLike | bytes) -> Transcript:
        """Take the next `(n,)` or `(n, channels)` samples, and return all the text so far."""
        if self._finished:
            raise InputError("This stream is finished. Start another with `stream()`.")
        if isinstance(samples, bytes | bytearray | memoryview):
            raise InputError('Bytes could be any format. Try np.frombuffer(data, "int16").')
        mono = as_mono(samples, self._channel)
        self._received += len(mono)
        if self._hear(self._encoder.feed(self._resampler.feed(mono))):
            self._segments = (*self._final, *filter(None, [self._partial()]))
        return self._transcript()

    def finish(self) -> Transcript:
        """Decode what is left, and return the final text. No padding is needed."""
        if not self._finished:
            self._hear(self._encoder.feed(self._resampler.flush()))
            self._hear(self._encoder.flush())
            self._conclude(self._segmenter.flush())
            self._segments, self._finished = tuple(self._final), True
        return self._transcript()

    def _transcript(self) -> Transcript:
        return Transcript(self._segments, self._received / self._resampler.from_rate)

    def _hear(self, chunks: Iterable[Frames]) -> bool:
        heard = False
        for chunk in chunks:
            self._conclude(self._segmenter.feed(chunk))
            heard = True
        return heard

    def _conclude(self, segments: Iterable[Frames]) -> None:
        for frames in segments:
            self._final += filter(None, self._decoding.decode([frames]))

    def _partial(self) -> Segment | None:
        pending = self._segmenter.pending
        if pending is None or not self._segmenter.in_speech or self._decoding.is_noise(pending):
            return None
        if self._first_pass is None or self._first_pass.start != pending.start:
            self._first_pass = _FirstPass(self._decoding, pending.start)
        return self._decoding.describe(pending, [self._first_pass.extend(pending)], final=False)


class _FirstPass:
    """A prefix beam search over one growing segment, which reads each frame once."""

    def __init__(self, decoding: Decoding, start: int) -> None:
        self._decoding = decoding
        self.start = self._position = start
        beams = 1 if decoding.options.mode == "greedy" else decoding.options.beam_size
        self._prefixes = Prefixes.empty(host, 1, beams, decoding.guides)
        self._texts: list[list[int]] = [[]] * beams

    def extend(self, segment: Frames) -> Hypothesis:
        runtime, new = self._decoding.runtime, segment.between(self._position, segment.end)
        posteriors = modes.pad_posteriors(runtime, [new.essential()], rows=1)
        self._prefixes, gained, origins = runtime.search(
            modes.first_pass, None, *posteriors, self._prefixes, self._decoding.guides
        )
        self._texts = [
            self._texts[origin] + tokens[tokens > 0].tolist()
            for origin, tokens in zip(origins[0], gained[0], strict=True)
        ]
        self._position = segment.end
        score = np.logaddexp(self._prefixes.blank[0, 0], self._prefixes.label[0, 0])
        return Hypothesis(self._texts[0], float(score))
