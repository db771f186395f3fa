"""Named tensors on disk: safetensors files, int8 storage, and deltas over a base."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from kasr.errors import PresetError

Weights = dict[str, np.ndarray]

ENCODER = ("ctc", "encoder", "frontend")
"""The parts of a model that a head stands on."""

LORA_A, LORA_B, _SCALE = ":lora_a", ":lora_b", ":scale"


def read(path: Path) -> Weights:
    """The tensors of a file, as float32."""
    with _reading(path):
        stored = load_file(path)
    weights = {}
    for name, value in stored.items():
        if value.dtype == np.int8:
            if name + _SCALE not in stored:
                raise PresetError(f"{path}: missing tensor {name + _SCALE}")
            value = value * stored[name + _SCALE]
        if not name.endswith(_SCALE):
            weights[name] = value.astype(np.float32, copy=False)
    return weights


def names(path: Path) -> list[str]:
    """Those of a file's tensors, from its header alone."""
    with _reading(path), safe_open(path, "numpy") as file:
        return file.keys()


def write(weights: Weights, path: Path) -> None:
    # safetensors writes an array's memory as it lies, even if it is transposed.
    save_file({k: np.asarray(v, order="C") for k, v in weights.items()}, path)


def digest(path: Path) -> Any:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256")


def compress(weights: Weights) -> Weights:
    """Matrices as int8 with a scale for each column, which `read` undoes."""
    stored = {}
    for name, value in weights.items():
        if value.ndim == 2 and value.size >= 4096:
            scale = stored[name + _SCALE] = np.maximum(np.abs(value).max(axis=0), 1e-12) / 127
            value = np.round(value / scale).astype(np.int8)
        stored[name] = value
    return stored


def part(name: str) -> str:
    """The top-level layer that a tensor belongs to: "encoder", say."""
    return name.partition("/")[0]


def changed(base: Weights, weights: Weights) -> Weights:
    """The delta: those of `weights` that `base` lacks or has otherwise."""
    return {k: v for k, v in weights.items() if k not in base or not np.array_equal(v, base[k])}


def apply_delta(base: Weights, delta: Weights, source: object) -> Weights:
    """A delta's tensors join or replace the base's; a pair of LoRA factors adds its product."""
    merged = base | {k: v for k, v in delta.items() if not k.endswith((LORA_A, LORA_B))}
    for name in {k.rpartition(":")[0] for k in delta.keys() - merged.keys()}:
        for part, tensors in ((name, merged), (name + LORA_A, delta), (name + LORA_B, delta)):
            if part not in tensors:
                raise PresetError(f"{source}: missing tensor {part}")
        a, b = delta[name + LORA_A], delta[name + LORA_B]
        if (a.shape[0], b.shape[-1]) != merged[name].shape or a.shape[1:] != b.shape[:1]:
            raise PresetError(f"{source}: the LoRA factors of {name} do not fit its shape")
        merged[name] = merged[name] + a @ b
    return merged


def check(weights: Weights, shapes: Mapping[str, tuple[int, ...]], source: object) -> None:
    """Name every tensor that is missing, extra, misshapen or not finite."""
    problems = [f"missing tensor {name}" for name in shapes if name not in weights]
    for name, value in weights.items():
        if name not in shapes:
            problems.append(f"unexpected tensor {name}")
        elif value.shape != tuple(shapes[name]):
            problems.append(f"{name} has shape {value.shape}, not {tuple(shapes[name])}")
        elif not np.isfinite(value).all():
            problems.append(f"{name} holds NaN or infinity")
    if problems:
        raise PresetError("\n  ".join([f"{source}: the weights do not fit the model:", *problems]))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise PresetError(f"{path} is not a whole safetensors file: {error}") from error
