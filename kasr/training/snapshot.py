"""Variables in a safetensors file, with a note of whose they are."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from kasr import files
from kasr.errors import InputError, KasrError

Groups = Mapping[str, Sequence[keras.Variable]]


def identity(model: keras.Model) -> dict[str, str]:
    """Digests of all that a snapshot leaves out, and so needs to find unchanged."""
    layout = [(v.path.partition("/")[2], tuple(v.shape)) for v in model.trainable_weights]
    frozen = hashlib.sha256()
    for variable in _frozen(model):
        frozen.update(_array(variable).data)
    tokenizer = getattr(model, "tokenizer", None)
    return {
        "vocabulary": _digest(tokenizer and tokenizer.get_config()),
        "set of trainable weights": _digest(layout),
        "set of frozen weights": frozen.hexdigest(),
    }


def running_state(model: keras.Model) -> list[keras.Variable]:
    """What a step may change without a gradient: random seeds, and statistics."""
    frozen = set(map(id, _frozen(model)))
    return [v for v in model.non_trainable_variables if id(v) not in frozen]


def own_randomness(model: keras.Model) -> None:
    """On PyTorch, dropout that was given no seed bypasses its generator for a global one."""
    for layer in model._flatten_layers():
        for generator in layer._seed_generators:
            if generator._initial_seed is None:
                generator._initial_seed = 0  # Only a mark: its state is already drawn.


def write(path: Path, groups: Groups, note: Mapping[str, Any]) -> None:
    """Variables go by position: the names of seed generators differ from process to process."""
    tensors = {
        f"{group}/{index}": _array(variable)
        for group, variables in groups.items()
        for index, variable in enumerate(variables)
    }
    if not all(np.isfinite(v).all() for name, v in tensors.items() if name.startswith("weights/")):
        raise KasrError(
            f"Training has diverged: the weights hold NaN or infinity, so {path} was left as it "
            "was. Lower the learning rate."
        )
    with files.replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {"kasr": json.dumps(note)}))


@dataclass(frozen=True)
class Snapshot:
    path: Path
    note: dict[str, Any]
    tensors: dict[str, np.ndarray]

    @classmethod
    def read(cls, path: Path, expected: Mapping[str, Any]) -> "Snapshot":
        """Refuses a file whose note disagrees with `expected` about whose it is."""
        try:
            with safe_open(path, "numpy") as file:
                note = json.loads((file.metadata() or {})["kasr"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a whole kasr checkpoint: {error}") from error
        expected = json.loads(json.dumps(expected))
        if differing := [key for key in expected if note["identity"].get(key) != expected[key]]:
            raise InputError(
                f"{path} belongs to a run with another {', '.join(differing)}. Go on with that "
                f"run's settings, use another folder, or delete {path.parent} to start again."
            )
        return cls(path, note, tensors)

    def values(self, group: str, variables: Sequence[keras.Variable]) -> list[np.ndarray]:
        count = sum(name.startswith(f"{group}/") for name in self.tensors)
        values = [self.tensors[f"{group}/{index}"] for index in range(count)]
        if [value.shape for value in values] != [tuple(v.shape) for v in variables]:
            raise InputError(f"{self.path} belongs to a run with other {group} variables.")
        # The type of a seed depends on the backend.
        return [value.astype(v.dtype) for value, v in zip(values, variables, strict=True)]

    def restore(self, groups: Groups) -> None:
        """Sets every variable, or none."""
        values = {group: self.values(group, variables) for group, variables in groups.items()}
        for group, variables in groups.items():
            for variable, value in zip(variables, values[group], strict=True):
                variable.assign(value)


def _frozen(model: keras.Model) -> list[keras.Variable]:
    """Weights that were made to be trained, and are not."""
    layers = model._flatten_layers()
    return [v for layer in layers for v in layer._trainable_variables if not v.trainable]


def _array(variable: keras.Variable) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(variable), order="C")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
