"""GRID in memory, with the time of each word."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kasr import files
from kasr.media.audio_visual import read_ticks
from kasr.media.ticks import Clip, Layout
from kasr.training.manifest import read_manifest
from tools.audio_visual import labels


@dataclass(frozen=True)
class Sentence:
    """A clip. `mels` and `states` have four rows for each picture."""

    text: str
    speaker: str
    sound: np.ndarray
    mouths: np.ndarray
    mels: np.ndarray
    states: np.ndarray

    @property
    def words(self) -> np.ndarray:
        """For every 10 ms, an index into `labels.WORDS`."""
        return labels.STATES[self.states, 0]

    @property
    def edges(self) -> np.ndarray:
        """Where each word starts, and where the last ends, in pictures."""
        return (np.flatnonzero(np.diff(self.words)) + 1) / 4


def load(grid: Path, work: Path) -> tuple[list[Sentence], list[Sentence]]:
    """The training and the development sentences."""
    train, dev = (read_manifest(grid / f"{split}.jsonl") for split in ("train", "dev"))
    rows, names = train + dev, ("sound", "mouths", "mels", "states")
    if not (path := work / "sentences.npz").exists():
        sound, mouths = [], []
        for row in rows:
            clip = Clip.of(np.concatenate(list(read_ticks(row.audio, Layout()))))
            sound.append(clip.sound)
            mouths.append(clip.mouths.astype(np.uint8))
        mels = [labels.log_mels(each) for each in sound]
        states = labels.align(mels, [row.text for row in rows])
        parts = zip(names, (sound, mouths, mels, states), strict=True)
        with files.replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, lengths=[*map(len, sound)], **{k: np.concatenate(v) for k, v in parts})
    saved = np.load(path)
    cuts = np.cumsum(saved["lengths"])[:-1]
    columns = [np.split(saved[name], cuts * n) for name, n in zip(names, (1, 1, 4, 4), strict=True)]
    sentences = [
        Sentence(row.text, row.audio.parent.name, *arrays)
        for row, *arrays in zip(rows, *columns, strict=True)
    ]
    return sentences[: len(train)], sentences[len(train) :]
