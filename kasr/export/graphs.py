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
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kasr import backend, files
from kasr.errors import KasrError
from kasr.hub.preset import Preset
from kasr.recognition.kinds import geometry_of

BUNDLED = Path(__file__).with_name("bundled")

ENCODER_METHODS = ("encode", "frontend_step", "encoder_step")
"""In a model that streams these have a file of their own, which all heads on an encoder share."""

_REVISION = 2  # Raise it when the layers' arithmetic changes.
_TRAINING_ONLY = (
    "spec_augment",
    "ctc_weight",
    "label_smoothing",
    "label_divergence",
    "training_chunks",
    "reverse_loss_weight",
    "best_alignment",
)


def file_name(preset: Preset) -> str:
    return _name(preset, preset.config["family"], preset.config["model"].keys() - _TRAINING_ONLY)


def encoder_file_name(preset: Preset) -> str:
    return _name(preset, "encoder", preset.config["model"].keys() & {"frontend", "encoder"})


def _name(preset: Preset, kind: str, keys: Iterable[str]) -> str:
    settings = {key: preset.config["model"][key] for key in keys}
    described = json.dumps([_REVISION, settings, preset.tokenizer().size], sort_keys=True)
    return f"{kind}-{hashlib.sha256(described.encode()).hexdigest()[:16]}.zip"


def find(name: str, write: Callable[[Path], object]) -> Path:
    return BUNDLED / name if (BUNDLED / name).exists() else files.cached(name, write)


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
    encoder: Path | None
    """The file of `ENCODER_METHODS`, if they have one."""

    @classmethod
    def of(cls, preset: Preset) -> "Graphs":
        def retrace(target: Path) -> None:
            trace(preset, target)

        with zipfile.ZipFile(path := find(file_name(preset), retrace)) as archive:
            index = json.loads(archive.read("index.json"))
        encoder = find(index["encoder"], retrace) if "encoder" in index else None
        return cls(path, geometry_of(index["geometry"]), index["shapes"], encoder)

    def file(self, method: str) -> Path:
        return self.encoder if self.encoder and method in ENCODER_METHODS else self.path

    def read(self, method: str) -> bytes:
        with zipfile.ZipFile(self.file(method)) as archive:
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
