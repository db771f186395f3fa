"""Error rates and speed on transcribed recordings."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kasr.errors import InputError
from kasr.recognition.recognizer import Recognizer, audio_bar
from kasr.text import ErrorCounts, error_rates
from kasr.training.utterance import Utterance


@dataclass(frozen=True)
class Evaluation:
    words: ErrorCounts
    characters: ErrorCounts
    audio_seconds: float
    decode_seconds: float
    """Reading the audio counts; loading and compiling the model do not."""
    hypotheses: list[str]
    problems: list[str]
    """A line for each row that could not be read. Its words count as errors."""

    @property
    def wer(self) -> float:
        return self.words.rate

    @property
    def cer(self) -> float:
        return self.characters.rate

    @property
    def rtfx(self) -> float:
        """Seconds of audio decoded in one second."""
        return self.audio_seconds / self.decode_seconds


def evaluate(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    chunk_ms: float | None = None,
    progress: bool | None = False,
    **options: Any,
) -> Evaluation:
    """Both sides go through `Tokenizer.for_scoring`. What cannot be written is an error."""
    if not utterances:
        raise InputError("There are no recordings to evaluate.")
    recordings = (row.blocks(recognizer.sample_rate) for row in utterances)
    began, preparing = time.perf_counter(), recognizer.runtime.preparing_seconds
    with audio_bar(progress) as bar:
        results = list(recognizer.transcribe_each(recordings, chunk_ms, bar, **options))
    preparing = recognizer.runtime.preparing_seconds - preparing
    seconds = time.perf_counter() - began - preparing

    plain, hypotheses = recognizer.tokenizer.for_scoring, [result.text for result, _ in results]
    chosen = options.get("language") or recognizer.decoding.get("language")
    languages = [chosen or result.language for result, _ in results]
    references = map(plain, (row.text for row in utterances), languages)
    rates = error_rates(references, map(plain, hypotheses, languages))
    problems = [
        f"{row.origin}: {error}"
        for row, (_, error) in zip(utterances, results, strict=True)
        if error
    ]
    audio_seconds = sum(transcript.duration for transcript, _ in results)
    return Evaluation(rates.words, rates.characters, audio_seconds, seconds, hypotheses, problems)
