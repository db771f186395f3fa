"""The audio-visual layers' entries for `test_every_layer.py`."""

import numpy as np

from kasr.media.ticks import Layout
from tests.layers.helpers import ints, noise

LIPS = {"channels": 1, "region": [40, 56, 40, 56]}
TICKS = np.abs(0.1 * noise(2, 4, Layout(audio=False).width))

CASES = {
    "LipFrontEnd": (
        {"channels": 1, "region": [0, 8, 2, 10]},
        (noise(2, 3, 12, 12), ints([3, 0])),
        {},
    ),
    "StreamEncoder": ({"units": 4, "depth": 1}, (noise(2, 5, 6), ints([5, 0])), {}),
    "TickFrontEnd": ({"streams": ["video"], "lips": LIPS}, (TICKS, ints([4, 0])), {}),
}
