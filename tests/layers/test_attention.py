import numpy as np
import pytest

from kasr import layers
from tests.layers import reference
from tests.layers.helpers import assert_close, noise, randomized, run


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "relative"])
def layer(request):
    return randomized(lambda: layers.MultiHeadAttention(2, request.param), (None, None, 8))


def test_matches_the_paper_under_a_mask(layer):
    x, visible = noise(2, 6, 8), (noise(2, 6, 6) > 0) | np.eye(6, dtype=bool)
    output = run(lambda x, visible: layer(x, layers.attention_bias(visible))[0], x, visible)
    for i in range(2):
        bias = np.where(visible[i], 0, -np.inf)
        assert_close(output[i], reference.attention(layer, x[i], bias=bias))


def test_a_cache_stands_in_for_earlier_frames(layer):
    x = noise(1, 6, 8)
    output, (keys, _) = run(lambda x: layer(x[:, 4:], cache=layer(x[:, :4])[1]), x)
    assert_close(output[0], reference.attention(layer, x[0])[4:])
    assert keys.shape == (1, 2, 6, 4)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="8 cannot be split into 3 heads"):
        layers.MultiHeadAttention(3).build((None, None, 8))
