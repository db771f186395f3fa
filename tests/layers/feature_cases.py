"""The feature layers' entries for `test_every_layer.py`."""

from tests.layers.helpers import ints, noise

AUDIO = (0.1 * noise(2, 700), ints([700, 0]))

CASES = {
    "FeatureFrontEnd": ({"kind": "mfcc", "sample_rate": 8000}, AUDIO, {}),
    "MFCC": ({"coefficients": 4, "bins": 12, "sample_rate": 8000}, AUDIO, {}),
    "Pitch": ({"sample_rate": 8000, "lowest": 100.0, "highest": 400.0}, AUDIO, {}),
    "Spectrogram": ({"sample_rate": 8000, "noise_floor": 0.01}, AUDIO, {}),
}
ALWAYS_FLOAT32 = {"MFCC", "Pitch", "Spectrogram"}
