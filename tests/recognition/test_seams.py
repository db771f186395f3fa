from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.recognition.network import Geometry
from kasr.recognition.seams import cut_windows, seam
from tests.recognition.test_segmenter import frames_of
from tests.search.truth import collapse

pytestmark = pytest.mark.any_backend

RATE = 16_000
GEOMETRY = Geometry(RATE, hop=320, window=400, frame_width=1, vocabulary_size=4)


def spans(samples):
    """The first frame of each window, and the one after its last."""
    windows = cut_windows(np.array_split(samples, 50), GEOMETRY)
    return [(w.start, w.start + GEOMETRY.frame_count(len(w.samples))) for w in windows]


def test_each_turn_of_a_conversation_is_heard_by_itself(speech):
    turns = [gain * speech["selfish"].samples for gain in (1, 0.1) * 5]
    pause = np.random.default_rng(0).normal(0, 1e-4, RATE).astype(np.float32)
    samples = np.concatenate([part for turn in turns for part in (turn, pause)])
    period = (len(turns[0]) + RATE) / GEOMETRY.hop
    for turn, ((_, end), (start, _)) in enumerate(pairwise(spans(samples)), 1):
        assert turn * period - 50 <= start <= end <= turn * period
        assert end - start < 10


def test_without_a_pause_both_windows_hear_a_second_on_each_side():
    found = spans(np.random.default_rng(0).normal(size=40 * RATE).astype(np.float32))
    assert {end - start for (_, end), (start, _) in pairwise(found)} == {100}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 70), st.floats(0, 12))
def test_seams_keep_every_frame_once(seed, seconds, spread_db):
    rng = np.random.default_rng(seed)
    gains = np.repeat(10 ** rng.normal(0, spread_db / 20, 2 * seconds), RATE // 2)
    samples = (gains * rng.normal(size=len(gains))).astype(np.float32)
    path = rng.integers(0, 4, GEOMETRY.frame_count(len(samples)))
    held, *rest = (frames_of(path[start:end], start) for start, end in spans(samples))
    kept = []
    for frames in rest:
        cut = seam(held, frames)
        kept, held = [*kept, held.between(held.start, cut)], frames.between(cut, frames.end)
    assert bool(rest) == (seconds > 30)
    joined = np.concatenate([frames.log_probs for frames in (*kept, held)])
    np.testing.assert_array_equal(joined.argmax(axis=1), path)


def test_windows_are_joined_away_from_a_token_that_they_time_differently():
    earlier, later = [0] * 100, [0] * 100
    earlier[49], later[51] = 2, 2
    cut = seam(frames_of(earlier), frames_of(later))
    assert collapse(earlier[:cut] + later[cut:]) == (2,)
