import pytest

from kasr import layers
from tests.layers import reference
from tests.layers.helpers import assert_close, noise, randomized, run

torch = pytest.importorskip("torch")


def test_causal_convolution_continues_from_its_cache():
    layer, x = randomized(lambda: layers.CausalConvolution(3, 6), (None, None, 8)), noise(1, 7, 8)
    output, _ = run(lambda x: layer(x[:, 4:], cache=layer(x[:, :4])[1][:, -2:]), x)
    assert_close(output[0], reference.convolution(layer, x[0])[4:])


@pytest.mark.parametrize("size", [8, 7])
def test_positions_are_a_centred_grouped_convolution_that_chunks_cut(size):
    layer = randomized(lambda: layers.ConvolutionalPositions(size, 2, 1), (None, None, 8))
    x = noise(1, 10, 8)

    def expected(taps):
        kernel = reference.value(layer.kernel).T
        kernel[..., taps:] = 0
        signal, kernel = torch.tensor(x[0].T).double(), torch.tensor(kernel)
        y = torch.conv1d(signal, kernel, padding=size // 2, groups=2).numpy().T[:10]
        return reference.norm(layer.norm, x[0] + reference.gelu(y + reference.value(layer.bias)))

    def all_ways(x, no, yes):
        return [layer(x, chunked=chunked)[0][0] for chunked in (False, no, True, yes)]

    whole, cut = expected(size), expected(size // 2 + 2)
    assert_close(run(all_ways, x, False, True), [whole, whole, cut, cut])


def test_groups_must_divide_the_width():
    with pytest.raises(ValueError, match="8 cannot be split into 3 groups"):
        layers.ConvolutionalPositions(4, 3).build((None, None, 8))
