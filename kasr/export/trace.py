"""Turns a model's `Network` methods into ONNX graphs that take their weights as inputs.

Run as `python -m kasr.export.trace PRESET_FOLDER TARGET`, on TensorFlow.
"""

import dataclasses
import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import keras
import onnx
import tensorflow as tf
import tf2onnx

from kasr import models
from kasr.backend import Spec
from kasr.hub.preset import Preset
from kasr.models import variables

_OPSET = 18


def write_graphs(model: models.SpeechModel, target: Path) -> None:
    shapes = {name: tuple(variable.shape) for name, variable in variables.named(model).items()}
    index = {"geometry": dataclasses.asdict(model.geometry), "shapes": shapes}
    with zipfile.ZipFile(target, "w") as archive:

        def add(name: str, content: str | bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)

        add("index.json", json.dumps(index))
        for method, signature in model.geometry.signatures().items():
            add(f"{method}.onnx", trace(model, method, signature).SerializeToString())


def trace(model: models.SpeechModel, method: str, signature: list[Spec]) -> onnx.ModelProto:
    """The graph's first inputs are the method's arguments; the rest are named after weights."""
    named, count = variables.named(model), len(signature)

    def call(*inputs: Any) -> list[Any]:
        with keras.StatelessScope(list(zip(named.values(), inputs[count:], strict=True))):
            return list(getattr(model, method)(*inputs[:count]))

    specs = [tf.TensorSpec(*spec, name=f"argument_{i}") for i, spec in enumerate(signature)]
    specs += [tf.TensorSpec(variable.shape, name=name) for name, variable in named.items()]
    function = tf.function(call, autograph=False).get_concrete_function(*specs)
    inputs = [tensor.name for tensor in function.inputs]
    # tf2onnx's optimisers are left out: they take minutes, and break reshapes of dynamic shape.
    graph = tf2onnx.tfonnx.process_tf_graph(
        function.graph,
        opset=_OPSET,
        input_names=inputs,
        output_names=[tensor.name for tensor in function.outputs],
        tensors_to_rename={name: spec.name for name, spec in zip(inputs, specs, strict=True)},
    )
    return graph.make_model(method)


if __name__ == "__main__":
    write_graphs(models.skeleton(Preset.open(sys.argv[1])), Path(sys.argv[2]))
