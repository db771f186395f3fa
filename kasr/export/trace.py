"""Turns a model's `Network` methods into ONNX graphs that take their weights as inputs.

Run as `python -m kasr.export.trace PRESET_FOLDER TARGET`, on TensorFlow.
"""

import dataclasses
import json
import sys
import zipfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import onnx
import tensorflow as tf
import tf2onnx

from kasr import backend, models
from kasr.backend import Spec
from kasr.errors import InputError
from kasr.export import graphs
from kasr.export.simplify import simplify
from kasr.hub.preset import Preset
from kasr.models import variables

_OPSET = 18


def write_graphs(preset: Preset, target: Path) -> None:
    """The file that `target` is named after: the family's, or its encoder's."""
    model, encoder = models.skeleton(preset), graphs.encoder_file_name(preset)
    if not isinstance(model, models.SpeechModel):
        raise InputError("it recognises no speech")
    shapes = {name: tuple(variable.shape) for name, variable in variables.named(model).items()}
    index: dict[str, Any] = {"geometry": dataclasses.asdict(model.geometry), "shapes": shapes}
    methods = model.geometry.signatures()

    def write(methods: dict[str, list[Spec]], path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            contents = {
                f"{k}.onnx": trace(model, k, v).SerializeToString() for k, v in methods.items()
            }
            for name, content in {"index.json": json.dumps(index).encode(), **contents}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)

    if isinstance(model, models.EncoderModel) and model.geometry.streams:
        shared, index["encoder"] = (
            {name: methods.pop(name) for name in graphs.ENCODER_METHODS},
            encoder,
        )
        if target.name.endswith(encoder):
            methods = shared
        else:
            graphs.find(encoder, partial(write, shared))
    write(methods, target)


def trace(model: models.SpeechModel, method: str, signature: list[Spec]) -> onnx.ModelProto:
    """The graph's first inputs are the method's arguments; the rest are named after weights."""
    named, count = variables.named(model), len(signature)

    def call(*inputs: Any) -> list[Any]:
        with keras.StatelessScope(list(zip(named.values(), inputs[count:], strict=True))):
            return list(getattr(model, method)(*inputs[:count]))

    specs = [tf.TensorSpec(*spec, name=f"argument_{i}") for i, spec in enumerate(signature)]
    specs += [tf.TensorSpec(variable.shape, name=name) for name, variable in named.items()]
    with mock.patch.object(backend, "fused_lstm", _mark_lstm):
        function = tf.function(call, autograph=False).get_concrete_function(*specs)
    inputs = [tensor.name for tensor in function.inputs]
    # tf2onnx's optimisers are left out: they take minutes, and break reshapes of dynamic shape.
    graph = tf2onnx.tfonnx.process_tf_graph(
        function.graph,
        opset=_OPSET,
        custom_op_handlers={"PyFunc": (_name_lstm, [])},
        input_names=inputs,
        output_names=[tensor.name for tensor in function.outputs],
        tensors_to_rename={name: spec.name for name, spec in zip(inputs, specs, strict=True)},
    )
    for node in graph.get_nodes():
        if node.type == "Identity":  # Once a loop's list of inputs, and still holding their shape.
            graph.replace_inputs(node, node.input[:1])
    traced = graph.make_model(method)
    simplify(traced.graph, lambda name: graph.get_rank(name))
    return traced


def _mark_lstm(x: Any, kernel: Any, recurrent_kernel: Any, bias: Any) -> Any:
    """An operation that never runs, with the arguments of ONNX's LSTM. A loop is far slower."""

    def reordered(weights: Any) -> Any:
        entering, forgetting, content, leaving = tf.split(tf.transpose(weights), 4)
        return tf.concat([entering, leaving, forgetting, content], 0)[None]

    kernels = map(reordered, (kernel, recurrent_kernel))
    biases = tf.concat([reordered(bias), tf.zeros_like(bias)[None]], 1)
    arguments = [tf.transpose(x, [1, 0, 2]), *kernels, biases]
    (outputs,) = tf.raw_ops.PyFunc(input=arguments, token="LSTM", Tout=[tf.float32])
    outputs.set_shape([x.shape[1], 1, x.shape[0], recurrent_kernel.shape[0]])
    return tf.transpose(tf.squeeze(outputs, 1), [1, 0, 2])


def _name_lstm(graph: Any, node: Any, *_: object) -> None:
    node.type = "LSTM"
    node.attr.clear()
    node.set_attr("hidden_size", graph.get_shape(node.output[0])[-1])


if __name__ == "__main__":
    write_graphs(Preset.open(sys.argv[1]), Path(sys.argv[2]))
