"""Transcribing with a network that has no CTC head to find pauses and times for it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from kasr.errors import InputError
from kasr.media import AudioSource, read_audio, source_name
from kasr.recognition import flow
from kasr.recognition.decoding import Decoding
from kasr.recognition.flow import End, Recording
from kasr.recognition.frames import Frames
from kasr.recognition.modes import Hypothesis
from kasr.recognition.passages import between_pauses, cut_at_pauses
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.transcript import Segment, Word
from kasr.recognition.windows import Window, encode_windows

_PASSAGE_SECONDS = 20


class Interpreter(Protocol):
    """A family's way from frames to tokens, and from tokens to times."""

    def search(self, frames: Frames) -> list[Hypothesis]:
        """Best first."""

    def locate(
        self, window: Window, frames: Frames, tokens: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each word's start and end in frames of the window, and its doubt in nats.

        `None` if the tokens do not fit the frames.
        """


class PassageRecognizer(Recognizer):
    """Cuts a recording by its loudness, and hands each utterance to a subclass's `Interpreter`."""

    longest_alignment_seconds: ClassVar[int]

    def _interpreter(self, decoding: Decoding) -> Interpreter:
        raise NotImplementedError

    def align(
        self,
        audio: AudioSource,
        text: str,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
    ) -> list[Word]:
        """The times of the words of a known transcript, for up to `longest_alignment_seconds`."""
        tokens, decoding = self.tokenizer.encode(text), self._decoding({"lm_weight": 0})
        window, frames = self._hear_whole(audio, sample_rate, channel)
        words = _words(decoding, self._interpreter(decoding), window, frames, tokens)
        if words is None:
            raise self._too_much_text(audio, window)
        return list(words)

    def _hear_whole(
        self, audio: AudioSource, sample_rate: int | None, channel: int | None
    ) -> tuple[Window, Frames]:
        limit, rate = self.longest_alignment_seconds, self.sample_rate
        samples = read_audio(audio, rate, sample_rate=sample_rate, channel=channel, end=limit + 1)
        if len(samples) > limit * rate:
            raise InputError(f"{source_name(audio)}: this model aligns at most {limit} s")
        if not self.runtime.geometry.frame_count(len(samples)):
            raise InputError(f"{source_name(audio)}: there is too little sound to align")
        window = Window(0, samples)
        return window, encode_windows(self.runtime, [window])[0]

    def _too_much_text(self, audio: AudioSource, window: Window) -> InputError:
        seconds = len(window.samples) / self.sample_rate
        return InputError(
            f"{source_name(audio)}: the text is too long to be said in {seconds:.2f} s"
        )

    def _segments(
        self,
        recordings: Iterable[Recording],
        chunk_ms: float | None,
        on_samples: Callable[[int], object],
        options: Mapping[str, Any],
    ) -> Iterator[Segment | End | None]:
        decoding, runtime, geometry = self._decoding(options), self.runtime, self.runtime.geometry
        interpreter = self._interpreter(decoding)
        longest, pause = (
            round(seconds / geometry.frame_seconds)
            for seconds in (_PASSAGE_SECONDS, min(decoding.options.pause_ms / 1000, 1e6))
        )

        def utterances(blocks: Recording) -> Iterator[Window]:
            for passage in cut_at_pauses(blocks, geometry.hop, longest):
                parts = between_pauses(passage, geometry.hop, pause)
                yield from (part for part in parts if geometry.frame_count(len(part.samples)))

        def decode(windows: Sequence[Window]) -> list[Segment | None]:
            heard = zip(windows, encode_windows(runtime, windows), strict=True)
            return [_segment(decoding, interpreter, *pair) for pair in heard]

        windows = flow.each_recording(utterances, recordings, on_samples)
        return flow.in_batches(decode, windows, runtime.batch_size, runtime.workers)


def _segment(
    decoding: Decoding, interpreter: Interpreter, window: Window, frames: Frames
) -> Segment | None:
    hypotheses = interpreter.search(frames)
    words = (
        _words(decoding, interpreter, window, frames, hypotheses[0].tokens) if hypotheses else None
    )
    if not words or max(word.confidence for word in words) < decoding.options.least_confidence:
        return None
    alternatives = decoding.alternatives(hypotheses)
    return Segment(alternatives[0].text, words, alternatives)


def _words(
    decoding: Decoding,
    interpreter: Interpreter,
    window: Window,
    frames: Frames,
    tokens: Sequence[int],
) -> tuple[Word, ...] | None:
    if not (words := decoding.tokenizer.words(tokens)):
        return ()
    if (found := interpreter.locate(window, frames, tokens)) is None:
        return None
    spans, doubts = found
    return decoding.timed(words, window.start + spans, doubts)
