"""Times kasr beside faster-whisper, in one run, on the same clips and cores.

python tools/benchmark.py MANIFEST [--whisper base] [--runtime int8 --runtime jax]

Each contender runs in a process of its own, with its default settings. Throughput counts reading
the audio, and leaves out loading. Start-up is a whole second process that transcribes one clip.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import click

from kasr.text import error_rates, get_normalizer
from kasr.training.manifest import read_manifest

_CLIP = Path(__file__).parents[1] / "examples" / "audio" / "dashwood.flac"


def run(*arguments: object, **environment: str) -> tuple[str, float]:
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    return output, time.perf_counter() - began


def faster_whisper(model: str, manifest: str | None) -> None:
    """Int8 and its default beam of 5. It is told the language, which spares it a pass."""
    from faster_whisper import WhisperModel

    from kasr.media import read_audio

    cores = len(os.sched_getaffinity(0))
    whisper = WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=cores)

    def transcribe(samples: object) -> str:
        return "".join(segment.text for segment in whisper.transcribe(samples, language="en")[0])

    transcribe(read_audio(_CLIP))
    if manifest:
        rows, began, texts, seconds = read_manifest(manifest), time.perf_counter(), [], 0.0
        for row in rows:
            texts.append(transcribe(samples := row.read()))
            seconds += len(samples) / 16000
        rtfx, normalize = seconds / (time.perf_counter() - began), get_normalizer("english")
        rates = error_rates([normalize(row.text) for row in rows], map(normalize, texts))
        print(json.dumps({"wer": rates.words.rate, "rtfx": rtfx}))


@click.command(help=__doc__)
@click.argument("manifest", required=False)
@click.option("--whisper", default="base", help="A faster-whisper model's name or folder.")
@click.option(
    "--runtime",
    "runtimes",
    multiple=True,
    default=["int8"],
    type=click.Choice(["int8", "tensorflow", "jax", "torch"]),
)
@click.option("--as-peer", is_flag=True, hidden=True)
def main(manifest: str | None, whisper: str, runtimes: tuple[str, ...], as_peer: bool) -> None:
    if as_peer:
        return faster_whisper(whisper, manifest)
    if not manifest:
        raise click.UsageError("Name a manifest.")
    peer = (__file__, "--as-peer", "--whisper", whisper)
    results = {"faster-whisper": (json.loads(run(*peer, manifest)[0]), run(*peer)[1])}
    for runtime in runtimes:
        options = [] if runtime == "int8" else ["--runtime", "keras"]
        backend = {"KERAS_BACKEND": runtime} if options else {}
        report, _ = run("-m", "kasr", "evaluate", manifest, "--json", *options, **backend)
        _, start_up = run("-m", "kasr", "transcribe", _CLIP, *options, **backend)
        results[f"kasr, {runtime}"] = json.loads(report), start_up

    print("| | WER | Times real time | Ratio | Start to first text |\n|---|--:|--:|--:|--:|")
    for name, (report, start_up) in results.items():
        wer, rtfx, ratio = (
            report["wer"],
            report["rtfx"],
            report["rtfx"] / results["faster-whisper"][0]["rtfx"],
        )
        print(f"| {name} | {wer:.2f}% | {rtfx:.1f} | {ratio:.2f} | {start_up:.1f} s |")
    return None


if __name__ == "__main__":
    main()
