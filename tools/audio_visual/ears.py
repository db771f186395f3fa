"""Pretraining the sound's front end on single frames, which is much cheaper than on sentences."""

from collections.abc import Iterator, Sequence

import keras
import numpy as np
from keras import ops

from kasr import backend
from kasr.hub.weights import Weights
from kasr.layers.fusion import Ears
from kasr.models import variables
from kasr.training.schedule import warmup_cosine
from tools.audio_visual import labels
from tools.audio_visual.corpus import Sentence

WIDTH = 128
_FRAMES, _FEATURES = 256, 166


class Pupil(keras.Model):
    def __init__(self) -> None:
        super().__init__(name="pupil")
        self.ears = Ears(WIDTH, name="ears")
        sizes = {"word": len(labels.WORDS), "phoneme": len(labels.PHONEMES)}
        self.heads = [keras.layers.Dense(size, name=name) for name, size in sizes.items()]
        self.build(None)

    def build(self, input_shape) -> None:
        if not self.built:
            self.ears.build((None, None, _FEATURES))
            for head in self.heads:
                head.build((None, WIDTH))

    def call(self, around):
        x = self.ears.combine(ops.reshape(self.ears.near(around), (_FRAMES, 1, -1)))[:, 0]
        return {head.name: head(x) for head in self.heads}


def train(sentences: Sequence[Sentence], sound: np.ndarray, steps: int) -> Weights:
    """`sound` is from `features.of_sound`."""
    pupil, loss = Pupil(), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = keras.optimizers.AdamW(warmup_cosine(2e-3, steps, 0.03), weight_decay=0.05)
    pupil.compile(optimizer, {"word": loss, "phoneme": loss})
    batches = _batches(sentences, sound, np.random.default_rng(0))
    pupil.fit(batches, epochs=4, steps_per_epoch=steps // 4, shuffle=False, verbose=2)
    return {k: v for k, v in variables.export(pupil).items() if k.startswith("ears/")}


def listen(sound: np.ndarray, trained: Weights) -> np.ndarray:
    """`sound` after the ears, with its last channel, the flag, as it was."""
    pupil = Pupil()
    variables.assign(pupil, variables.export(pupil) | trained, "the ears")
    run = backend.compile(
        lambda x: ops.concatenate([pupil.ears(x[..., :-1], x[..., -1:] > 0), x[..., -1:]], axis=-1),
        lambda: pupil.weights,
    )
    heard = np.empty((*sound.shape[:-1], WIDTH + 1), np.float16)
    for clip in range(sound.shape[1]):
        heard[:, clip] = ops.convert_to_numpy(run(sound[:, clip].astype(np.float32)))
    return heard


def _batches(
    sentences: Sequence[Sentence], sound: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple]:
    versions, clips, ticks, _ = sound.shape
    states = np.stack([np.resize(sentence.states[1::2], ticks) for sentence in sentences])
    # Most silence is left out, and the letters, which are rare and short, count twice.
    is_letter = np.array([len(word) == 1 for word in labels.WORDS])[labels.STATES[states, 0]]
    chances = np.where(states > 0, 1 + is_letter, 0.15).ravel()
    pool = rng.choice(clips * ticks, 2_000_000, p=chances / chances.sum())
    # Other microphones: smooth tilts of the spectrum.
    knots = rng.normal(0, 0.12, (1000, 5))
    tilts = np.array([np.interp(np.arange(80), np.linspace(0, 79, 5), each) for each in knots])
    tilts = np.tile(np.pad(tilts, [(0, 0), (0, 3)]), 2).astype(np.float32)
    while True:
        clip, tick = np.divmod(rng.choice(pool, _FRAMES), ticks)
        times = tick[:, None] + np.round(rng.uniform(0.85, 1.15, (_FRAMES, 1)) * Ears.offsets)
        times = np.clip(times.astype(int), 0, ticks - 1)
        around = sound[rng.integers(versions, size=(_FRAMES, 1)), clip[:, None], times, :-1]
        word, phoneme = labels.STATES[states[clip, tick]].T
        tilted = around.astype(np.float32) + rng.choice(tilts, _FRAMES)[:, None]
        yield tilted, {"word": word, "phoneme": phoneme}
