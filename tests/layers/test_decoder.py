import numpy as np
import pytest

from kasr import layers
from tests.layers import reference
from tests.layers.helpers import (
    assert_close,
    ints,
    noise,
    on_arrays,
    randomized,
    run,
    with_noisy_padding,
    zero_state,
)

TOKENS = ints(np.random.default_rng(0).integers(1, 6, (2, 3, 5)))
LENGTHS = ints([7, 3])
MEMORY = with_noisy_padding(noise(2, 7, 8), LENGTHS)


@pytest.fixture(scope="module", params=[{}, {"context": 2, "distance_bias": True}], ids=str)
def case(request):
    """A decoder, and what it should predict for each hypothesis alone, with no padding."""
    decoder = randomized(lambda: layers.TransformerDecoder(6, 8, 2, 2, 8, **request.param), None)
    rows = zip(TOKENS, MEMORY, LENGTHS, strict=True)
    expected = [[reference.decoder(decoder, t, memory[:n]) for t in ts] for ts, memory, n in rows]
    return decoder, np.array(expected)


def test_teacher_forcing_matches_the_paper(case):
    decoder, expected = case
    assert_close(run(decoder, TOKENS, MEMORY, LENGTHS), expected)


def test_steps_predict_what_teacher_forcing_does(case):
    decoder, expected = case
    memory, step = run(decoder.project, MEMORY), on_arrays(decoder.step)
    shapes = [(heads, size or 5, width) for heads, size, width in decoder.cache_shapes()]
    cache, started = zero_state(shapes, 6), np.pad(TOKENS, [(0, 0), (0, 0), (1, 0)])
    for index in range(6):
        log_probs, cache = step(started[..., index], ints(index), memory, LENGTHS, cache)
        assert_close(log_probs, expected[:, :, index])
