"""Long and live audio, made of a manifest's clips joined end to end.

python -m tools.benchmark_long offline MANIFEST... [--repeats 3]
python -m tools.benchmark_long live MANIFEST...
python -m tools.benchmark_long streams MANIFEST... [--count N]...
python -m tools.benchmark_long boundaries ISOLATED_WORDS_MANIFEST
"""

import itertools
import resource
import tempfile
import time

import click
import numpy as np
import soundfile

import kasr
from kasr.media import read_blocks
from kasr.text import error_rates
from kasr.training.corpus import gather

_RATE, _CHUNK = 16_000, 10_240

main = click.Group(help=__doc__)


def wer(recognizer, rows, text: str) -> str:
    said = " ".join(recognizer.tokenizer.normalize(row.text) for row in rows)
    return f"WER {error_rates(said, text).words.rate:.2f}"


@main.command()
@click.argument("manifests", nargs=-1, required=True)
@click.option("--repeats", default=1)
def offline(manifests: tuple[str, ...], repeats: int) -> None:
    """Processor time and peak memory after each twenty minutes of one file, then its WER."""
    recognizer, rows = kasr.from_preset("u2_conformer", "int8"), gather(manifests) * repeats

    def report(samples: int) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        seconds = time.process_time() - began
        print(f"{samples // _RATE // 60} min: {seconds:.0f} core-seconds, {peak} MB", flush=True)

    def watched(path: str):
        samples = 0
        for block in read_blocks(path):
            yield block
            if (samples := samples + len(block)) % (1200 * _RATE) < len(block):
                report(samples)

    with tempfile.NamedTemporaryFile(suffix=".flac") as file:
        with soundfile.SoundFile(file.name, "w", _RATE, 1) as joined:
            for row in rows:
                joined.write(row.read())
        began = time.process_time()
        ((transcript, _),) = recognizer.transcribe_each([watched(file.name)])
    report(round(transcript.duration * _RATE))
    print(wer(recognizer, rows, transcript.text))


@main.command()
@click.argument("manifests", nargs=-1, required=True)
def live(manifests: tuple[str, ...]) -> None:
    """The WER of one stream at 640 ms, and how long `feed` takes with and without an endpoint."""
    recognizer, rows = kasr.from_preset("u2_conformer", "int8"), gather(manifests)
    stream, finals = recognizer.stream(640), 0
    samples = np.concatenate([row.read() for row in rows])
    delays: dict[str, list[float]] = {"chunk": [], "chunk with an endpoint": []}
    for block in np.split(samples, range(_CHUNK, len(samples), _CHUNK)):
        began = time.perf_counter()
        segments = stream.feed(block).segments
        delay, before = time.perf_counter() - began, finals
        finals = sum(segment.final for segment in segments)
        delays["chunk with an endpoint" if finals > before else "chunk"].append(1000 * delay)
    print(f"{len(samples) / _RATE / 60:.0f} min: {wer(recognizer, rows, stream.finish().text)}")
    for name, values in delays.items():
        median, slow = np.percentile(values, [50, 95])
        print(f"{name}: median {median:.0f} ms, 95th percentile {slow:.0f} ms")


@main.command()
@click.argument("manifests", nargs=-1, required=True)
@click.option("--count", "counts", multiple=True, default=[8])
@click.option("--preset", default="u2_conformer")
@click.option("--seconds", default=20)
def streams(manifests: tuple[str, ...], counts: tuple[int, ...], preset: str, seconds: int) -> None:
    """How many streams at 640 ms these cores keep up with, fed together and one by one."""
    recognizer = kasr.from_preset(preset, "int8")
    samples = np.concatenate([row.read() for row in gather(manifests)])
    recognizer.transcribe(samples[: 5 * _RATE], sample_rate=_RATE, chunk_ms=640)
    ways = {
        "together": kasr.feed_streams,
        "one by one": lambda blocks: [s.feed(b) for s, b in blocks.items()],
    }
    for count, (name, feed) in itertools.product(counts, ways.items()):
        live, began = [recognizer.stream(640) for _ in range(count)], time.perf_counter()
        audio = np.resize(samples, (count, seconds * _RATE // _CHUNK, _CHUNK))
        for blocks in audio.swapaxes(0, 1):
            feed(dict(zip(live, blocks, strict=True)))
        held = audio.size / _RATE / (time.perf_counter() - began)
        print(f"{count} streams, {name}: {held:.1f} in real time", flush=True)


@main.command()
@click.argument("manifest")
def boundaries(manifest: str) -> None:
    """How far word times lie from the edges of one-word clips, joined with gaps of 0.1 to 0.6 s."""
    recognizer, rows = kasr.from_preset("u2_conformer", "int8"), gather(manifest)
    rng, misses = np.random.default_rng(0), []
    for first in range(0, len(rows), 10):
        parts, truth = [], []
        for row in rng.permutation(rows[first : first + 10]):
            parts += [np.zeros(rng.integers(1600, 9600), np.float32), row.read()]
            end = sum(map(len, parts)) / _RATE
            truth.append((row.text, end - len(parts[-1]) / _RATE, end))
        for word in recognizer.transcribe(np.concatenate(parts), sample_rate=_RATE).words:
            text, start, end = min(truth, key=lambda t: abs(t[1] + t[2] - word.start - word.end))
            if text == word.word:
                misses.append((abs(word.start - start), abs(word.end - end)))
    starts, ends = 1000 * np.median(misses, axis=0)
    print(
        f"{len(misses)} words recognised: median {starts:.0f} ms at starts, {ends:.0f} ms at ends"
    )


if __name__ == "__main__":
    main()
