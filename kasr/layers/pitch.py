"""Pitch features, which tonal languages need beside a filterbank."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import length_mask, serializable, window_count
from kasr.layers.filterbank import Powers, framing
from kasr.layers.mfcc import deltas, filter_over_time

_BAND_HZ = 1250  # The harmonics below this carry the pitch.
_STEPS_AN_OCTAVE = 48
_OCTAVE_COST = 0.06  # Twice a period is a period too, so the shorter is favoured.
_SHARPNESS = 100.0
_NEIGHBOURS = np.array([1, 2, 6, 2, 1]) / 12
_VOICED = 0.6
_BRIDGE = np.hanning(43)[1:-1]  # Unvoiced frames borrow the pitch of the voiced ones in this span.


@serializable
class Pitch(keras.Layer):
    """For each frame of `Filterbank`: voicing, the log of the pitch in hertz, and its delta.

    Boersma 1993, "Accurate short-term analysis of the fundamental frequency and the
    harmonics-to-noise ratio of a sampled sound". Voicing is the autocorrelation at the chosen
    period: near 1 in a vowel, and 0 in silence. Neighbouring frames vote on the period in place of
    a Viterbi search, and the pitch carries on through unvoiced frames, as Kaldi's does.

    Called like `Filterbank`. Returns `(batch, time, 3)` and its lengths.

    Args:
        lowest, highest: The range of pitch, in hertz.
        noise_floor: As for `Spectrogram`.
    """

    width = 3

    def __init__(
        self,
        sample_rate: int = 16_000,
        lowest: float = 60.0,
        highest: float = 500.0,
        noise_floor: float = 0.0,
        **kwargs: Any,
    ) -> None:
        kwargs["dtype"] = "float32"
        super().__init__(**kwargs)
        if not 0 < lowest < highest < _BAND_HZ:
            raise ValueError(f"Pitch cannot range from {lowest} to {highest} Hz.")
        self.window, self.hop = framing(sample_rate)
        # Three of the longest periods, around the middle of the filterbank's window.
        self._margin = max(round(3 * sample_rate / lowest) - self.window, 0) // 2
        taper = np.hanning(self.window + 2 * self._margin)
        size = 3 * len(taper) // 2  # So that the longest lag does not wrap around.
        hertz = np.fft.rfftfreq(size, 1 / sample_rate)
        hertz = hertz[hertz < _BAND_HZ]
        transform = np.fft.rfft((np.eye(len(taper)) - 1 / len(taper)) * taper, size)
        self._powers = Powers(transform[:, : len(hertz)], self.hop, noise_floor)

        # The cosine transform of the powers is the autocorrelation, at any lag, whole or not.
        octaves = np.arange(0, np.log2(highest / lowest), 1 / _STEPS_AN_OCTAVE)
        pitches = lowest * 2**octaves
        cosines = np.cos(2 * np.pi * hertz[:, None] / pitches)
        of_taper = np.abs(np.fft.rfft(taper, size)[: len(hertz)]) ** 2 * np.where(hertz, 2, 1)
        band = np.cos(hertz / _BAND_HZ * np.pi / 2)[:, None] * (hertz[:, None] > 0.8 * lowest)
        self._band = band.astype(np.float32)
        self._lags = (band * cosines * of_taper.sum() / (of_taper @ cosines)).astype(np.float32)
        self._costs = (_OCTAVE_COST * (octaves[-1] - octaves)).astype(np.float32)
        self._log_pitches = np.log(pitches, dtype=np.float32)[:, None]
        self.built = True

    def call(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        samples = ops.where(length_mask(lengths, ops.shape(samples)[1]), samples, 0.0)
        powers = self._powers(ops.pad(samples, [[0, 0], [self._margin, self._margin]]))
        lengths = window_count(lengths, self.window, self.hop)
        correlations = ops.matmul(powers, self._lags) / (ops.matmul(powers, self._band) + 1e-12)
        votes = ops.subtract(filter_over_time(correlations, lengths, _NEIGHBOURS), self._costs)
        # A soft choice, so that rounding errors cannot flip an octave.
        choice = ops.softmax(_SHARPNESS * votes)
        voicing = ops.clip(ops.sum(choice * correlations, axis=-1, keepdims=True), 0.0, 1.0)
        heard = ops.matmul(choice, self._log_pitches)

        trust = ops.sigmoid(20 * (voicing - _VOICED))
        sums = filter_over_time(ops.concatenate([trust * heard, trust], -1), lengths, _BRIDGE)
        pitch = trust * heard + (1 - trust) * sums[..., :1] / sums[..., 1:]
        return ops.concatenate([voicing, pitch, deltas(pitch, lengths)], axis=-1), lengths
