import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kasr.losses.chain import chain_loss
from tests.layers.helpers import assert_close, ints, noise, quick, with_noisy_padding
from tests.losses.gradients import differentiated, in_float64

torch = pytest.importorskip("torch")

# Class 0 is an optional pause. The offset makes the scores no probabilities, as an HMM's are not.
CHAINS = [[0, 1, 2, 0, 1, 0], [0, 2, 2, 0], [0], [0, 1, 2, 1, 2, 1, 0]]
OFFSET = 1.5

ours = differentiated(
    lambda scores, lengths, states, counts: chain_loss(
        scores + OFFSET, lengths, states, counts, states < 1
    )
)


def every_path(scores, lengths, states, counts):
    losses = []
    for row, length, chain, count in zip(scores, lengths.tolist(), states, counts, strict=True):
        needed = {place for place in range(count) if chain[place]}
        paths = itertools.combinations_with_replacement(range(count), length)
        sums = [row[range(length), chain[[*path]]].sum() for path in paths if needed <= {*path}]
        losses.append(-torch.stack(sums).logsumexp(0) - length * OFFSET if sums else 0 * row.sum())
    return torch.stack(losses)


@quick
@given(seed=st.integers(0, 2**16), lengths=st.lists(st.integers(1, 6), min_size=4, max_size=4))
def test_the_loss_and_its_gradient_match_a_sum_over_every_path(seed, lengths):
    logits = with_noisy_padding(2 * noise(4, 6, 3, seed=seed), lengths)
    states = ints([chain + [1] * (7 - len(chain)) for chain in CHAINS])
    for frames in (lengths, [6] * 4):
        arguments = logits, ints(frames), states, ints([*map(len, CHAINS)])
        for actual, expected in zip(
            ours(*arguments), in_float64(every_path, *arguments), strict=True
        ):
            assert_close(actual, expected)
