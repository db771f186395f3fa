"""Streaming is the offline network under a chunk mask."""

import numpy as np
import pytest

from kasr import InputError, backend
from kasr.recognition.chunks import ChunkEncoder
from tests.recognition.conftest import random_model


def blocks(samples, size):
    return [samples[start : start + size] for start in range(0, len(samples), size)]


@pytest.mark.parametrize(("frontend", "chunk_size"), [("waveform", 8), ("filterbank", 2)])
def test_any_block_size_equals_the_masked_network(speech, frontend, chunk_size, monkeypatch):
    monkeypatch.setattr("kasr.recognition.chunks._GROWTH", 5)  # Of a cache of 12 frames.
    model, samples = random_model(frontend), speech["young_man"].samples[3000:20_111]
    masked = backend.compile(lambda *x: model.encode(*x, chunk_size), lambda: model.weights)
    _, expected, (length,) = map(np.asarray, masked(samples[None], np.int32([len(samples)])))
    for size in (1, 160, 1234, len(samples)):
        chunk_ms = 1000 * chunk_size * model.geometry.frame_seconds
        encoder = ChunkEncoder(model.recognizer.runtime, chunk_ms)
        chunks = [chunk for block in blocks(samples, size) for chunk in encoder.feed(block)]
        log_probs = np.concatenate([chunk.log_probs for chunk in [*chunks, *encoder.flush()]])
        np.testing.assert_allclose(log_probs, expected[0, :length], atol=2e-3)


@pytest.mark.parametrize("size", [1, 160, 1234])
def test_a_stream_ends_with_the_offline_transcript(tiny, speech, size):
    samples = speech["young_man"].samples[3000:20_111]
    stream = tiny.stream(160, sample_rate=8000)
    partials = [stream.feed(block).text for block in blocks(samples, size)]
    assert partials[0] == ""
    assert len(set(partials)) > 3
    assert stream.finish() == tiny.transcribe(samples, sample_rate=8000, chunk_ms=160)


def test_a_finished_stream_takes_no_more(tiny):
    stream = tiny.stream()
    assert stream.finish().text == stream.finish().text == ""
    with pytest.raises(InputError, match="finished"):
        stream.feed(np.zeros(160))
