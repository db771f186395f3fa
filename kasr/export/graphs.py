"""The weightless graphs of an architecture.

Tracing needs TensorFlow and half a minute, so the graphs of bundled architectures come with kasr,
and serve every model fine-tuned from them. They never come from a preset: a graph is code.
"""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kasr import backend, files
from kasr.errors import KasrError
from kasr.hub.preset import Preset
from kasr.recognition.kinds import geometry_of

BUNDLED = Path(__file__).with_name("bundled")

_REVISION = 1  # Raise it when the layers' arithmetic or the quantisation changes.
_TRAINING_ONLY = (
    "spec_augment",
    "ctc_weight",
    "label_smoothing",
    "label_divergence",
    "training_chunks",
    "reverse_loss_weight",
)


def file_name(preset: Preset) -> str:
    settings = {k: v for k, v in preset.config["model"].items() if k not in _TRAINING_ONLY}
    described = json.dumps([_REVISION, settings, preset.tokenizer().size], sort_keys=True)
    return f"{preset.config['family']}-{hashlib.sha256(described.encode()).hexdigest()[:16]}.zip"


def available(preset: Preset) -> bool:
    return (BUNDLED / file_name(preset)).exists() or _can_trace()


def _can_trace() -> bool:
    return backend.installed("tensorflow") and backend.installed("tf2onnx")


@dataclass(frozen=True)
class Graphs:
    path: Path
    geometry: Any
    shapes: dict[str, tuple[int, ...]]
    """Those of the weights."""

    @classmethod
    def of(cls, preset: Preset) -> "Graphs":
        path = BUNDLED / file_name(preset)
        if not path.exists():
            path = files.cached(path.name, lambda target: trace(preset, target))
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read("index.json"))
        return cls(path, geometry_of(index["geometry"]), index["shapes"])

    def read(self, method: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(f"{method}.onnx")


def trace(preset: Preset, target: Path) -> None:
    """In a process of its own, since this one may have Keras on another backend."""
    if not _can_trace():
        raise KasrError(
            f"{preset.handle} has an architecture or a vocabulary of its own, and exporting it to "
            "int8 needs TensorFlow and tf2onnx. Install them, or use the keras runtime."
        )
    print(f"Exporting {preset.handle}. This is done once.", file=sys.stderr)
    tracing = subprocess.run(
        [sys.executable, "-P", "-m", "kasr.export.trace", preset.folder, target],
        env=os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    if tracing.returncode:
        reason = tracing.stderr.strip().rpartition("\n")[2]
        raise KasrError(f"{preset.handle} could not be exported: {reason}")
