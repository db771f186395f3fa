"""The smallest model and corpus that exercise training."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import seed as seed_keras

import numpy as np

from kasr.media import read_audio
from kasr.models import U2, variables
from kasr.text import BLANK, GraphemeTokenizer

ROOT = Path(__file__).parents[2]
AUDIO = ROOT / "examples" / "audio"
CLIP = AUDIO / "young_man.flac"
LETTERS = "abcdefghijklmnopqrstuvwxyz"
# About what is said in the first 0.8 s of each clip.
OPENINGS = {"dashwood": "and mis", "young_man": "he was", "selfish": "unless", "married": "had he"}
WAVEFORM = {"type": "waveform", "width": 16, "channels": 4}
WAVEFORM |= {"kernel_sizes": [20, 16], "strides": [20, 16]}


def tiny(seed=0, letters=LETTERS, random=True, **settings):
    """With `random=False` nothing in a training step is drawn by chance."""
    seed_keras(seed)
    dropout = 0.1 if random else 0.0
    block = {"heads": 2, "hidden_width": 16, "kernel_size": 3, "dropout": dropout}
    block |= {"macaron": False, "relative_positions": False}
    defaults = {
        "frontend": {"width": 16, "bins": 16, "channels": 2},
        "encoder": {"depth": 1, "block": block, "chunk_mask": {"left_context": 32}},
        "decoder": {"width": 16, "depth": 1, "heads": 2, "hidden_width": 16, "dropout": dropout},
        "spec_augment": {"channel_span": 2} if random else {"time_share": 0, "channel_share": 0},
        "training_chunks": "dynamic" if random else None,
    }
    return U2(GraphemeTokenizer([BLANK, " ", *letters]), **defaults | settings)


def pairs():
    return [(read_audio(AUDIO / f"{name}.flac", end=0.8), text) for name, text in OPENINGS.items()]


def dataset(model, rows=1, **options):
    """Four clips, in batches of `rows`."""
    options = {"batch_seconds": 0.8 * rows, "max_buckets": 1} | options
    return model.dataset(pairs(), sample_rate=16000, **options)


def write_manifest(path, texts=None):
    texts = texts or OPENINGS.values()
    rows = [
        {"audio": str(AUDIO / f"{name}.flac"), "text": text, "end": 0.8}
        for name, text in zip(OPENINGS, texts, strict=False)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def nudge(weights):
    """Stands in for training."""
    rng = np.random.default_rng(0)
    for weight in weights:
        weight.assign_add(rng.normal(0, 0.1, tuple(weight.shape)).astype("float32"))


def assert_same_weights(first, second, tolerance=0.0):
    first, second = (variables.export(m) if isinstance(m, U2) else m for m in (first, second))
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 0, tolerance, err_msg=name)


def python(*arguments, status=0, **environment):
    """Runs a new interpreter in the repository's root."""
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling outweighs running here.
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, done.stderr
    return done
