import itertools

import keras
import numpy as np
import pytest
from scipy.special import softmax

from kasr import backend, layers
from kasr.layers import alignments
from kasr.search.scorers import SLOTS
from tests.layers.helpers import (
    assert_close,
    assert_rows_close,
    ints,
    noise,
    on_arrays,
    randomized,
    run,
    with_noisy_padding,
)

FRAMES, LENGTHS = noise(3, 9, 4), ints([9, 6, 1])


def test_a_blstm_equals_pytorchs_on_packed_sequences():
    torch = pytest.importorskip("torch")
    layer, peer = (
        randomized(lambda: layers.BLSTM(5), FRAMES.shape),
        torch.nn.LSTM(4, 5, bidirectional=True),
    )
    state = {}
    for own, suffix in ((layer.ahead, "l0"), (layer.back, "l0_reverse")):
        kernel, bias, recurrent = map(keras.ops.convert_to_numpy, own.weights)
        tensors = {
            "weight_ih": kernel.T,
            "weight_hh": recurrent.T,
            "bias_ih": bias,
            "bias_hh": bias * 0,
        }
        state |= {f"{name}_{suffix}": torch.tensor(value) for name, value in tensors.items()}
    peer.load_state_dict(state)
    packed = torch.nn.utils.rnn.pack_padded_sequence(torch.tensor(FRAMES), LENGTHS, True)
    expected, _ = torch.nn.utils.rnn.pad_packed_sequence(peer(packed)[0], True)
    assert_rows_close(run(layer, FRAMES, LENGTHS)[0], expected.detach().numpy(), LENGTHS)


@pytest.mark.parametrize(
    "options",
    [{}, {"downsampling": "pooling"}, {"downsampling": "time_delay", "attention_span": (2, 1)}],
)
def test_a_listener_shortens_and_ignores_padding(options):
    listener = randomized(lambda: layers.Listener(2, 2, 2, **options), FRAMES.shape)
    both = np.concatenate([FRAMES, with_noisy_padding(FRAMES, LENGTHS)])
    heard, lengths = run(listener, both, np.tile(LENGTHS, 2))
    assert heard.shape == (6, 3, 4)
    assert lengths[:3].tolist() == [3, 2, 1]
    assert_rows_close(heard[:3], heard[3:], lengths[:3])


def test_truncated_attention_sees_only_its_span():
    layer = randomized(lambda: layers.TruncatedAttention(2, (2, 1), heads=2), FRAMES.shape)
    both = np.stack([FRAMES[0], FRAMES[0] + (np.arange(9) == 4)[:, None] * noise(4)])
    before, after = run(layer, both, ints([9, 9]))[0]
    assert np.flatnonzero(np.abs(before - after).max(axis=1) > 1e-5).tolist() == [3, 4, 5, 6]


def test_location_attention_convolves_the_last_alignment():
    layer = randomized(lambda: layers.LocationAttention(3, reach=2), (None, None, 4))
    previous, kernel = noise(1, 2, 7), keras.ops.convert_to_numpy(layer.kernel)
    expected = [[np.correlate(row, taps, "same") for taps in kernel.T] for row in previous[0]]
    assert_close(
        run(layer.slots, np.zeros((1, 7, 3), "f4"), previous)[0], np.swapaxes(expected, 1, 2)
    )


def test_expected_monotonic_weights_are_the_mean_over_all_hard_decisions():
    rng = np.random.default_rng(0)
    stops, energies = rng.random((1, 1, 6), "f4"), noise(1, 1, 6)
    starts = softmax(noise(1, 1, 6, seed=1), axis=-1)
    alignment, weights = np.zeros((2, 6))
    for start, decisions in itertools.product(range(6), itertools.product((0, 1), repeat=6)):
        odds = starts[0, 0, start] * np.where(decisions, stops, 1 - stops).prod()
        if 1 in decisions[start:]:
            end = decisions.index(1, start)
            alignment[end] += odds
            chunk = slice(max(end - 2, 0), end + 1)
            weights[chunk] += odds * softmax(energies[0, 0, chunk])
    ours = run(alignments.expected_alignment, stops, starts)
    assert_close(ours[0, 0], alignment, 1e-5)
    assert_close(run(alignments.chunk_weights, ours, energies, chunk=3)[0, 0], weights, 1e-5)


