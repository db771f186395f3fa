import numpy as np
import pytest
from keras import ops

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

SHAPE = (None, None, 8)
BLOCK = {"heads": 2, "kernel_size": 3, "hidden_width": 8}
WAV2VEC2 = {"macaron": False, "relative_positions": False, "pre_norm": False, "activation": "gelu"}
POSITIONS = {"kernel_size": 8, "groups": 2, "lookahead": 1}


def encoder_with(depth=2, block=None, positions=None, **mask):
    block = BLOCK | (block or {})
    return randomized(lambda: layers.ConformerEncoder(depth, block, mask, positions), SHAPE)


def streamed(encoder, step, x, lengths, chunk):
    cache, outputs = zero_state(encoder.cache_shapes(), len(x)), []
    for offset in range(0, x.shape[1], chunk):
        piece = span(x, offset, chunk + encoder.lookahead_for(chunk), lengths)
        output, cache = step(*piece, ints(offset), ints(chunk), *cache)
        outputs.append(to_numpy(output[:, :chunk]))
    return np.concatenate(outputs, axis=1)


@pytest.fixture(scope="module")
def full():
    """An encoder with every option that limits or extends a chunk's view."""
    return encoder_with(positions=POSITIONS, left_context=4, lookahead=2)


def test_the_default_block_is_the_published_conformer():
    block, x = randomized(layers.ConformerBlock, SHAPE), noise(1, 40, 8)
    assert_close(run(block, x)[0][0], reference.conformer_block(block, x[0]))
    assert block.attention.relative_positions
    assert block.feed_forward.expand.units == 32


def test_a_new_convolution_module_leaves_a_wav2vec2_block_unchanged():
    block, x = randomized(lambda: layers.ConformerBlock(**BLOCK, **WAV2VEC2), SHAPE), noise(1, 6, 8)
    fresh = layers.CausalConvolution(3)
    fresh.build(SHAPE)
    block.convolution.set_weights(fresh.get_weights())
    assert_close(run(block, x)[0][0], reference.wav2vec2_block(block, x[0]))


@pytest.mark.parametrize(
    ("options", "chunk", "as_tensor"),
    [
        ({}, 4, False),
        ({"left_context": 0, "lookahead": 3, "depth": 1}, 2, False),
        ({"left_context": 4, "lookahead": 2, "positions": POSITIONS}, 3, True),
        ({"left_context": 5, "lookahead": 1, "positions": POSITIONS, "block": WAV2VEC2}, 1, False),
    ],
    ids=["plain", "no-past", "everything", "wav2vec2"],
)
def test_steps_equal_the_whole_recording(options, chunk, as_tensor):
    encoder, lengths = encoder_with(**options), ints([11, 7])
    x = with_noisy_padding(noise(2, 11, 8), lengths)

    def whole(x, lengths, size):
        return encoder(x, lengths, chunk_size=size if as_tensor else chunk)[0]

    def step(x, lengths, offset, size, *cache):
        return encoder.step(x, lengths, offset, size if as_tensor else chunk, cache)

    actual = streamed(encoder, on_arrays(step), x, lengths, chunk)
    assert_rows_close(actual, run(whole, x, lengths, ints(chunk)), lengths)


def test_the_delay_is_the_stated_look_ahead_however_deep():
    encoder, time, chunk = encoder_with(4, WAV2VEC2, POSITIONS, lookahead=2), 13, 3
    x = np.tile(noise(1, time, 8), (time + 1, 1, 1))
    x[np.arange(time), np.arange(time)] += 3 * noise(time, 8, seed=1)  # Row i differs at frame i.
    output, _ = run(encoder, x, ints([time] * len(x)), chunk_size=chunk)
    depends = np.abs(output[:-1] - output[-1]).max(-1) > 1e-5
    assert encoder.lookahead_for(chunk) == 3
    for start in range(0, time, chunk):
        needed = np.flatnonzero(depends[:, start : start + chunk].any(axis=1))
        assert needed.max() == min(start + chunk + 3, time) - 1


def test_a_clip_is_the_same_alone_and_in_a_batch(full):
    lengths = ints([11, 7, 0])
    x = with_noisy_padding(noise(3, 11, 8), lengths)
    encode = on_arrays(lambda x, lengths, size: full(x, lengths, chunk_size=size)[0])
    for size in map(ints, (1, 3, layers.FULL_CONTEXT)):
        batched = encode(x, lengths, size)
        assert_close(batched[1, :7], encode(x[1:2, :7], ints([7]), size)[0])
        assert np.isfinite(batched).all()
    assert_rows_close(batched, run(full, x, lengths)[0], lengths)


@pytest.mark.skipif(backend.name() != "tensorflow", reason="Only TensorFlow traces unknown shapes.")
def test_one_graph_serves_every_length_and_chunk_size(full):
    inputs, scalar = [Spec(SHAPE), Spec((None,), "int32")], Spec((), "int32")
    cache = [Spec((None, *shape)) for shape in full.cache_shapes()]
    whole = backend.compile(lambda x, n, c: full(x, n, chunk_size=c)[0], list, [*inputs, scalar])
    step = backend.compile(
        lambda *a: full.step(*a[:4], a[4:]), list, [*inputs, scalar, scalar, *cache]
    )
    for lengths, chunk in [(ints([9, 4]), 2), (ints([3]), 4)]:
        x = noise(len(lengths), lengths[0], 8)
        expected, _ = run(full, x, lengths, chunk_size=chunk)
        assert_rows_close(to_numpy(whole(x, lengths, ints(chunk))), expected, lengths)
        assert_rows_close(streamed(full, step, x, lengths, chunk), expected, lengths)


def test_dropout_acts_only_in_training():
    encoder = encoder_with(1, WAV2VEC2 | {"dropout": 0.5})

    def spread(x, lengths):
        modes = ({}, {"training": False}, {"training": True})
        outputs = [encoder(x, lengths, **mode)[0] for mode in modes]
        return [ops.max(ops.abs(y[0] - y[1])) for y in outputs]

    default, inference, training = run(spread, np.tile(noise(1, 5, 8), (2, 1, 1)), ints([5, 5]))
    assert max(default, inference) < 1e-5
    assert training > 0.1
