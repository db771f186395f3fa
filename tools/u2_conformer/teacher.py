"""Runs the base over the training speech once, and keeps what both later stages learn from."""

import random
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from tqdm import tqdm

from kasr import backend, files
from kasr.backend import Spec, Tensor
from kasr.models import U2
from kasr.training.manifest import read_manifest

_LONGEST_SECONDS = 16


def record(model: U2, manifests: Sequence[Path], minutes: float, folder: Path) -> list[Path]:
    """For `minutes` of each manifest, a file a clip: frames, the base's output and the text."""

    def teach(samples: Tensor, lengths: Tensor) -> list[Tensor]:
        frames, lengths = model.frontend(samples, lengths)
        encoded, _ = model.encoder(frames, lengths)
        return [frames[0], encoded[0], model.ctc(encoded)[0]]

    run = backend.compile(teach, lambda: model.variables, [Spec((1, None)), Spec((1,), "int32")])
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, manifest in enumerate(manifests):
        utterances, seconds = read_manifest(manifest), 0.0
        random.Random(0).shuffle(utterances)
        with tqdm(total=round(60 * minutes), desc=manifest.name, unit="s", mininterval=30) as bar:
            for index, utterance in enumerate(utterances):
                samples = utterance.read()
                duration = len(samples) / model.sample_rate
                if duration > _LONGEST_SECONDS or model.tokenizer.missing(utterance.text):
                    continue
                paths.append(folder / f"{number}-{index}.npz")
                if not paths[-1].exists():
                    outputs = run(samples[None], np.array([len(samples)], np.int32))
                    frames, encoded, log_probs = map(keras.ops.convert_to_numpy, outputs)
                    with files.replacing(paths[-1]) as scratch:
                        np.savez(
                            scratch,
                            frames=frames.astype(np.float16),
                            encoded=encoded.astype(np.float16),
                            log_probs=log_probs,
                            tokens=np.array(model.tokenizer.encode(utterance.text), np.int32),
                        )
                bar.update(round(duration))
                if (seconds := seconds + duration) >= 60 * minutes:
                    break
    return paths
