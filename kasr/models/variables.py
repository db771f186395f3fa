"""A model's weights by name: moving them in and out, and choosing those that train."""

from collections.abc import Collection
from typing import Any, TypeVar

import keras
import numpy as np

from kasr.hub import weights
from kasr.hub.weights import Weights
from kasr.layers.basic import Linear

L = TypeVar("L")

# On TensorFlow, `layer.trainable = x` does nothing if the flag already `is` x. A partly frozen
# layer gets a flag that is true and yet neither True nor False, so that both assignments act.
_PARTLY_TRAINABLE = 1


def layers_of(root: keras.Layer, kind: type[L]) -> list[L]:
    return [layer for layer in root._flatten_layers() if isinstance(layer, kind)]


def name_of(variable: keras.Variable) -> str:
    """Its path without the model's own name: "encoder/block_0/attention/key/bias"."""
    return variable.path.partition("/")[2]


def named(model: keras.Model) -> dict[str, keras.Variable]:
    """The variables that a preset holds."""
    return {name_of(v): v for v in model.weights if not v.name.startswith("lora_kernel")}


def export(model: keras.Model, merge_lora: bool = True) -> Weights:
    """All weights as arrays. LoRA factors are merged in, or else listed as a delta lists them."""
    tensors = {name: _array(variable) for name, variable in named(model).items()}
    for layer in layers_of(model, Linear):
        if layer.lora_enabled:
            name, scale = name_of(layer._kernel), layer.lora_alpha / layer.lora_rank
            tensors[name + weights.LORA_A] = _array(layer.lora_kernel_a)
            tensors[name + weights.LORA_B] = _array(layer.lora_kernel_b) * scale
    return weights.apply_delta({}, tensors, model.name) if merge_lora else tensors


def assign(model: keras.Model, tensors: Weights, source: object) -> None:
    """Set every weight, or none if any tensor is missing, extra or misshapen."""
    variables = named(model)
    weights.check(tensors, {name: v.shape for name, v in variables.items()}, source)
    for name, variable in variables.items():
        variable.assign(tensors[name])


def transplant(old: Any, new: Any) -> None:
    """Copy the weights to a model that has another tokenizer, and perhaps fewer layers."""
    tensors, fresh = export(old), export(new)
    old_ids = {token: i for i, token in enumerate(old.tokenizer.tokens)}
    shared = {i: old_ids[t] for i, t in enumerate(new.tokenizer.tokens) if t in old_ids}
    for layer in new.vocabulary_layers():
        for name in map(name_of, layer.weights):
            axis = 0 if isinstance(layer, keras.layers.Embedding) else -1
            kept = np.take(tensors[name], list(shared.values()), axis)
            np.moveaxis(fresh[name], axis, 0)[list(shared)] = np.moveaxis(kept, axis, 0)
            tensors[name] = fresh[name]
    assign(new, {name: tensors[name] for name in fresh}, "the old model")


def frozen(model: keras.Model) -> set[str]:
    return {name_of(v) for v in model.weights if not v.trainable}


def freeze_only(model: keras.Model, names: Collection[str]) -> None:
    """Freeze these weights and thaw the others, keeping each layer's `trainable` flag in step."""
    layers = layers_of(model, keras.Layer)
    learnable = {id(v): v for layer in layers for v in layer._trainable_variables}
    for variable in learnable.values():
        variable.trainable = name_of(variable) not in names
    for layer in layers:
        states = {v.trainable for v in layer.weights if id(v) in learnable}
        layer._trainable = _PARTLY_TRAINABLE if len(states) == 2 else False not in states


def _array(variable: keras.Variable) -> np.ndarray:
    return np.array(keras.ops.convert_to_numpy(variable), np.float32, order="C")
