"""Noise to mix into speech, recorded or synthetic."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np
from scipy import fft

from kasr.errors import InputError
from kasr.media import duration
from kasr.training.manifest import Utterance, read_manifest

# From a length in samples, a sample rate and a generator, noise of that length at any level.
NoiseSource = Callable[[int, int, np.random.Generator], np.ndarray]

_TURN_SECONDS = 5


def coloured_noise(length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Noise whose power falls with frequency by a random slope, from white to brown."""
    size = fft.next_fast_len(length, real=True)
    # Flat below 50 Hz, or inaudible rumble would take up most of the power.
    hertz = np.maximum(fft.rfftfreq(size, 1 / rate), 50).astype(np.float32)
    white = fft.rfft(rng.standard_normal(size, np.float32))
    return fft.irfft(white * hertz ** -rng.uniform(0, 1), size)[:length]


class NoiseRecordings:
    """Random excerpts of a manifest's or a folder's recordings. Short ones are looped."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        seconds = cache(duration)
        self._spans: list[tuple[Utterance, float, float]] = []
        for row in read_manifest(path, need_text=False):
            try:
                total = seconds(cast(Path, row.audio))
            except InputError as error:
                raise InputError(f"{row.origin}: {error}") from None
            start, end = row.start or 0.0, min(row.end or total, total)
            if start >= end:
                raise InputError(f"{row.origin}: the recording ends before start={start}")
            self._spans.append((row, start, end))

    def __call__(self, length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
        row, start, end = self._spans[rng.integers(len(self._spans))]
        start += rng.uniform(0, max(end - start - length / rate, 0))
        excerpt = replace(row, start=start, end=min(end, start + length / rate)).read(rate)
        return np.resize(excerpt, length)


class Babble:
    """Several people talking at once, equally loud, from a manifest or a folder of speech.

    `seconds` of it are mixed once, always alike, and each call takes a random excerpt.
    """

    def __init__(self, path: str | os.PathLike[str], talkers: int = 8, seconds: int = 60) -> None:
        self._speech, self._talkers, self._seconds = NoiseRecordings(path), talkers, seconds
        self._track = cache(self._mix)

    def __call__(self, length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
        track = self._track(rate)
        return track.take(rng.integers(len(track)) + np.arange(length), mode="wrap")

    def _mix(self, rate: int) -> np.ndarray:
        rng, track = np.random.default_rng(0), np.zeros(self._seconds * rate, np.float32)
        for _ in range(self._talkers):
            turns = [
                self._speech(_TURN_SECONDS * rate, rate, rng)
                for _ in track[:: _TURN_SECONDS * rate]
            ]
            voice = np.concatenate([turn / (turn.std() + 1e-9) for turn in turns])[: len(track)]
            track += np.roll(voice, rng.integers(len(track)))
        return track
