"""Hours of audio, many calls and many threads, on networks too small to cost anything."""

import gc
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from kasr import backend
from kasr.recognition.recognizer import Recognizer
from kasr.search import host
from tests.recognition.conftest import random_model

RATE = 16_000


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.any_backend
@pytest.mark.parametrize("chunk_ms", [None, 5120])
def test_an_hour_takes_no_more_memory_than_ten_minutes(tiny, chunk_ms):
    """The network says one letter every 20 s, so that the transcript itself stays small."""
    geometry = replace(tiny.geometry, frame_width=64, frontend_state=[], encoder_cache=[])

    def encoder_step(frames, *_):
        tokens = np.where(frames[..., 0] > 0.5, 2, 0)
        return frames.copy(), np.where(np.eye(4)[tokens], 0, -30).astype(np.float32)

    def frontend_step(samples, lengths):
        count = geometry.frame_count(samples.shape[1])
        return [samples[:, :: geometry.hop, None][:, :count].repeat(64, axis=2)]

    def encode(samples, lengths):
        (frames,) = frontend_step(samples, lengths)
        return *encoder_step(frames), [frames.shape[1]]

    runtime = SimpleNamespace(
        geometry=geometry,
        network=SimpleNamespace(
            encode=encode, frontend_step=frontend_step, encoder_step=encoder_step
        ),
        search=lambda function, settings, *arrays: function(host, None, settings, *arrays),
        batch_size=1,
        workers=1,
        static_shapes=False,
        compiles_searches=False,
    )
    recognizer = Recognizer(runtime, tiny.tokenizer, {"mode": "beam"})

    def listen(minutes):
        blocks = (np.pad(np.ones(640, np.float32), 10 * RATE - 320) for _ in range(3 * minutes))
        ((transcript, _),) = recognizer.transcribe_each([blocks], chunk_ms)
        assert len(transcript.words) == 3 * minutes

    assert peak_bytes(lambda: listen(60)) < 1.2 * peak_bytes(lambda: listen(10))


def test_threads_get_what_a_series_gets_and_leave_nothing_behind(tiny, speech):
    clips = [speech["selfish"].samples[4000 + 300 * i :][:3000] for i in range(10)]

    def hear(clip):
        return tiny.transcribe(clip, sample_rate=RATE, mode="beam", beam_size=2).text

    def live_objects_after(rounds):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(hear, clips * rounds)) == expected * rounds
        gc.collect()
        return len(gc.get_objects())

    expected = list(map(hear, clips))
    assert any(expected)
    before = live_objects_after(2)
    assert live_objects_after(20) - before < 200  # Fewer than one for each call.


@pytest.mark.skipif(backend.name() == "tensorflow", reason="it is the one left out")
def test_the_other_backends_need_no_tensorflow(speech, tmp_path):
    model, path = random_model("filterbank"), tmp_path / "clip.wav"
    model.ctc.logits.bias.assign(np.float32([-9, -9, 0, 0]))
    model.save_to_preset(tmp_path)
    soundfile.write(path, soxr.resample(speech["young_man"].samples, RATE, 44_100), 44_100)
    script = """
import sys
sys.modules["tensorflow"] = None  # Importing it now fails.
import kasr
print(kasr.from_preset(sys.argv[1]).transcribe(sys.argv[2], mode="greedy").text)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path, path], text=True)
    assert printed.strip() == model.transcribe(path, mode="greedy").text != ""
