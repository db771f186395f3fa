"""Runs the base over the training speech once, and keeps what the later stages learn from."""

import random
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from tqdm import tqdm

from kasr import backend, files
from kasr.backend import Spec, Tensor
from kasr.models import U2
from kasr.training.manifest import Utterance, read_manifest

_LONGEST_SECONDS = 16


def clips(model: U2, manifest: Path, folder: Path, number: int) -> dict[Path, Utterance]:
    """A manifest's rows in the order that they are recorded, each under its file's name."""
    rows = read_manifest(manifest)
    random.Random(0).shuffle(rows)
    named = {folder / f"{number}-{index}.npz": row for index, row in enumerate(rows)}
    return {path: row for path, row in named.items() if not model.tokenizer.missing(row.text)}


def record(model: U2, manifests: Sequence[Path], minutes: float, folder: Path) -> None:
    """For `minutes` of each manifest, a file a clip: frames, the base's output and the text."""

    def teach(samples: Tensor, lengths: Tensor) -> list[Tensor]:
        frames, lengths = model.frontend(samples, lengths)
        encoded, _ = model.encoder(frames, lengths)
        return [frames[0], encoded[0], model.ctc(encoded)[0]]

    run = backend.compile(teach, lambda: model.variables, [Spec((1, None)), Spec((1,), "int32")])
    folder.mkdir(parents=True, exist_ok=True)
    for number, manifest in enumerate(manifests):
        seconds = 0.0
        with tqdm(total=round(60 * minutes), desc=manifest.name, unit="s", mininterval=30) as bar:
            for path, row in clips(model, manifest, folder, number).items():
                samples = row.read()
                if (duration := len(samples) / model.sample_rate) > _LONGEST_SECONDS:
                    continue
                if not path.exists():
                    outputs = run(samples[None], np.array([len(samples)], np.int32))
                    frames, encoded, log_probs = map(keras.ops.convert_to_numpy, outputs)
                    with files.replacing(path) as scratch:
                        np.savez(
                            scratch,
                            frames=frames.astype(np.float16),
                            encoded=encoded.astype(np.float16),
                            log_probs=log_probs,
                            tokens=np.array(model.tokenizer.encode(row.text), np.int32),
                        )
                bar.update(round(duration))
                if (seconds := seconds + duration) >= 60 * minutes:
                    break
