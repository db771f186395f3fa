"""Training throughput on each backend, and the input pipeline's share of a step.

python -m tools.benchmark_training MANIFEST [--preset P] [--backend B]...
"""

import itertools
import json
import os
import subprocess
import sys
import time
from typing import Any

import click

import kasr
from kasr import backend
from kasr.cli import common

_HEADER = """\
| Backend | Audio seconds a second | Step | First pass | Input work | Input wait |
|---|--:|--:|--:|--:|--:|"""
_ROW = "| {backend} | {speed:.1f} | {step:.2f} s | {first_pass:.0f} s | {work:.1%} | {wait:.1%} |"


def measure(
    manifest: str, preset: str, rows: int, buckets: int, lora_rank: int, **options: Any
) -> dict[str, Any]:
    """Fits two epochs and times the second, in which nothing is left to compile."""
    import keras

    if options.pop("mixed_precision"):
        keras.config.set_dtype_policy("mixed_bfloat16")
    model = kasr.from_preset(preset)
    if lora_rank:
        model.enable_lora(lora_rank)
    utterances = kasr.training.read_manifest(manifest)[:rows]
    data = model.dataset(utterances, max_buckets=buckets, on_error="skip", **options)
    model.compile(optimizer=keras.optimizers.AdamW(1e-4, global_clipnorm=1.0))

    waits, marks, batches = [], [], data.get_numpy_iterator

    def timed_batches() -> Any:
        source = batches()
        while True:
            began = time.perf_counter()
            if (batch := next(source, None)) is None:
                return
            waits.append(time.perf_counter() - began)
            yield batch

    def mark(*_: Any) -> None:
        marks.append(time.perf_counter())

    data.get_numpy_iterator = timed_batches  # type: ignore[method-assign]
    clock = keras.callbacks.LambdaCallback(on_epoch_begin=mark, on_epoch_end=mark)
    model.fit(data, epochs=2, callbacks=[clock], verbose=0)
    first_pass, _, epoch = (end - start for start, end in itertools.pairwise(marks))

    began = time.perf_counter()
    samples = sum(int(data.batch(1, i)[0]["sample_lengths"].sum()) for i in range(len(data)))
    work = time.perf_counter() - began
    return {
        "backend": backend.name(),
        "speed": samples / model.sample_rate / epoch,
        "step": epoch / len(data),
        "first_pass": first_pass,
        "work": work / epoch,
        "wait": sum(waits[-len(data) :]) / epoch,
    }


@click.command(context_settings={"show_default": True})
@click.argument("manifest", type=click.Path(exists=True))
@common.preset_option
@click.option("--backend", "backends", multiple=True, type=click.Choice(backend.BACKENDS))
@click.option("--rows", default=100, help="How many of the manifest's first rows to use.")
@click.option("--buckets", default=2)
@click.option("--batch-seconds", default=12.0)
@click.option("--lora-rank", default=16)
@click.option("--augment", is_flag=True)
@click.option("--mixed-precision", is_flag=True)
@click.option("--worker", hidden=True)
def main(backends: tuple[str, ...], worker: str | None, **options: Any) -> None:
    """Print a table with a row for each installed backend.

    "First pass" includes compiling. "Input work" is the time to decode, augment and batch on one
    thread, and "input wait" the time that training stood waiting for it; both as shares of a step.
    """
    if worker:
        common.import_keras()
        click.echo(_ROW.format(**measure(**json.loads(worker))))
        return
    click.echo(_HEADER)
    for name in backends or filter(backend.installed, backend.BACKENDS):
        # A process has one backend for life.
        command = [sys.executable, __file__, options["manifest"], "--worker", json.dumps(options)]
        subprocess.run(command, env=os.environ | {"KERAS_BACKEND": name}, check=True)


if __name__ == "__main__":
    main()
