import numpy as np
import pytest

from kasr import layers
from kasr.layers.basic import Dropout, sinusoids, windows
from tests.layers import reference
from tests.layers.helpers import assert_close, ints, noise, randomized, run, to_numpy


def test_linear_applies_its_activation():
    layer, x = randomized(lambda: layers.Linear(5, activation="relu"), (None, 8)), noise(2, 3, 8)
    assert_close(run(layer, x), reference.linear(layer, x).clip(0))


def test_lora_equals_adding_the_factors_product_to_the_kernel():
    layer, x = randomized(lambda: layers.Linear(8), (None, 8)), noise(2, 3, 8)
    plain = reference.linear(layer, x)
    layer.enable_lora(2, lora_alpha=6, a_initializer="zeros")
    a, b = noise(8, 2, seed=1), noise(2, 8, seed=2)
    layer.lora_kernel_a.assign(a)
    layer.lora_kernel_b.assign(b)
    assert_close(run(layer, x), plain + 3 * x @ a @ b)


@pytest.mark.parametrize("width", [8, 5])
def test_sinusoids(width):
    positions = ints([-7, 0, 1, 300])
    assert_close(run(sinusoids, positions, width=width), reference.sinusoid(positions, width))


def test_layer_norm_lifts_a_quiet_input_as_published_models_do():
    layer, x = randomized(layers.LayerNorm, (None, 8)), np.float32(0.01) * noise(3, 8)
    assert_close(run(layer, x), reference.norm(layer, x))


def test_an_unknown_width_is_refused():
    with pytest.raises(ValueError, match="last axis"):
        layers.FeedForward(8).build((None, 3, None))


def test_dropout_clears_its_share_and_follows_its_seed():
    x = np.ones((101, 199), np.float32)
    layer = Dropout(0.3, seed=1)
    first, second, again = (
        to_numpy(own(x, training=True)) for own in (layer, layer, Dropout(0.3, seed=1))
    )
    assert_close(np.unique(first), [0, 1 / 0.7])
    assert np.mean(first == 0) == pytest.approx(0.3, abs=0.015)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.09, abs=0.01)
    assert_close(again, first)


@pytest.mark.parametrize(("size", "stride"), [(3, 2), (10, 5), (6, 4), (2, 2)])
def test_windows_are_numpy_s(size, stride):
    x = noise(2, 23, 3)
    expected = np.lib.stride_tricks.sliding_window_view(x, (size, 3), axis=(1, 2))[:, ::stride]
    assert_close(run(lambda x: windows(x, size, stride), x), expected.reshape(2, -1, 3 * size))
