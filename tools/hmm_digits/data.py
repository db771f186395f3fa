"""What the digit HMMs learn from and are judged on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from examples.las_digits import RATE, strings
from kasr.training import Utterance, read_manifest
from kasr.training.augment import add_noise
from kasr.training.augment_noise import coloured_noise

LEXICON = {
    "zero": "Z IH R OW",
    "one": "W AH N",
    "two": "T UW",
    "three": "TH R IY",
    "four": "F AO R",
    "five": "F AY V",
    "six": "S IH K S",
    "seven": "S EH V AH N",
    "eight": "EY T",
    "nine": "N AY N",
}


def digits(manifest: Path) -> tuple[list[Utterance], list[Utterance]]:
    """The clips to train on, and one in nine to choose by."""
    return _split(read_manifest(manifest), 9)


def noises(manifest: Path) -> tuple[list[Utterance], list[Utterance]]:
    """Likewise for recordings without speech, of which one in five is held out."""
    return _split([replace(row, text="") for row in read_manifest(manifest, need_text=False)], 5)


def lessons(clips: Sequence[Utterance], noise: Sequence[Utterance]) -> list[Utterance]:
    """Each clip alone and twice in a string, and excerpts of noise, which are all pause."""
    rng = np.random.default_rng(0)
    sounds = [half[: 2 * RATE] for row in noise for half in np.array_split(row.read(RATE), 2)]
    sounds = [samples[: int(rng.uniform(0.25, 1) * len(samples))] for samples in sounds]
    sounds += [0.01 * coloured_noise(RATE, RATE, rng) for _ in range(len(noise) // 4)]
    quiet = [Utterance(samples, "", sample_rate=RATE) for samples in sounds]
    return [*clips, *strings(clips, 3, passes=2), *quiet]


def in_noise(rows: Sequence[Utterance], snr_db: float) -> list[Utterance]:
    """With white to brown noise throughout, which goes on for a second before and after."""
    rng, noisy = np.random.default_rng(0), []
    for row in rows:
        samples = row.read(RATE)
        padded = np.pad(samples, RATE)
        lowered = snr_db + 10 * np.log10(len(samples) / len(padded))
        mixed = add_noise(padded, coloured_noise(len(padded), RATE, rng), lowered)
        noisy.append(Utterance(mixed / abs(mixed).max(), row.text, sample_rate=RATE))
    return noisy


def _split(rows: Sequence[Utterance], every: int) -> tuple[list[Utterance], list[Utterance]]:
    """Decoded once, here."""
    rows = [Utterance(row.read(RATE), row.text, sample_rate=RATE) for row in rows]
    return [row for i, row in enumerate(rows) if i % every], rows[::every]
