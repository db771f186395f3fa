"""The classic features of speech, scaled for a network to learn from."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import length_mask, serializable
from kasr.layers.filterbank import Filterbank, Spectrogram
from kasr.layers.mfcc import MFCC
from kasr.layers.pitch import Pitch

_KINDS = {
    "filterbank": (Filterbank,),
    "spectrogram": (Spectrogram,),
    "mfcc": (MFCC,),
    "filterbank_pitch": (Filterbank, Pitch),
}
# Round figures for the mean and the deviation of each feature in speech that peaks at 1.
_STATISTICS: dict[type, tuple[Any, Any]] = {
    Spectrogram: (15.0, 3.0),
    Filterbank: (17.0, 3.0),
    MFCC: ([90.0] + [0.0] * 38, [15.0] * 13 + [4.0] * 13 + [1.5] * 13),
    Pitch: ([0.5, 5.0, 0.0], [0.35, 0.35, 0.04]),
}
_LOWEST_PEAK = 1e-3  # What is quieter than this is not speech, and stays quiet.
# 70 dB under the peak. Pitch has a higher floor, or it would follow the hum in every pause.
_NOISE_FLOORS = dict.fromkeys(_STATISTICS, 3e-4) | {Pitch: 0.02}


@serializable
class FeatureFrontEnd(keras.Layer):
    """Samples to features every 10 ms, with a mean near 0 and a deviation near 1. No weights.

    Each clip is scaled by its own peak, so the recording level makes no difference. It is called
    like `WaveformFrontEnd`, but needs the whole clip, and so cannot stream.

    Args:
        kind: "filterbank" (80 wide), "spectrogram" (257 at 16 kHz), "mfcc" (39) or
            "filterbank_pitch" (83).
    """

    def __init__(self, kind: str = "filterbank", sample_rate: int = 16_000, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        if kind not in _KINDS:
            raise ValueError(f"The kinds of features are {', '.join(_KINDS)}, not {kind!r}.")
        self.sample_rate = sample_rate
        self.parts = [
            part(sample_rate=sample_rate, noise_floor=_NOISE_FLOORS[part]) for part in _KINDS[kind]
        ]
        self.width = sum(part.width for part in self.parts)
        self.window, self.hop = self.parts[0].window, self.parts[0].hop
        self.built = True

    def call(
        self,
        samples: Tensor,
        lengths: Tensor,
        chunk_size: Tensor | None = None,
        lookahead: Tensor = 0,
    ) -> tuple[Tensor, Tensor]:
        samples = ops.where(length_mask(lengths, ops.shape(samples)[1]), samples, 0.0)
        samples /= ops.maximum(ops.max(ops.abs(samples), axis=1, keepdims=True), _LOWEST_PEAK)
        scaled = []
        for part in self.parts:
            features, counts = part(samples, lengths)
            mean, deviation = (np.array(x, np.float32) for x in _STATISTICS[type(part)])
            scaled.append(ops.divide(ops.subtract(features, mean), deviation))
        return ops.cast(ops.concatenate(scaled, axis=-1), self.compute_dtype), counts
