"""Transcribing, streaming and aligning, over any runtime."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np
from tqdm import tqdm

from kasr.errors import InputError
from kasr.hub.preset import LanguageModel
from kasr.media import AudioSource, Reader, source_name
from kasr.media.sources import reopenable
from kasr.recognition import flow, pipeline
from kasr.recognition.decoding import Decoding
from kasr.recognition.flow import Recording
from kasr.recognition.network import Runtime
from kasr.recognition.options import Options
from kasr.recognition.stream import Stream
from kasr.recognition.transcript import Segment, Transcript, UnreadableAudio, Word
from kasr.search.alignment import best_path
from kasr.text import Tokenizer

_LONGEST_ALIGNMENT_SECONDS = 600


class Recognizer:
    """What `model.transcribe` calls, and what `from_preset(..., runtime="int8")` returns.

    Attributes:
        decoding: The defaults of `kasr.Options`, as a dict.
        lm: The language model that searches use unless they are given another.
        reader: Makes of a recording what the network takes.
    """

    def __init__(
        self,
        runtime: Runtime,
        tokenizer: Tokenizer,
        decoding: Mapping[str, Any] | None = None,
        lm: LanguageModel | None = None,
    ) -> None:
        self.runtime, self.tokenizer, self.decoding = runtime, tokenizer, dict(decoding or {})
        self.sample_rate, self.lm = runtime.geometry.sample_rate, lm
        self.reader = Reader.of(runtime.geometry)

    def transcribe(
        self,
        audio: AudioSource | Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        cropped: bool | None = None,
        chunk_ms: float | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Any:
        """The `Transcript` of a recording of any length; a list of recordings gives a list.

        Args:
            audio: A path, the bytes of a file, a binary file object, or samples.
            sample_rate: The rate of samples. A file knows its own.
            channel: The channel to take, from 0. By default all are mixed.
            cropped: Whether a video shows only a mouth. By default, one of up to 128 pixels does.
            chunk_ms: Hear the audio in chunks, as a stream would. By default, in full context.
            progress: Whether to show a progress bar on standard error.
            options: See `kasr.Options`.

        Raises:
            UnreadableAudio: It names each bad recording, and holds the others' transcripts.
        """
        many = _is_many(audio)
        sources: Any = audio if many else [audio]
        recordings = (
            self.reader.blocks(source, sample_rate=sample_rate, channel=channel, cropped=cropped)
            for source in sources
        )
        with audio_bar(progress) as bar:
            results = list(self.transcribe_each(recordings, chunk_ms, bar, **options))
        transcripts = [transcript for transcript, _ in results]
        if errors := {i: error for i, (_, error) in enumerate(results) if error}:
            raise UnreadableAudio(transcripts, errors)
        return transcripts if many else transcripts[0]

    def transcribe_each(
        self,
        recordings: Iterable[Recording],
        chunk_ms: float | None = None,
        bar: tqdm | None = None,
        **options: Any,
    ) -> Iterator[tuple[Transcript, InputError | None]]:
        """Each transcript as soon as it is ready, with the error that cut it short, if any."""

        def on_samples(count: int) -> None:
            if bar is not None:
                bar.update(count / self.sample_rate)

        if chunk_ms is not None:
            self._check_streams()
        segments = self._segments(recordings, chunk_ms, on_samples, options)
        return flow.transcripts(segments, self.sample_rate)

    def _segments(
        self,
        recordings: Iterable[Recording],
        chunk_ms: float | None,
        on_samples: Callable[[int], object],
        options: Mapping[str, Any],
    ) -> Iterator[Segment | flow.End | None]:
        return pipeline.segments(self._decoding(options), recordings, chunk_ms, on_samples)

    def stream(
        self,
        chunk_ms: float = 640,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        **options: Any,
    ) -> Stream:
        """Start recognising live audio.

        Args:
            chunk_ms: The text is updated this often. Shorter chunks answer sooner and err more.
            sample_rate: The rate of what is fed; by default the model's.
            channel: The channel to take, from 0. By default all are mixed.
            options: See `kasr.Options`.
        """
        self._check_streams()
        rate = self.sample_rate if sample_rate is None else sample_rate
        return Stream(self._decoding(options), chunk_ms, rate, channel)

    def align(
        self,
        audio: AudioSource,
        text: str,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
    ) -> list[Word]:
        """The times of the words of a known transcript, for up to ten minutes of audio."""
        audio = reopenable(audio)  # It is read twice, and may be a pipe.
        tokens, name = self.tokenizer.encode(text), source_name(audio)
        # The lattice has a cell for each frame and token, so it grows with the square of time.
        seconds = self.reader.duration(audio, sample_rate=sample_rate)
        if seconds > _LONGEST_ALIGNMENT_SECONDS:
            raise InputError(f"{name}: {seconds:.0f} s is too long to align; the limit is 600 s")
        blocks = self.reader.blocks(audio, sample_rate=sample_rate, channel=channel)
        log_probs = pipeline.posteriors(self.runtime, blocks)
        if (path := best_path(log_probs, tokens)) is None:
            raise InputError(f"{name}: the text is too long to be said in {seconds:.2f} s")
        return list(self._decoding({"lm_weight": 0}).words(tokens, path, log_probs, first_frame=0))

    def _check_streams(self) -> None:
        if not self.runtime.geometry.streams:
            raise InputError(
                "This model hears an utterance whole, so it cannot stream or take chunk_ms. "
                "For live audio use a preset such as u2_conformer."
            )

    def _decoding(self, options: Mapping[str, Any]) -> Decoding:
        return Decoding(self.runtime, self.tokenizer, self._options(options), self.lm)

    def _options(self, options: Mapping[str, Any]) -> Options:
        given = {name: value for name, value in options.items() if value is not None}
        return Options.of(self.decoding | given)


def audio_bar(show: bool | None, total_seconds: float | None = None) -> tqdm:
    """Counts seconds of audio. With `show=None` it appears on a terminal only."""
    disable = None if show is None else not show
    return tqdm(
        total=total_seconds, unit="s", unit_scale=True, delay=1, leave=False, disable=disable
    )


def _is_many(audio: object) -> bool:
    """A list of numbers is one recording; a list of anything else is several."""
    if isinstance(audio, list | tuple):
        return not (audio and isinstance(audio[0], Number | np.number))
    return isinstance(audio, Iterator) and not hasattr(audio, "read")
