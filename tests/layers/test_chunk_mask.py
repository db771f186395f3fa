import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from keras import ops

from kasr import layers
from tests.layers.helpers import ints, quick, run, to_numpy


def frames_seen(frame, length, chunk, left, lookahead):
    start = frame // chunk * chunk
    first = 0 if left is None else max(start - left, 0)
    return list(range(first, min(start + chunk + min(lookahead, chunk), length)))


@quick
@given(
    time=st.integers(1, 12),
    chunk=st.integers(1, 5),
    left=st.none() | st.integers(0, 5),
    lookahead=st.integers(0, 4),
    as_tensor=st.booleans(),
)
@example(time=11, chunk=3, left=None, lookahead=0, as_tensor=False)
@example(time=11, chunk=3, left=2, lookahead=2, as_tensor=False)
@example(time=12, chunk=2, left=3, lookahead=4, as_tensor=True)
@example(time=7, chunk=layers.FULL_CONTEXT, left=1, lookahead=2, as_tensor=True)
def test_each_frame_sees_what_the_definition_says(time, chunk, left, lookahead, as_tensor):
    mask, lengths = layers.ChunkMask(left, lookahead), ints([time, time // 2])
    numbered = np.tile(np.arange(time, dtype=np.float32)[:, None], (2, 1, 1))

    def arrange(x, lengths, size):
        rows, timeline = mask.arrange(x, lengths, size if as_tensor else chunk)
        return rows[..., 0], timeline.visible

    held, visible = run(arrange, numbered, lengths, ints(chunk))
    for i, length in enumerate(lengths):
        for frame in range(length):
            seen = sorted(held[i][visible[i, frame]])
            assert seen == frames_seen(frame, length, chunk, left, lookahead)


def test_without_chunks_only_padding_is_hidden():
    visible = run(layers.ChunkMask(1, 1), np.zeros((2, 3, 1), np.float32), ints([3, 1]))
    assert visible.tolist() == [[[True, True, True]], [[True, False, False]]]


@pytest.mark.parametrize(
    ("share", "expected"),
    [(0.0, {2, 5}), (0.3, {2, 5, layers.FULL_CONTEXT}), (1.0, {layers.FULL_CONTEXT})],
)
def test_draws_cover_the_sizes_and_nothing_else(share, expected):
    mask = layers.ChunkMask(dynamic_sizes=(2, 5), full_context_share=share)
    assert {int(to_numpy(mask.draw())) for _ in range(60)} == expected


@pytest.mark.parametrize("chunk_size", [0, -1])
def test_a_chunk_holds_at_least_a_frame(chunk_size):
    with pytest.raises(ValueError, match="None for full context"):
        layers.ChunkMask().arrange(ops.zeros((1, 4, 2)), ops.array([4]), chunk_size)


@pytest.mark.parametrize("option", ["left_context", "lookahead"])
def test_negative_context_is_refused(option):
    with pytest.raises(ValueError, match="negative"):
        layers.ChunkMask(**{option: -1})