@pytest.mark.parametrize("attention", ["dot", "additive", "location", "monotonic"])
def test_a_speller_steps_as_it_was_taught(attention):
    options = {"attention": attention, "attention_options": {"width": 4}}
    speller = randomized(lambda: layers.Speller(5, 6, 3, **options), FRAMES.shape)
    if speller.is_monotonic:  # Certain decisions, whose expectation is themselves.
        speller.advance, energy = True, speller.attention.stopping.energy.kernel
        energy.assign(energy * 1e5)
    tokens = ints(np.random.default_rng(0).integers(1, 5, (3, 2, 3)))
    taught, looks = run(speller, tokens, 5 * FRAMES, LENGTHS)
    assert looks[0, :, :2].sum(axis=-1) == pytest.approx(1, abs=1e-4)

    step = on_arrays(
        lambda last, index, x, n, cache: speller.step(last, index, speller.project(x), n, cache)
    )
    cache = [np.zeros((6, 9 if n == SLOTS else n), "f4") for (n,) in speller.cache_shapes()]
    for index, last in enumerate(np.pad(tokens, [(0, 0), (0, 0), (1, 0)]).transpose(2, 0, 1)):
        log_probs, cache = step(last, ints(index), 5 * FRAMES, LENGTHS, cache)
        assert_close(log_probs, taught[:, :, index])


@pytest.mark.parametrize("window", [None, 4])
def test_a_transducer_steps_through_the_lattice_that_it_trains_on(window):
    kind = layers.WindowedTransducerDecoder if window else layers.TransducerDecoder
    options = {"width": 6, "joint_width": 8} | ({"window": window} if window else {"prior": True})
    decoder, frames = randomized(lambda: kind(5, **options), FRAMES.shape), noise(2, 70, 4)
    tokens, rows = ints([[3, 1], [2, 2]]), [0, 1]
    memory, _ = run(decoder.project, frames, noise(2, 70, 5), ints([70, 70]))
    blank, token = run(decoder, tokens, memory)
    step, cache = on_arrays(decoder.step), [np.zeros((2, 6), "f4")] * 2
    for read, slot, count in (
        (0 * tokens[:, 0], 0, 0),
        (tokens[:, 0], 3, 1),
        (0 * tokens[:, 0], 17, 1),
    ):
        log_probs, cache = step(read[:, None], memory[:, slot], cache)
        assert_close(log_probs[:, 0, 0], blank[:, slot, count])
        assert_close(log_probs[rows, 0, tokens[:, count]], token[:, slot, count])


def test_the_gradient_through_blocks_is_that_of_the_whole():
    """One step of plain gradient descent moves each weight by its gradient."""

    class Sum(keras.Model):
        def __init__(self, apply):
            super().__init__()
            self.apply = apply
            self.parts = [randomized(lambda: layers.Linear(4), FRAMES.shape) for _ in range(3)]

        def call(self, x):
            def joint(block, shared):
                return keras.ops.tanh(self.parts[2](block[:, :, None] * shared[:, None]))

            return self.apply(joint, self.parts[0](x), self.parts[1](x[:, :2]))

    moved = []
    for apply in (lambda f, *given: f(*given), lambda *given: backend.in_blocks(*given, 4)):
        model = Sum(apply)
        model.compile(keras.optimizers.SGD(10.0), "mse")
        model.train_on_batch(FRAMES, noise(3, 9, 2, 4))
        moved.append(np.concatenate([w.ravel() for w in model.get_weights()]))
    assert_close(*moved)
