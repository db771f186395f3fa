"""Endless training rows from a few hundred sentences.

A row starts in one clip and may pass, in the middle of a word, into another clip that has the same
word. That makes new sentences and keeps every transition between two words real.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kasr.media.ticks import STREAMS
from kasr.recognition.frames import stack
from kasr.text import Tokenizer
from kasr.training.augment import Augmentation
from tools.audio_visual import labels
from tools.audio_visual.corpus import Sentence

# Rows, ticks and tokens of a batch: one sentence with little silence, or up to two with plenty.
_SHORT, _LONG = (24, 92, 32), (8, 250, 64)
_LONG_SHARE = 0.15
# The lip front end has learned its training clips by heart, and would be trusted too far. So at
# times a word's pictures are those of another that looks like it.
_LOOK_ALIKE = [
    "b p",
    "c d t e z",
    "g j",
    "s x n l h",
    "a e i k",
    "i r",
    "q u",
    "at in",
    "eight nine",
]


class Rows:
    """Batches of cached features, with the word at each tick and the word of each token."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        features: Mapping[str, np.ndarray],
        tokenizer: Tokenizer,
        mislead: float = 0.0,
    ) -> None:
        self.features, self.tokenizer, self.mislead = features, tokenizer, mislead
        self.rng = np.random.default_rng(0)
        self.words = [sentence.text.split() for sentence in sentences]
        self.edges = [np.round(2 * sentence.edges).astype(int) for sentence in sentences]
        self.ends = [2 * len(sentence.sound) for sentence in sentences]
        self.speakers = [sentence.speaker for sentence in sentences]
        self.saying = defaultdict(list)
        for clip, words in enumerate(self.words):
            for word in words:
                self.saying[self.speakers[clip], word].append(clip)

    def __iter__(self) -> Iterator[tuple[dict[str, np.ndarray]]]:
        while True:
            is_long = self.rng.random() < _LONG_SHARE
            count, ticks, tokens = _LONG if is_long else _SHORT
            rows = [self._row(ticks, is_long) for _ in range(count)]
            batch = {}
            for name in rows[0]:
                size = tokens if name.startswith("token") else ticks
                batch[name], lengths = stack([row[name] for row in rows], count, size)
                batch["token_lengths" if name.startswith("token") else "sample_lengths"] = lengths
            yield (batch,)

    def _row(self, width: int, is_long: bool) -> dict[str, np.ndarray]:
        rng, parts, said = self.rng, [], []
        count = rng.choice(3, p=(0.1, 0.3, 0.6)) if is_long else 1
        for _ in range(count or 1):
            words, clips, ticks, places = self._sentence()
            speech = np.flatnonzero(places)
            if count:
                room = max(width // count - len(speech), 0)
                before = rng.integers(room + 1)
                after = rng.integers(room - before + 1) if rng.random() < 0.3 else room - before
                kept = np.arange(speech[0] - before, speech[-1] + 1 + after)
            else:  # Nobody speaks.
                words, kept = [], speech[0] - 4 - np.arange(rng.integers(10, width))
            kept = _within_silence(kept, speech, len(places))
            sources = np.stack([clips, ticks, *self._misled(words, clips, ticks, places)])
            parts.append(np.vstack([sources, np.where(places, places + len(said), 0)])[:, kept])
            said += words
        plan = np.concatenate(parts, axis=1)
        speed = max(rng.uniform(0.88, 1.12), plan.shape[1] / width)
        plan = plan[:, np.arange(0, plan.shape[1] - 0.01, speed).astype(int)[:width]]

        text = " ".join(said)
        row = {
            "tokens": np.array(self.tokenizer.encode(text), np.int32),
            "token_places": 1 + np.cumsum([letter == " " for letter in text], dtype=np.int32),
            "places": plan[4].astype(np.int32),
            "words": np.array([0, *map(labels.WORDS.index, said)], np.int32)[plan[4]],
        }
        for name, versions in self.features.items():
            clips, ticks = plan[2 * STREAMS.index(name) :][:2]
            row[name] = versions[rng.integers(len(versions)), clips, ticks].astype(np.float32)
        if len(self.features) > 1 and rng.random() < Augmentation.drop_probability:
            row[rng.choice(STREAMS)][:] = 0
        return row

    def _sentence(self) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        """Its words; and for each tick the clip, the tick in it, and the word's place, from 1."""
        clip, start, words, pieces = self.rng.integers(len(self.words)), 0, [], []
        for place in range(6):
            words.append(self.words[clip][place])
            if 0 < place < 5 and self.rng.random() < 0.4:
                pieces.append((clip, start, self.edges[clip][place : place + 2].sum() // 2))
                clip = self.rng.choice(self.saying[self.speakers[clip], words[-1]])
                start = self.edges[clip][place : place + 2].sum() // 2
        columns = []
        for own, first, end in [*pieces, (clip, start, self.ends[clip])]:
            ticks = np.arange(first, end)
            places = np.searchsorted(self.edges[own], ticks, "right") % 7
            columns.append([np.full(len(ticks), own), ticks, places])
        return words, *np.concatenate(columns, axis=1)

    def _misled(
        self, words: list[str], clips: np.ndarray, ticks: np.ndarray, places: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        clips, ticks, speaker = clips.copy(), ticks.copy(), self.speakers[clips[0]]
        for place, word in enumerate(words):
            alike = [w for group in map(str.split, _LOOK_ALIKE) if word in group for w in group]
            donors = [clip for other in alike for clip in self.saying[speaker, other]]
            if donors and self.rng.random() < self.mislead:
                span, donor = places == place + 1, self.rng.choice(donors)
                first, end = self.edges[donor][place : place + 2]
                clips[span], ticks[span] = donor, np.linspace(first, end - 1, span.sum()).round()
        return clips, ticks


def _within_silence(ticks: np.ndarray, speech: np.ndarray, length: int) -> np.ndarray:
    """Ticks beyond a clip's ends, sent to and fro in the silence there."""

    def folded(distance: np.ndarray, room: int) -> np.ndarray:
        room = max(room - 6, 1)  # The lips move before the sound starts.
        return room - np.abs(distance % (2 * room) - room)

    early, late = folded(-ticks, speech[0]), folded(ticks - length + 1, length - speech[-1] - 1)
    return np.where(ticks < 0, early, np.where(ticks >= length, length - 1 - late, ticks))
