import itertools

import numpy as np
import pytest

from kasr import layers
from tests.layers.helpers import noise, run


@pytest.mark.parametrize("mode", [{}, {"training": False}], ids=str)
def test_nothing_changes_outside_training(mode):
    x = noise(2, 30, 20)
    np.testing.assert_array_equal(run(layers.SpecAugment(0.5, 2, 0.5, 2), x, **mode), x)


def test_training_clears_whole_spans_of_about_the_stated_share():
    x = 5 + noise(64, 200, 60).clip(-4, 4)
    output = run(layers.SpecAugment(0.2, 5, 0.1, 3), x, training=True)
    times, channels = (output == 0).all(axis=2), (output == 0).all(axis=1)
    np.testing.assert_array_equal(output, np.where(times[:, :, None] | channels[:, None], 0, x))
    for cleared, share, size in [(times, 0.2, 5), (channels, 0.1, 3)]:
        assert cleared.mean() == pytest.approx(share, abs=0.05)
        assert (cleared != cleared[0]).any()
        runs = [[(on, len(list(items))) for on, items in itertools.groupby(r)] for r in cleared]
        assert min(length for row in runs for on, length in row[1:-1] if on) == size
