"""kasr as a contender: `python -m tools.speed.ours TASK ARGUMENTS...`."""

import sys

import numpy as np

import kasr
from kasr.cli.common import import_keras, open_recognizer
from kasr.recognition.evaluation import evaluate
from tools.speed import common


def transcribe(manifest: str, preset: str, runtime: str, chunk_ms: str = "0") -> None:
    recognizer, chunk = open_recognizer(preset, runtime), int(chunk_ms) or None
    if recognizer.runtime.compiles_searches:  # Compile for every length first.
        evaluate(recognizer, kasr.training.read_manifest(manifest), chunk)
    common.report_throughput(manifest, lambda rows: evaluate(recognizer, rows, chunk).hypotheses)


def train(preset: str, precision: str = "float32") -> None:
    import_keras()
    import keras

    keras.config.set_dtype_policy(precision)
    model, rng, rows = kasr.from_preset(preset), np.random.default_rng(0), common.BATCH_ROWS
    model.compile(optimizer=keras.optimizers.Adam(1e-4, global_clipnorm=5.0))
    batch = {
        "samples": rng.normal(0, 0.1, (rows, common.BATCH_SAMPLES)).astype(np.float32),
        "sample_lengths": np.full(rows, common.BATCH_SAMPLES, np.int32),
        "tokens": rng.integers(3, 100, (rows, common.BATCH_TOKENS), np.int32),
        "token_lengths": np.full(rows, common.BATCH_TOKENS, np.int32),
    }
    common.report_steps(lambda: model.train_on_batch(batch))


if __name__ == "__main__":
    {"transcribe": transcribe, "train": train}[sys.argv[1]](*sys.argv[2:])
