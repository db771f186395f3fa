"""Error rates and speed on transcribed recordings."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kasr.errors import InputError
from kasr.media import Reader
from kasr.recognition.recognizer import Recognizer, audio_bar
from kasr.text import ErrorCounts, error_rates
from kasr.training.utterance import Utterance

if TYPE_CHECKING:
    from kasr.training.augment_noise import NoiseSource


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
    warnings: Sequence[str] = ()
    """A line for each video that lacked a face or sound."""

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
    *,
    snr_db: float | None = None,
    noise: "NoiseSource | None" = None,
    **options: Any,
) -> Evaluation:
    """Both sides go through `Tokenizer.for_scoring`. What cannot be written is an error.

    Args:
        snr_db: Add noise, this far under each row's mean power. A row gets the same in every run.
        noise: Where it comes from, such as a `Babble`. By default it is white to brown.
    """
    if not utterances:
        raise InputError("There are no recordings to evaluate.")
    if snr_db is not None and not -100 <= snr_db <= 100:
        raise InputError(f"The SNR must be from -100 to 100 dB, not {snr_db}.")
    recordings = (
        row.blocks(recognizer.reader)
        if snr_db is None
        else noisy(row, recognizer.reader, noise, snr_db, seed)
        for seed, row in enumerate(utterances)
    )
    began, preparing = time.perf_counter(), recognizer.runtime.preparing_seconds
    with audio_bar(progress) as bar:
        results = list(recognizer.transcribe_each(recordings, chunk_ms, bar, **options))
    preparing = recognizer.runtime.preparing_seconds - preparing
    seconds = time.perf_counter() - began - preparing

    plain, hypotheses = recognizer.tokenizer.for_scoring, [result.text for result, _ in results]
    asked = recognizer.decoding | {k: v for k, v in options.items() if v is not None}
    chosen = "en" if asked.get("translate") else asked.get("language")
    languages = [chosen or result.language for result, _ in results]
    references = map(plain, (row.text for row in utterances), languages)
    rates = error_rates(references, map(plain, hypotheses, languages))
    problems, warnings = [], []
    for row, (transcript, error) in zip(utterances, results, strict=True):
        if error:
            problems.append(f"{row.origin}: {error}")
        elif transcript.warning:
            warnings.append(f"{row.origin}: {transcript.warning}")
    audio_seconds = sum(transcript.duration for transcript, _ in results)
    counts = rates.words, rates.characters
    return Evaluation(*counts, audio_seconds, seconds, hypotheses, problems, warnings)


def noisy(
    row: Utterance, reader: Reader, noise: "NoiseSource | None", snr_db: float, seed: int
) -> Iterator[np.ndarray]:
    """The row as one block: its power has to be known before noise can be added."""
    from kasr.training import augment  # SciPy is slow to import.

    source, rng = noise or augment.coloured_noise, np.random.default_rng(seed)
    yield augment.in_noise(row.read(reader), reader.rate, source, snr_db, rng)
