"""Trains the attention decoder on the teacher's frames, and on text spliced from them.

Two hours of speech cannot teach a decoder to spell. So each clip is cut at its characters, and the
pieces, with the encoder's real doubts and mistakes, are put together again as other sentences.
"""

import lzma
from collections.abc import Mapping, Sequence
from pathlib import Path

import keras
import numpy as np
from keras import ops

from kasr import losses
from kasr.backend import Tensor
from kasr.models import U2
from kasr.recognition.frames import Frames
from kasr.search.alignment import best_path, token_runs
from kasr.training import Checkpoint
from kasr.training.ordered_dataset import Batch, OrderedDataset
from tools.u2_conformer.streaming import pad_stack

_BATCH_TOKENS, _REAL_SHARE, _MISTAKE_WEIGHT = 1200, 0.12, 2.0


class Splices(OrderedDataset):
    """Batches of real clips or of spliced sentences. An example is a list of rows of one table."""

    def __init__(self, model: U2, paths: Sequence[Path], sentences: Path, steps: int) -> None:
        super().__init__(workers=1)
        self.steps, self.width = steps, model.frontend.width
        blank = np.r_[np.zeros(self.width + 1), np.full(model.tokenizer.size - 1, -30.0)]
        tables, size = [blank[None].astype(np.float16)], 1
        self.clips: list[tuple[np.ndarray, np.ndarray]] = []
        pieces: dict[int, list[tuple[range, float]]] = {}
        for path in paths:
            clip = dict(np.load(path))
            tokens, log_probs = clip["tokens"], clip["log_probs"]
            if (aligned := best_path(log_probs, tokens)) is None:
                continue
            starts = token_runs(aligned)[0]
            kept = Frames(0, clip["encoded"], log_probs).is_essential()
            kept[starts] = True
            wrong = np.add.reduceat(aligned != log_probs.argmax(axis=-1), starts)
            edges = size + np.r_[0, np.cumsum(kept)][np.r_[starts, len(kept)]]
            for token, first, end, mistaken in zip(tokens, edges, edges[1:], wrong, strict=False):
                piece = (range(first, end), _MISTAKE_WEIGHT if mistaken else 1.0)
                pieces.setdefault(int(token), []).append(piece)
            tables.append(np.c_[clip["encoded"], log_probs][kept].astype(np.float16))
            self.clips.append((tokens, np.arange(size, size := size + kept.sum())))
        self.table = np.concatenate(tables)
        self.pieces = {token: [rows for rows, _ in own] for token, own in pieces.items()}
        self.odds = {token: np.cumsum([w for _, w in own]) for token, own in pieces.items()}
        self.clips.sort(key=lambda clip: len(clip[0]))

        with lzma.open(sentences, "rt", encoding="utf-8") as file:
            texts = [line.partition("\t")[2] for line in file]
        self.tokenizer = model.tokenizer
        self.texts = sorted((text for text in texts if 12 <= len(text) <= 300), key=len)
        self.text_odds = np.cumsum([len(text) for text in self.texts])

    def __len__(self) -> int:
        return self.steps

    def batch(self, epoch: int, index: int) -> Batch:
        rng = np.random.default_rng([epoch, index])
        examples = self._real(rng) if rng.random() < _REAL_SHARE else self._spliced(rng)
        tokens, rows = zip(*examples, strict=True)
        frames = self.table[pad_stack(rows)].astype(np.float32)
        batch = {"encoded": frames[..., : self.width], "log_probs": frames[..., self.width :]}
        for name, counted in (("lengths", rows), ("token_lengths", tokens)):
            batch[name] = np.array(list(map(len, counted)), np.int32)
        return (batch | {"tokens": pad_stack(tokens)},)

    def _real(self, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        last = _draw(np.cumsum([len(tokens) for tokens, _ in self.clips]), rng)
        count = _BATCH_TOKENS // len(self.clips[last][0])
        return [self.clips[i] for i in rng.integers(max(last - 200, 0), last + 1, count)]

    def _spliced(self, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        last = _draw(self.text_odds, rng)
        examples: list[tuple[np.ndarray, np.ndarray]] = []
        while len(examples) < _BATCH_TOKENS // len(self.texts[last]):
            text = self.texts[rng.integers(max(last - 2000, 0), max(last, 2000))]
            if self.tokenizer.missing(text) or not (tokens := self.tokenizer.encode(text)):
                continue
            rows: list[int] = []
            for before, token in zip([0, *tokens], tokens, strict=False):
                rows += [0] * (before == token)  # Row 0 is a blank.
                rows += self.pieces[token][_draw(self.odds[token], rng)]
            examples.append((np.array(tokens), np.array(rows)))
        return examples


def _draw(cumulative: np.ndarray, rng: np.random.Generator) -> int:
    return int(cumulative.searchsorted(rng.random() * cumulative[-1]))


class Speller(keras.Model):
    """A model's decoder, and the bridge to it from the encoder."""

    def __init__(self, model: U2) -> None:
        super().__init__()
        self.bridge, self.decoder = model.bridge, model.decoder
        self.built = True

    def call(self, batch: Mapping[str, Tensor]) -> Tensor:
        memory = self.bridge(batch["encoded"], batch["log_probs"], batch["lengths"])
        return self.decoder(batch["tokens"][:, None], *memory)[:, 0]

    def compute_loss(self, x, y=None, y_pred=None, sample_weight=None, training=True):
        total = ops.sum(losses.attention_loss(y_pred, x["tokens"], x["token_lengths"]))
        return total / ops.cast(ops.sum(x["token_lengths"] + 1), "float32")


def train(model: U2, paths: Sequence[Path], sentences: Path, epochs: int, folder: Path) -> None:
    splices, speller = Splices(model, paths, sentences, steps=500), Speller(model)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, epochs * len(splices) - 200, alpha=0.01, warmup_target=2e-3, warmup_steps=200
    )
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.03, beta_2=0.98, global_clipnorm=1.0)
    speller.compile(optimizer, jit_compile=False)
    speller.fit(splices, epochs=epochs, callbacks=[Checkpoint(folder, splices)])
