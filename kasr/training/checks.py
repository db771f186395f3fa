"""Finding every row that cannot be trained on, before the first step."""

import os
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from kasr.errors import InputError
from kasr.media import Reader
from kasr.training.utterance import Utterance

# Verifying decodes this much of a file's end: all of a clip, and enough to find a long file cut.
_VERIFIED_SECONDS = 30
# Times in manifests are rounded. Further past the end than this, they are wrong.
_OVERRUN_SECONDS = 0.5


class TextEncoder(Protocol):
    def normalize(self, text: str) -> str: ...
    def missing(self, text: str) -> set[str]: ...
    def encode(self, text: str) -> list[int]: ...


class SpeechModel(Protocol):
    """What a dataset needs to know of the model that it feeds. It may have a `sample_shape`."""

    @property
    def sample_rate(self) -> int: ...
    @property
    def tokenizer(self) -> TextEncoder: ...
    def frame_count(self, num_samples: int) -> int: ...


@dataclass(frozen=True)
class Example:
    """An utterance that passed, with its length in samples at the model's rate."""

    utterance: Utterance
    length: int
    tokens: np.ndarray


@dataclass(frozen=True)
class Checks:
    """What is asked of a row. `fastest` is the greatest speed-up that augmentation may apply."""

    model: SpeechModel
    max_seconds: float
    fastest: float
    allow_empty_text: bool
    verify: bool

    def run(self, utterances: Sequence[Utterance], workers: int) -> tuple[list[Example], list[str]]:
        """The good rows, and a line for each bad one that gives its origin and all its faults."""
        recordings = {_recording(utterance): utterance for utterance in utterances}
        with ThreadPoolExecutor(workers) as pool:
            measures = pool.map(self._measure, recordings.values())
            seconds = dict(zip(recordings, measures, strict=True))
        examples, problems = [], []
        for utterance in utterances:
            length, audio_fault = self._check_audio(utterance, seconds[_recording(utterance)])
            tokens, text_fault = self._check_text(utterance.text)
            faults = "; ".join(filter(None, [audio_fault, text_fault]))
            if faults := faults or self._check_alignment(tokens, length):
                problems.append(f"{utterance.origin}: {faults}")
            else:
                examples.append(Example(utterance, length, np.array(tokens, np.int32)))
        return examples, problems

    def _measure(self, utterance: Utterance) -> float | InputError:
        """The seconds in the whole recording, or why it cannot be read."""
        try:
            reader = Reader.of(self.model)
            seconds = reader.duration(utterance.audio, sample_rate=utterance.sample_rate)
            if not self.verify:
                return seconds
            start = int(max(seconds - _VERIFIED_SECONDS, 0))
            return start + len(replace(utterance, start=start, end=None).read(reader)) / reader.rate
        except InputError as error:
            return error

    def _check_audio(self, utterance: Utterance, seconds: float | InputError) -> tuple[int, str]:
        if isinstance(seconds, InputError):
            return 0, str(seconds)
        start, end = utterance.start or 0.0, seconds if utterance.end is None else utterance.end
        if not 0 <= start < min(end, seconds) or end > seconds + _OVERRUN_SECONDS:
            return 0, f"{start:g} to {end:g} s is not a part of a recording of {seconds:.2f} s"
        rate = self.model.sample_rate
        length = round(min(end, seconds) * rate) - round(start * rate)
        if length > self.max_seconds * rate:
            return 0, (
                f"{length / rate:.1f} s is longer than max_seconds={self.max_seconds:g}; "
                "split it into rows with start and end"
            )
        return length, ""

    def _check_text(self, text: str) -> tuple[list[int], str]:
        tokenizer = self.model.tokenizer
        if missing := tokenizer.missing(text):
            return [], f"the tokenizer cannot write {', '.join(map(repr, sorted(missing)))}"
        if not tokenizer.normalize(text).strip() and not self.allow_empty_text:
            return [], f"no words in {text!r}; if nobody speaks, pass allow_empty_text=True"
        return tokenizer.encode(text), ""

    def _check_alignment(self, tokens: list[int], length: int) -> str:
        # CTC spends a frame on each token, and one on a blank between two that are equal.
        needed = max(len(tokens) + sum(a == b for a, b in pairwise(tokens)), 1)
        for speed, when in ((1.0, ""), (self.fastest, f" when sped up {self.fastest:g} times")):
            if (frames := self.model.frame_count(int(length / speed))) < needed:
                seconds = length / self.model.sample_rate
                return f"the text needs {needed} frames, but {seconds:.2f} s gives {frames}{when}"
        return ""


def _recording(utterance: Utterance) -> Hashable:
    """Equal for rows that point into the same recording, so that it is opened once."""
    audio = utterance.audio
    identity = os.fspath(audio) if isinstance(audio, str | os.PathLike) else id(audio)
    return identity, utterance.channel, utterance.sample_rate, utterance.cropped
