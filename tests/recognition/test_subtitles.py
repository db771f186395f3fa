import html
import io
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.recognition import subtitles
from kasr.recognition.transcript import Word

pytestmark = pytest.mark.any_backend


def spoken(texts, start=0.0, step=0.4):
    return [
        Word(text, start + i * step, start + (i + 0.8) * step, 1) for i, text in enumerate(texts)
    ]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text("ab", min_size=1, max_size=14), min_size=1, max_size=80), st.floats(0.1, 1))
def test_cues_are_readable_and_hold_every_word(texts, step):
    cues = subtitles.cues([spoken(texts, step=step)])
    assert " ".join(cue.text for cue in cues).split() == texts
    assert all(earlier.end <= later.start for earlier, later in pairwise(cues))
    for start, end, text in cues:
        assert 0 < end - start <= 7
        assert text.count("\n") <= 1
        assert max(map(len, text.splitlines())) <= 42


@pytest.mark.parametrize(("write", "name"), [(subtitles.srt, "srt"), (subtitles.vtt, "webvtt")])
def test_ffmpeg_reads_the_times_and_sees_markup_as_text(write, name):
    words = ["<b>", "a-->b", "R&D", "{\\an8}"]
    content = write([spoken(["one", "two", "three"], 59.9996), spoken(words, 3723.5)])
    with av.open(io.BytesIO(content.encode()), format=name) as file:
        packets = [(p.pts, p.duration, bytes(p).decode()) for p in file.demux() if p.size]
    np.testing.assert_array_equal([p[:2] for p in packets], [(60_000, 1120), (3_723_500, 1520)])
    assert "<b>" not in packets[1][2]
    assert "-->" not in packets[1][2]
    assert html.unescape(packets[1][2]).replace("\u2060", "").split() == words


def test_a_pause_inside_a_segment_ends_the_cue():
    words = [Word("Yes.", 0.0, 0.4, 1.0), Word("No,", 4.0, 4.3, 1.0), Word("wait.", 4.4, 4.8, 1.0)]
    assert [cue.text for cue in subtitles.cues([words])] == ["Yes.", "No, wait."]
