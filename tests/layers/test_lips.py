import numpy as np
import pytest
from scipy import ndimage

from kasr.layers.basic import without_random_kernels
from kasr.layers.fusion import TickFrontEnd
from kasr.layers.lips import LipFrontEnd, _with_motion
from kasr.media.ticks import Clip
from tests.layers.helpers import assert_close, ints, noise, randomized, run, with_noisy_padding
from tests.layers.lip_cases import LIPS


def test_the_default_is_resnet_18():
    with without_random_kernels():
        layer = LipFrontEnd()
        layer.build((None, None, 96, 96))
    # torchvision's count, less its classifier, with five pictures in place of three colours.
    published = 11_689_512 - 513_000 + 2 * 7 * 7 * 64
    assert sum(np.prod(w.shape) for w in layer.trainable_weights) == published


def test_stacked_pictures_give_any_convolution_over_five_of_them():
    pictures, taps = 7 * noise(1, 6, 4, 4) + 100, noise(5)
    stacked = run(_with_motion, pictures, ints([6]))
    plain = (pictures[0] - pictures[0].mean((1, 2), keepdims=True)) / pictures[0].std(
        (1, 2), keepdims=True
    )
    expected = ndimage.correlate1d(plain, taps, axis=0, mode="nearest")
    assert_close(stacked @ np.r_[taps.sum(), np.delete(taps, 2) / 3], expected, 1e-3)


@pytest.mark.parametrize("ears", [None, 8])
def test_both_streams_come_at_one_rate_and_a_missing_one_is_zero(ears):
    present = np.array([[1, 1], [1, 1], [0, 1], [1, 0]], bool)
    sound = 1e-3 * noise(4, 640)
    sound[1, 320:] = noise(320) / 4
    ticks = Clip(present, sound, noise(4, 96, 96)).ticks()
    padded = with_noisy_padding(np.pad(ticks, [(0, 3), (0, 0)])[None], [8])
    layer = randomized(lambda: TickFrontEnd(lips=LIPS, ears=ears), None)
    alone, beside = run(lambda a, b, n: (layer(a, n), layer(b, n)), ticks[None], padded, ints([8]))

    audio, video = alone["audio"][0], alone["video"][0]
    assert audio.shape == (8, (ears or 2 * 83) + 1)
    assert ears or audio[:4, :80].mean(axis=1).argmax() == 3
    assert_close(video[::2], video[1::2])
    assert [x.any(axis=1).tolist() for x in (audio, video)] == present.repeat(2, 0).T.tolist()
    for name in alone:
        assert_close(beside[name][:, :8], alone[name], 1e-3)
