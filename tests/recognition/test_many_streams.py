import numpy as np
import pytest

import kasr
from kasr.recognition.chunks import ChunkEncoder

pytestmark = pytest.mark.any_backend


@pytest.mark.parametrize("workers", [1, 2])
def test_streams_fed_together_give_what_each_gives_alone(speech, tiny, monkeypatch, workers):
    names, batches, step = ("young_man", "selfish", "married", "dashwood"), [], ChunkEncoder.step
    alone, together = ([tiny.stream(ms, mode="beam") for ms in (160, 160, 160, 80)] for _ in "ab")

    def counted(encoders):
        batches.append(len(encoders))
        return step(encoders)

    def assert_same(ours, theirs):
        assert dict(ours.alternatives) == pytest.approx(dict(theirs.alternatives), abs=1e-3)

    monkeypatch.setattr(ChunkEncoder, "step", staticmethod(counted))
    monkeypatch.setattr(tiny.recognizer.runtime, "workers", workers)
    for blocks in zip(*(np.split(speech[name].samples[:16_000], 2) for name in names), strict=True):
        results = kasr.feed_streams(dict(zip(together, blocks, strict=True)))
        for result, stream, block in zip(results.values(), alone, blocks, strict=True):
            assert_same(result, stream.feed(block))
    assert max(batches) == 2
    for ours, theirs in zip(together, alone, strict=True):
        assert ours.finish().text
        assert_same(ours.finish(), theirs.finish())


def test_a_refused_block_feeds_no_stream(int8):
    good, bad = int8.stream(), int8.stream()
    with pytest.raises(kasr.InputError, match="Bytes"):
        kasr.feed_streams({good: np.zeros(800, np.float32), bad: b"pcm"})
    assert good.finish().duration == 0
