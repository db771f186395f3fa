from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.recognition.frames import Frames
from kasr.recognition.segmenter import Segmenter
from kasr.text import GraphemeTokenizer
from tests.search.truth import collapse

TOKENIZER = GraphemeTokenizer(["<blank>", " ", "a", "b"])


def frames_of(path, start=0):
    return Frames(start, np.zeros((len(path), 1)), np.where(np.eye(4)[path], 0.0, -20.0))


def segments(path, portion):
    segmenter = Segmenter(SimpleNamespace(frame_seconds=0.02), TOKENIZER, pause_ms=800)
    parts = (frames_of(path[i : i + portion], i) for i in range(0, len(path), portion))
    return [*(found for part in parts for found in segmenter.feed(part)), *segmenter.flush()]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([3, 20, 45, 300]), st.integers(1, 700))
def test_no_word_is_cut_or_lost_however_the_frames_come(seed, longest_gap, portion):
    rng, path = np.random.default_rng(seed), []
    for _ in range(150):
        letters = [
            token for letter in rng.integers(2, 4, rng.integers(1, 9)) for token in (letter, 0)
        ]
        path += [0] * rng.integers(longest_gap) + [*letters, 1]
    found = segments(path, portion)
    texts = [TOKENIZER.decode(collapse(part.log_probs.argmax(axis=1))) for part in found]
    assert " ".join(texts) == TOKENIZER.decode(collapse(path))
    assert max(map(len, found)) <= 1000
    assert [(s.start, s.end) for s in found] == [(s.start, s.end) for s in segments(path, 10**6)]


def test_silence_is_not_kept():
    segmenter = Segmenter(SimpleNamespace(frame_seconds=0.02), TOKENIZER, pause_ms=800)
    assert list(segmenter.feed(frames_of([0] * 5000 + [1] + [0] * 5000))) == []
    assert len(segmenter.pending) == 10
    assert list(segmenter.flush()) == []
