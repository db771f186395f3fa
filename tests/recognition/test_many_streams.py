import numpy as np
import pytest

import kasr
from kasr.recognition import chunks

pytestmark = pytest.mark.any_backend


def test_streams_fed_together_give_what_each_gives_alone(speech, int8, monkeypatch):
    clips = [
        speech[name].samples[:40_000] for name in ("young_man", "selfish", "married", "dashwood")
    ]
    sizes, batches, step = (640, 640, 640, 320), [], chunks.ChunkEncoder.step
    alone = [int8.stream(size) for size in sizes]
    together = [int8.stream(size) for size in sizes]
    monkeypatch.setattr(
        chunks.ChunkEncoder, "step", staticmethod(lambda own: batches.append(len(own)) or step(own))
    )
    monkeypatch.setattr(int8.runtime, "workers", 2)
    for blocks in zip(*(np.split(clip, 2) for clip in clips), strict=True):
        results = kasr.feed_streams(dict(zip(together, blocks, strict=True)))
        expected = [stream.feed(block).text for stream, block in zip(alone, blocks, strict=True)]
        assert [result.text for result in results.values()] == expected
    assert max(batches) == 2
    assert [s.finish().text for s in together] == [s.finish().text for s in alone]


def test_a_refused_block_feeds_no_stream(int8):
    good, bad = int8.stream(), int8.stream()
    with pytest.raises(kasr.InputError, match="Bytes"):
        kasr.feed_streams({good: np.zeros(800, np.float32), bad: b"pcm"})
    assert good.finish().duration == 0
