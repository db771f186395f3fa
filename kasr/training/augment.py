"""Random changes to a recording that leave its words alone."""

import os
from dataclasses import dataclass, fields, replace

import numpy as np
import soxr
from scipy import signal

from kasr.errors import InputError
from kasr.media.ticks import SOUND_RATE, Clip
from kasr.training.augment_noise import Babble, NoiseRecordings, NoiseSource, coloured_noise
from kasr.training.augment_video import at_speed, move_camera, without

Range = tuple[float, float]


@dataclass(frozen=True)
class Augmentation:
    """Effects in the order that sound meets them: the talker, the room, noise, the line, the level.

    Each is applied with its own probability, at a strength drawn evenly from its range.

    Attributes:
        speed: Playback rate; pitch changes with it.
        reverb_seconds: The time that the room takes to die away by 60 dB.
        noise: A manifest or folder of noise recordings. Without one, white to brown noise.
        snr_db: The power of the speech over that of the noise.
        gain_db: Change of level, stopping short of clipping.
        babble: A manifest or folder of speech, to mix in as a crowd at `babble_snr_db`.
        camera_probability: Of shifting, zooming, tilting and mirroring a video.
        drop_probability: Of hiding one stream, either as often, from a model that has both.
    """

    speed: Range = (0.9, 1.1)
    speed_probability: float = 0.6
    reverb_seconds: Range = (0.15, 0.7)
    reverb_probability: float = 0.2
    noise: str | os.PathLike[str] | None = None
    snr_db: Range = (5.0, 30.0)
    noise_probability: float = 0.3
    telephone_probability: float = 0.1
    gain_db: Range = (-15.0, 6.0)
    gain_probability: float = 0.5
    babble: str | os.PathLike[str] | None = None
    babble_snr_db: Range = (-10.0, 20.0)
    babble_probability: float = 0.7
    camera_probability: float = 0.9
    drop_probability: float = 0.3

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name.endswith("_probability") and not 0 <= value <= 1:
                raise InputError(f"{name} must lie between 0 and 1, got {value}")
            if field.type == Range and (np.shape(value) != (2,) or not value[0] <= value[1]):
                raise InputError(f"{name} must be a range (low, high), got {value}")
        if min(*self.speed, *self.reverb_seconds) <= 0:
            raise InputError("speed and reverb_seconds must be above 0")
        # Opened now, so that a missing recording is named before training starts.
        self._draw_noise: NoiseSource
        source = coloured_noise if self.noise is None else NoiseRecordings(self.noise)
        object.__setattr__(self, "_draw_noise", source)
        self._draw_babble: NoiseSource | None
        object.__setattr__(self, "_draw_babble", self.babble and Babble(self.babble, seconds=240))

    @property
    def speed_limits(self) -> Range:
        """The slowest and the fastest that a clip can come out, counting unchanged ones."""
        low, high = self.speed if self.speed_probability else (1.0, 1.0)
        return min(low, 1.0), max(high, 1.0)

    def __call__(
        self,
        samples: np.ndarray,
        rate: int,
        rng: np.random.Generator,
        max_length: int | None = None,
    ) -> np.ndarray:
        """A changed copy of mono `samples` or ticks, slowed no further than fits `max_length`."""
        if not len(samples):
            return samples
        speed = None
        if rng.random() < self.speed_probability:
            speed = max(rng.uniform(*self.speed), len(samples) / max_length if max_length else 0)
        if samples.ndim == 2:
            clip = Clip.of(samples)
            return self._video(at_speed(clip, speed) if speed else clip, rng).ticks()
        return self._sound(change_speed(samples, speed) if speed else samples, rate, rng)

    def _video(self, clip: Clip, rng: np.random.Generator) -> Clip:
        if clip.sound is not None:
            sound = self._sound(clip.sound.ravel(), SOUND_RATE, rng)
            clip = replace(clip, sound=sound.reshape(clip.sound.shape))
        if clip.mouths is not None and rng.random() < self.camera_probability:
            clip = replace(clip, mouths=move_camera(clip.mouths, rng))
        if clip.present.any(axis=0).all() and rng.random() < self.drop_probability:
            clip = without(clip, int(rng.integers(2)))
        return clip

    def _sound(self, samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < self.reverb_probability:
            response = room_response(rng.uniform(*self.reverb_seconds), rate, rng)
            samples = reverberate(samples, response)
        if rng.random() < self.noise_probability:
            noise = self._draw_noise(len(samples), rate, rng)
            samples = add_noise(samples, noise, rng.uniform(*self.snr_db))
        if self._draw_babble and rng.random() < self.babble_probability:
            babble = self._draw_babble(len(samples), rate, rng)
            samples = add_noise(samples, babble, rng.uniform(*self.babble_snr_db))
        if rng.random() < self.telephone_probability:
            samples = telephone(samples, rate)
        if rng.random() < self.gain_probability:
            samples = samples * 10 ** (rng.uniform(*self.gain_db) / 20)
        return (samples / np.abs(samples).max(initial=1.0)).astype(np.float32)


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    return soxr.resample(samples, factor, 1.0)


def room_response(seconds: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Polack's model of a room: the direct sound, then noise that falls 60 dB in `seconds`."""
    time = np.arange(1, 2 + int(seconds * rate)) / rate
    tail = rng.standard_normal(len(time)) * 10 ** (-3 * time / seconds)
    direct_to_tail_db = rng.uniform(-3, 12)  # From across the room to an arm's length.
    tail *= 10 ** (-direct_to_tail_db / 20) / np.sqrt(np.sum(tail**2))
    return np.concatenate([[1], tail]).astype(np.float32)


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Keeps the length, the timing and the power."""
    wet = signal.fftconvolve(samples, response)[: len(samples)]
    return wet * (_rms(samples) / _rms(wet))


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return samples + noise * (_rms(samples) / _rms(noise) * 10 ** (-snr_db / 20))


def in_noise(
    samples: np.ndarray, rate: int, source: NoiseSource, snr_db: float, rng: np.random.Generator
) -> np.ndarray:
    """Samples, or ticks, with noise at an SNR over their whole length, scaled so as not to clip."""
    if samples.ndim == 2:
        if (clip := Clip.of(samples)).sound is None:
            return samples
        sound = in_noise(clip.sound.ravel(), SOUND_RATE, source, snr_db, rng)
        return replace(clip, sound=sound.reshape(clip.sound.shape)).ticks()
    if len(samples):
        samples = add_noise(samples, source(len(samples), rate, rng), snr_db)
    return (samples / np.abs(samples).max(initial=1.0)).astype(np.float32)


def telephone(samples: np.ndarray, rate: int) -> np.ndarray:
    """A landline: 300 to 3400 Hz, in 8-bit mu-law at 8 kHz."""
    band = signal.butter(4, (300, 3400), "bandpass", fs=8000, output="sos")
    padded = np.pad(samples, (0, 16))  # So that rounding in two resamplings loses no sample.
    narrow = signal.sosfilt(band, soxr.resample(padded, rate, 8000))
    levels = np.round(127 * np.log1p(255 * np.abs(narrow)) / np.log(256))
    narrow = np.sign(narrow) * (256 ** (levels / 127) - 1) / 255
    return soxr.resample(narrow.astype(np.float32), 8000, rate)[: len(samples)]


def _rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples)) + 1e-20))
