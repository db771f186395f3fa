import numpy as np
import pytest
from scipy.special import log_softmax

from kasr import layers
from tests.layers import reference
from tests.layers.helpers import assert_close, ints, noise, randomized, run, with_noisy_padding


def test_the_head_gives_log_probabilities():
    head, x = randomized(lambda: layers.CTCHead(5), (None, None, 8)), noise(2, 3, 8)
    assert_close(run(head, x), log_softmax(reference.linear(head.logits, x), axis=-1))


@pytest.mark.parametrize("kernel_size", [3, 2])
def test_the_compressor_pools_each_token_and_ignores_padding(kernel_size):
    layer = randomized(lambda: layers.CTCCompressor(4, kernel_size), (None, None, 8))
    paths = [[0, 1, 1, 0, 1, 2, 0], [1, 2, 1, 2, 1, 2, 1], [2, 0, 0, 1, 2, 1, 2], [0] * 7, [1] * 7]
    lengths = ints([7, 7, 3, 7, 0])
    slots = [[(1, 4), (4, 5), (5, 7)], [(i, i + 1) for i in range(7)], [(0, 3)], [], []]
    log_probs = log_softmax(3 * np.eye(3, dtype=np.float32)[paths] + 0.3 * noise(5, 7, 3), axis=-1)
    log_probs[2, 3:] += 1000
    x = with_noisy_padding(noise(5, 7, 8), lengths)

    memory, counts = run(layer, x, log_probs, lengths)

    assert counts.tolist() == [4, 8, 2, 1, 1]
    for i, spans in enumerate(slots):
        pooled = [
            np.average(x[i, a:b], axis=0, weights=1 - np.exp(log_probs[i, a:b, 0]))
            for a, b in spans
        ]
        own = reference.linear(layer.projection, np.array([*pooled, np.zeros(8)]))
        padded = np.pad(own, [(kernel_size // 2,) * 2, (0, 0)])
        around = np.array([padded[j : j + kernel_size].ravel() for j in range(len(own))])
        expected = reference.norm(layer.norm, own + reference.linear(layer.neighbours, around))
        assert_close(memory[i, : counts[i]], expected)


def test_mixed_precision_does_not_change_the_compressors_best_path():
    layer = randomized(lambda: layers.CTCCompressor(4, dtype="mixed_bfloat16"), (None, None, 8))
    close_call = np.log(np.array([[[0.4999, 0.5001]]], np.float32))
    assert run(layer, noise(1, 1, 8), close_call, ints([1]))[1].tolist() == [2]
