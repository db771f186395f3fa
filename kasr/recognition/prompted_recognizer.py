"""Transcribing with a network that is prompted as Whisper is."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from kasr.errors import InputError
from kasr.media import AudioSource, read_audio, source_name
from kasr.recognition import flow
from kasr.recognition.flow import End, Recording
from kasr.recognition.passages import cut_at_pauses
from kasr.recognition.prompted_decoding import Passage, PromptedDecoding
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.transcript import Segment, Word
from kasr.recognition.windows import Window


class PromptedRecognizer(Recognizer):
    def align(
        self,
        audio: AudioSource,
        text: str,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
    ) -> list[Word]:
        """The times of the words of a known transcript, for as much audio as is heard at once."""
        decoding, name = self._prompted({}), source_name(audio)
        geometry, tokens = decoding.geometry, self.tokenizer.encode(text)
        heard = geometry.frames * geometry.frame_seconds
        samples = read_audio(
            audio, self.sample_rate, sample_rate=sample_rate, channel=channel, end=heard + 1
        )
        if len(samples) > heard * self.sample_rate or len(tokens) > geometry.longest_text - 5:
            raise InputError(f"{name}: Whisper aligns at most {heard:g} s, and the text of as much")
        if (passage := decoding.hear(Window(0, samples))) is None:
            raise InputError(f"{name}: there is no sound to align the text with")
        (told,) = _with_languages([passage], decoding.options.language)
        return list(decoding.words(told, tokens))

    def _segments(
        self,
        recordings: Iterable[Recording],
        chunk_ms: float | None,
        on_samples: Callable[[int], object],
        options: Mapping[str, Any],
    ) -> Iterator[Segment | End | None]:
        decoding = self._prompted(options)

        def in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            # A short queue, since a passage's memory takes tens of megabytes.
            return flow.in_batches(lambda one: [function(*one)], items, 1, self.runtime.workers, 2)

        cut = partial(cut_at_pauses, hop=decoding.geometry.hop, frames=decoding.geometry.frames)
        passages = in_parallel(decoding.hear, flow.each_recording(cut, recordings, on_samples))
        found = in_parallel(decoding.decode, _with_languages(passages, decoding.options.language))
        return chain.from_iterable([item] if isinstance(item, End) else item for item in found)

    def _prompted(self, options: Mapping[str, Any]) -> PromptedDecoding:
        return PromptedDecoding(self.runtime, self.tokenizer, self._options(options))


def _with_languages(passages: Iterable[Any], chosen: str | None) -> Iterator[Any]:
    """A passage is in the language that it clearly has, or else in the recording's so far."""
    so_far: Counter[str] = Counter()
    for item in filter(None, passages):
        if isinstance(item, Passage):
            length = len(item.window.samples)
            so_far.update({code: odds * length for code, odds in item.languages.items()})
            clear = [code for code, odds in item.languages.items() if odds > 0.8]
            likeliest = [code for code, _ in so_far.most_common(1)]
            yield replace(item, language=chosen or [*clear, *likeliest, "en"][0])
        else:
            so_far.clear()
            yield item
