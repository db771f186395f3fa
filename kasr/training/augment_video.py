"""Random changes to a video of a mouth that leave its words alone."""

from dataclasses import replace

import numpy as np
import soxr

from kasr.media.mouth import MOUTH_SIDE, opencv
from kasr.media.ticks import Clip


def at_speed(clip: Clip, factor: float) -> Clip:
    """Played faster or slower, with the nearest pictures, so that the streams stay together."""
    count = max(int(len(clip.present) / factor), 1)
    rows = np.minimum((np.arange(count) + 0.5) * factor, len(clip.present) - 1).astype(int)
    sound = clip.sound
    if sound is not None:
        samples = soxr.resample(np.pad(sound.ravel(), (0, sound.shape[1])), factor, 1.0)
        sound = np.resize(samples, (count, sound.shape[1]))
    return Clip(clip.present[rows], sound, None if clip.mouths is None else clip.mouths[rows])


def without(clip: Clip, stream: int) -> Clip:
    """Only its flag is cleared: blank pictures would upset the lip reader's batch statistics."""
    return replace(clip, present=clip.present & (np.arange(2) != stream))


def move_camera(mouths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One shift, zoom, tilt, mirroring and change of tone for all of `(n, 96, 96)` pictures."""
    cv2, centre = opencv(), (MOUTH_SIDE - 1) / 2
    matrix = cv2.getRotationMatrix2D((centre, centre), rng.normal(0, 3), rng.uniform(0.9, 1.1))
    matrix[:, 2] += rng.uniform(-5, 5, 2)
    if rng.random() < 0.5:
        matrix[0] = (0, 0, 2 * centre) - matrix[0]
    tones = (255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.4, 0.4))).astype(np.float32)
    toned = (cv2.LUT(mouth, tones) for mouth in mouths.astype(np.uint8))
    size, edge = (MOUTH_SIDE, MOUTH_SIDE), cv2.BORDER_REPLICATE
    return np.stack([cv2.warpAffine(mouth, matrix, size, borderMode=edge) for mouth in toned])
