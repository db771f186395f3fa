"""Times kasr beside faster-whisper and WeNet, in one run, on the same audio and cores.

python -m tools.benchmark MANIFEST [--whisper base] [--wenet EXPERIMENT] [--only WORK]...

Each contender is a process of its own. WeNet has to be importable; of its experiment only the
architecture and the vocabulary are used.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import soundfile

from kasr import backend
from kasr.training.manifest import read_manifest
from tools.speed.common import CLIP

_WORK = ("clips", "long", "start", "u2pp", "training")

Results = dict[str, dict[str, float]]
"""By contender. The first is the peer that the others are compared with."""


def run(module: str, *arguments: object, **environment: str) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # Or start-up would be mostly compiling.
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def contend(name: str, *arguments: object, **environment: str) -> dict[str, float]:
    return json.loads(run(f"tools.speed.{name}", *arguments, **environment).splitlines()[-1])


def seconds(module: str, *arguments: object) -> dict[str, float]:
    """From start to exit: the median of five runs that follow a first."""
    times = []
    for _ in range(6):
        began = time.perf_counter()
        run(module, *arguments)
        times.append(time.perf_counter() - began)
    return {"seconds": sorted(times[1:])[2]}


def ours(manifest: object, preset: object, runtimes: tuple[str, ...], chunk_ms: int = 0) -> Results:
    return {
        f"kasr, {name}": contend("ours", "transcribe", manifest, preset, "int8", chunk_ms)
        if name == "int8"
        else contend("ours", "transcribe", manifest, preset, "keras", chunk_ms, KERAS_BACKEND=name)
        for name in runtimes
    }


def joined(manifest: str, minutes: float, folder: Path) -> Path:
    """A manifest of one long file, made of the clips end to end."""
    texts, count = [], 0
    with soundfile.SoundFile(folder / "long.flac", "w", 16_000, 1) as file:
        for row in itertools.cycle(read_manifest(manifest)):
            if count >= minutes * 60 * 16_000:
                break
            file.write(samples := row.read())
            count += len(samples)
            texts.append(row.text)
    (path := folder / "long.jsonl").write_text(
        json.dumps({"audio": "long.flac", "text": " ".join(texts)})
    )
    return path


def races(
    work, manifest, whisper, wenet, minutes, runtimes, folder
) -> Iterator[tuple[str, Results]]:
    if "clips" in work:
        peer = contend("whisper_peer", whisper, "clips", manifest)
        yield "Short clips", {"faster-whisper": peer} | ours(manifest, "u2_conformer", runtimes)
    if "long" in work:
        long = joined(manifest, minutes, folder)
        peer = {"faster-whisper, batched": contend("whisper_peer", whisper, "batched", long)}
        yield f"One file of {minutes:g} minutes", peer | ours(long, "u2_conformer", runtimes)
    if "start" in work:
        peer = {"faster-whisper": seconds("tools.speed.whisper_peer", whisper, "file", CLIP)}
        commands = (("transcribe", CLIP), ("--help",), ("presets",))
        yield "Start to exit", peer | {f"kasr {c[0]}": seconds("kasr", *c) for c in commands}
    if not wenet or not {"u2pp", "training"} & set(work):
        return
    contend("wenet_peer", "seed", wenet, manifest, seeded := folder / "seeded")
    for chunk_ms in (0, 640) if "u2pp" in work else ():
        peers = {
            f"WeNet, {precision}": contend(
                "wenet_peer", "transcribe", seeded, manifest, precision, chunk_ms
            )
            for precision in ("int8", "float32")
        }
        title = f"U2++ in {chunk_ms} ms chunks" if chunk_ms else "U2++, whole clips"
        results = peers | ours(manifest, seeded, runtimes, chunk_ms)
        yield title, {name: {"speed": own["speed"]} for name, own in results.items()}
    if "training" in work:
        results = {"WeNet": contend("wenet_peer", "train", seeded)}
        for name in filter(backend.installed, backend.BACKENDS):
            results[f"kasr, {name}"] = contend("ours", "train", seeded, KERAS_BACKEND=name)
        yield "U2++, training", results


@click.command(help=__doc__)
@click.argument("manifest")
@click.option("--whisper", default="base", help="A faster-whisper model's name or folder.")
@click.option("--wenet", help="A WeNet U2++ experiment's folder.")
@click.option("--minutes", default=60.0, help="Of the long file.")
@click.option("--only", "work", multiple=True, default=_WORK, type=click.Choice(_WORK))
@click.option(
    "--runtime",
    "runtimes",
    multiple=True,
    default=["int8"],
    type=click.Choice(["int8", *backend.BACKENDS]),
)
def main(**options: object) -> None:
    print("| Work | Contender | WER | Speed | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for title, results in races(**options, folder=Path(folder)):
            speeds = [own.get("speed") or 1 / own["seconds"] for own in results.values()]
            for (name, own), speed in zip(results.items(), speeds, strict=True):
                wer = f"{own['wer']:.2f}" if "wer" in own else ""
                shown = f"{speed:.1f}×" if "speed" in own else f"{own['seconds']:.2f} s"
                print(
                    f"| {title} | {name} | {wer} | {shown} | {speed / speeds[0]:.2f} |", flush=True
                )
                title = ""


if __name__ == "__main__":
    main()
