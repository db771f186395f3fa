"""The front ends' output for several versions of each clip, so the rest trains without them."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from keras import ops

from kasr import backend
from kasr.hub.weights import Weights
from kasr.layers.fusion import TickFrontEnd
from kasr.media.ticks import SOUND_RATE, Clip
from kasr.recognition.frames import stack
from kasr.training.augment import Augmentation, in_noise
from kasr.training.augment_noise import Babble
from kasr.training.augment_video import move_camera
from tools.audio_visual import lips
from tools.audio_visual.corpus import Sentence

SNRS = (None, None, None, None, 15, 10, 5, 2, 0, -2, -4, -5, -6, -7, -9, -12)
VIEWS = 6
TICKS = 150
_BATCH = 4


def of_sound(sentences: Sequence[Sentence], speech: Path) -> np.ndarray:
    """`(versions, clips, ticks, width)`: augmented, and in babble at each of `SNRS`."""
    rng, babble = np.random.default_rng(0), Babble(speech, seconds=300)
    augment = Augmentation(speed_probability=0, snr_db=(10, 45), telephone_probability=0.05)

    def version(sentence: Sentence, snr_db: float | None) -> Clip:
        sound = augment(sentence.sound.ravel(), SOUND_RATE, rng)
        if snr_db is not None:
            sound = in_noise(sound, SOUND_RATE, babble, snr_db + rng.uniform(-1, 1), rng)
        return Clip(_present(sentence), sound.reshape(sentence.sound.shape), None)

    run = _runner(TickFrontEnd(["audio"]))
    return np.stack([run([version(each, snr) for each in sentences]) for snr in SNRS])


def of_lips(sentences: Sequence[Sentence], pupil: Weights) -> np.ndarray:
    """The same, through `VIEWS` random cameras."""
    rng, front = np.random.default_rng(0), TickFrontEnd(["video"], lips.OPTIONS, name="frontend")
    front.build(None)
    for variable in front.weights:
        variable.assign(pupil[variable.path.removeprefix("frontend/")])
    run = _runner(front)
    views = (
        (Clip(_present(each), None, move_camera(each.mouths, rng)) for each in sentences)
        for _ in range(VIEWS)
    )
    return np.stack([run(view) for view in views])


def _present(sentence: Sentence) -> np.ndarray:
    return np.ones((len(sentence.sound), 2), bool)


def _runner(front: TickFrontEnd):
    signature = backend.Spec((None, TICKS, front.layout.width)), backend.Spec((None,), "int32")
    compiled = backend.compile(lambda *x: [*front(*x).values()], lambda: front.weights, signature)

    def run(clips) -> np.ndarray:
        clips, outputs = iter(clips), []
        while batch := [clip.ticks() for clip in islice(clips, _BATCH)]:
            (features,) = compiled(*stack(batch, len(batch), TICKS))
            outputs.append(ops.convert_to_numpy(features).astype(np.float16))
        return np.concatenate(outputs)

    return run
