import numpy as np
import pytest

from kasr import backend, layers
from kasr.backend import Spec
from tests.layers import reference
from tests.layers.helpers import (
    assert_close,
    assert_rows_close,
    ints,
    noise,
    on_arrays,
    randomized,
    run,
    span,
    to_numpy,
    with_noisy_padding,
    zero_state,
)

torch = pytest.importorskip("torch")
functional = torch.nn.functional

LENGTHS = ints([3700, 2011, 400])
# The level rises, so that statistics taken over the wrong stretch show.
SAMPLES = with_noisy_padding(noise(3, 3700) * np.geomspace(0.01, 1, 3700, dtype="f"), LENGTHS)


@pytest.fixture(scope="module")
def layer():
    return randomized(lambda: layers.WaveformFrontEnd(8, 8), (None, None))


def wav2vec2_frames(layer, samples):
    def tensor(variable):
        return torch.tensor(reference.value(variable))

    x = torch.tensor(samples).double()
    x = (x - x.mean()) / (x.var(correction=0) + 1e-7).sqrt()
    x = torch.conv1d(x[None, None], tensor(layer.filters.kernel).T[:, None], stride=5)
    x = functional.group_norm(x, 8, tensor(layer.filters.gamma), tensor(layer.filters.beta))
    for convolution in layer.convolutions:
        kernel = tensor(convolution.kernel).reshape(-1, 8, 8).permute(2, 1, 0)
        x = torch.conv1d(functional.gelu(x), kernel, stride=2)
    x = functional.gelu(x)[0].T.numpy()
    return reference.linear(layer.projection, reference.norm(layer.norm, x))


def test_full_context_is_wav2vec2s_feature_encoder(layer):
    hum = 0.5 * np.sin(np.arange(3700, dtype=np.float32) * 0.05) + 0.002 * noise(3700)
    extra = [hum, 1e-4 * noise(3700), 0.2 + 0.02 * noise(3700), np.zeros(3700, np.float32)]
    samples, lengths = np.concatenate([SAMPLES, extra]), ints([*LENGTHS, *[3700] * 4])
    frames, counts = run(layer, samples, lengths)
    for i, length in enumerate(lengths):
        assert_close(frames[i, : counts[i]], wav2vec2_frames(layer, samples[i, :length]), 1e-3)


def streamed(layer, step, chunk, lookahead):
    state, frames, start, count = zero_state(layer.state_shapes(), 3), [], 0, chunk + lookahead
    while start < 11:
        piece = span(SAMPLES, start * layer.hop, (count - 1) * layer.hop + layer.window, LENGTHS)
        new, state = step(*piece, *state)
        frames.append(to_numpy(new))
        start, count = start + count, chunk
    return np.concatenate(frames, axis=1)


@pytest.fixture(scope="module")
def chunked(layer):
    return on_arrays(lambda x, n, chunk, ahead: layer(x, n, chunk_size=chunk, lookahead=ahead))


@pytest.mark.parametrize(("chunk", "lookahead"), [(1, 0), (3, 0), (1, 2), (3, 2)])
def test_steps_equal_the_chunked_call(layer, chunked, step, chunk, lookahead):
    expected, counts = chunked(SAMPLES, LENGTHS, ints(chunk), ints(lookahead))
    assert counts.tolist() == [11, 6, 1]
    assert_rows_close(streamed(layer, step, chunk, lookahead), expected, counts, 1e-3)


@pytest.fixture(scope="module")
def step(layer):
    def function(samples, lengths, *state):
        return layer.step(samples, lengths, state)

    signature = [Spec((None, None)), Spec((None,), "int32"), Spec((None, 11, 11))]
    if backend.name() == "tensorflow":
        return backend.compile(function, list, signature)
    return on_arrays(function)


def test_one_endless_chunk_is_full_context(layer, chunked):
    frames, _ = chunked(SAMPLES, LENGTHS, ints(layers.FULL_CONTEXT), ints(2))
    assert_close(frames[1, :6], wav2vec2_frames(layer, SAMPLES[1, :2011]), 1e-3)


def test_windows_too_long_to_stream_are_refused():
    layer = randomized(lambda: layers.WaveformFrontEnd(8, 8, (4, 5), (2, 2)), (None, None))
    with pytest.raises(ValueError, match="cannot run in chunks"):
        run(layer, noise(1, 40), ints([40]), chunk_size=2)
    with pytest.raises(ValueError, match="cannot run in chunks"):
        run(layer.step, noise(1, 40), ints([40]), zero_state(layer.state_shapes(), 1))
