"""The feature and HMM layers' entries for `test_every_layer.py`."""

from tests.layers.helpers import ints, noise

AUDIO = (0.1 * noise(2, 700), ints([700, 0]))
FRAMES = (noise(2, 9, 8), ints([9, 0]))

CASES = {
    "FeatureFrontEnd": ({"kind": "mfcc", "sample_rate": 8000}, AUDIO, {}),
    "GaussianMixtures": ({"states": 3, "components": 2, "dimensions": 4}, FRAMES[:1], {}),
    "MFCC": ({"coefficients": 4, "bins": 12, "sample_rate": 8000}, AUDIO, {}),
    "Pitch": ({"sample_rate": 8000, "lowest": 100.0, "highest": 400.0}, AUDIO, {}),
    "ScaledLikelihoods": ({"prior_scale": 0.5, "momentum": 0.9}, FRAMES, {}),
    "Spectrogram": ({"sample_rate": 8000, "noise_floor": 0.01}, AUDIO, {}),
    "TimeDelayNetwork": ({"width": 8, "delays": (2,), "dropout": 0.0}, FRAMES, {}),
}
ALWAYS_FLOAT32 = {"GaussianMixtures", "MFCC", "Pitch", "ScaledLikelihoods", "Spectrogram"}
