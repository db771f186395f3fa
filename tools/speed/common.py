"""What the contenders share. Each is a process that prints one JSON object."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from kasr.text import error_rates, get_normalizer
from kasr.training.manifest import Utterance, read_manifest

CLIP = Path(__file__).parents[2] / "examples" / "audio" / "selfish.flac"
CORES = len(os.sched_getaffinity(0))
BATCH_ROWS, BATCH_SAMPLES, BATCH_TOKENS = 4, 112_000, 24


def report_throughput(manifest: str, transcribe: Callable[[list[Utterance]], list[str]]) -> None:
    """Reading the audio counts. Loading, and a first clip, do not."""
    transcribe([Utterance(CLIP, "")])
    rows, began = read_manifest(manifest), time.perf_counter()
    texts, seconds = transcribe(rows), time.perf_counter() - began
    normalize, audio = get_normalizer("english"), sum(len(row.read()) for row in rows) / 16_000
    wer = error_rates([normalize(row.text) for row in rows], map(normalize, texts)).words.rate
    print(json.dumps({"speed": audio / seconds, "wer": wer}))


def report_steps(step: Callable[[], object], count: int = 4) -> None:
    """Seconds of audio trained on in a second, after two steps in which to compile."""
    step(), step()
    began = time.perf_counter()
    for _ in range(count):
        step()
    audio = count * BATCH_ROWS * BATCH_SAMPLES / 16_000
    print(json.dumps({"speed": audio / (time.perf_counter() - began)}))
