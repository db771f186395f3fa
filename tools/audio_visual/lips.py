"""Pretraining the lip front end, as the paper does on single words.

Under a few temporal convolutions it learns to tell, at each picture, the word, the phoneme and the
spectrum. That converges far sooner than CTC from nothing.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
from keras import ops

from kasr.hub.weights import Weights
from kasr.layers.lips import LipFrontEnd
from kasr.models import variables
from kasr.training.augment_video import move_camera
from kasr.training.schedule import warmup_cosine
from tools.audio_visual import labels
from tools.audio_visual.corpus import Sentence

OPTIONS = {"channels": 16, "region": [28, 76, 16, 80]}
_ROWS, _PICTURES, _STEPS, _WIDTH = 10, 20, 500, 128


class Pupil(keras.Model):
    def __init__(self) -> None:
        super().__init__(name="pupil")
        self.lips = LipFrontEnd(**OPTIONS, name="lips")
        self.dropout = keras.layers.Dropout(0.2)
        self.context = [
            keras.layers.Conv1D(_WIDTH, size, padding="same", activation="relu", name=f"near_{i}")
            for i, size in enumerate((3, 5, 5))
        ]
        sizes = {"word": len(labels.WORDS), "phoneme": len(labels.PHONEMES), "mels": 48}
        self.heads = [keras.layers.Dense(n, name=k, dtype="float32") for k, n in sizes.items()]

    def call(self, mouths, training=False):
        batch, time = ops.shape(mouths)[:2]
        x, _ = self.lips(mouths, ops.full((batch,), time, "int32"), training=training)
        for layer in self.context:
            x = x + layer(self.dropout(x, training=training))
        return {head.name: head(self.dropout(x, training=training)) for head in self.heads}


def train(train: Sequence[Sentence], dev: Sequence[Sentence], epochs: int, work: Path) -> Weights:
    keras.config.set_dtype_policy("mixed_bfloat16")
    pupil = Pupil()
    keras.config.set_dtype_policy("float32")
    pupil(train[0].mouths[None, :4].astype(np.float32))
    classes = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.05)
    pupil.compile(
        keras.optimizers.AdamW(warmup_cosine(3e-3, epochs * _STEPS, 0.04), weight_decay=0.1),
        {"word": classes, "phoneme": classes, "mels": "mae"},
        loss_weights={"word": 1.0, "phoneme": 0.5, "mels": 1.0},
        jit_compile=False,
    )
    report = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: logs.update(dev_word_errors=word_errors(pupil, dev))
    )
    pupil.fit(
        _batches(train, np.random.default_rng(0)),
        epochs=epochs,
        steps_per_epoch=_STEPS,
        shuffle=False,
        callbacks=[report, keras.callbacks.BackupAndRestore(work / "lips")],
        verbose=2,
    )
    return variables.export(pupil)


def word_errors(pupil: Pupil, sentences: Sequence[Sentence]) -> float:
    """The percentage of words taken for another of the same slot, given where each lies."""
    slots = list(zip(*(sentence.text.split() for sentence in sentences), strict=True))
    wrong = []
    for sentence in sentences:
        first = max(int(sentence.edges[0]) - 4, 0)
        mouths = sentence.mouths.take(range(first, first + 50), axis=0, mode="clip")
        scores = pupil.predict_on_batch(mouths[None].astype(np.float32))["word"][0]
        scores = np.repeat(scores, 4, axis=0)
        said = sentence.words[4 * first :][: len(scores)]
        scores = scores[: len(said)]
        for word, slot in zip(sentence.text.split(), slots, strict=True):
            totals = scores[said == labels.WORDS.index(word)].sum(axis=0)
            wrong.append(max(slot, key=lambda w: totals[labels.WORDS.index(w)]) != word)
    return 100 * float(np.mean(wrong))


def _batches(sentences: Sequence[Sentence], rng: np.random.Generator) -> Iterator[tuple]:
    while True:
        rows = [_excerpt(sentences[i], rng) for i in rng.integers(len(sentences), size=_ROWS)]
        mouths, word, phoneme, mels = (
            np.stack(each, dtype=np.float32) for each in zip(*rows, strict=True)
        )
        yield mouths, {"word": word, "phoneme": phoneme, "mels": mels}


def _excerpt(sentence: Sentence, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Under a second at a random speed; often around the letter, which is hardest to see."""
    edges = sentence.edges
    letter = rng.random() < 0.4
    centre = (
        edges[3:5].mean() + rng.normal(0, 2) if letter else rng.uniform(*edges[[0, -1]] + (2, -2))
    )
    times = centre + (np.arange(_PICTURES) - _PICTURES / 2) * rng.uniform(0.85, 1.15)
    shown = np.clip(times.astype(int), 0, len(sentence.mouths) - 1)
    states = labels.STATES[sentence.states.reshape(-1, 4)[shown]]
    return (
        move_camera(sentence.mouths[shown], rng),
        np.eye(len(labels.WORDS))[states[..., 0]].mean(axis=1),
        np.eye(len(labels.PHONEMES))[states[..., 1]].mean(axis=1),
        sentence.mels.reshape(-1, 2, 2, 24)[shown].mean(axis=2).reshape(_PICTURES, -1) / 2,
    )
