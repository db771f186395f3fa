"""Puts weights into a weightless graph, the large matrices as int8."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from kasr.export.integers import IntegerGraph
from kasr.export.simplify import prune
from kasr.hub.weights import Weights

_SMALLEST_QUANTIZED = 1 << 16


def write_model(graph: bytes, weights: Weights, target: Path) -> None:
    """Write a complete model, already optimised as far as holds for any processor.

    If it multiplies integers it has an optional input, "levels": the greatest integer that an
    activation is rounded to. The default of 63 is safe everywhere; see `write_probe`.
    """
    model = onnx.load_from_string(graph)
    kernels, integers = weights | _derived_kernels(model, weights), IntegerGraph()
    for node in model.graph.node:
        kernel = kernels.get(node.input[1]) if _is_product(node) else None
        if kernel is None or kernel.size < _SMALLEST_QUANTIZED or kernel.ndim not in (2, 4):
            integers.nodes.append(node)
        elif node.op_type == "Conv":
            x, bias = node.input[0], next(iter(node.input[2:]), None)
            integers.convolve(x, kernel, bias, _options(node)["strides"], node.output[0])
        else:
            integers.multiply(node.input[0], kernel, node.output[0])

    inputs = [value for value in model.graph.input if value.name.startswith("argument_")]
    whole = helper.make_graph(
        integers.nodes, "kasr", inputs, model.graph.output, model.graph.initializer
    )
    read = prune(whole)
    if "levels" in read:
        whole.input.append(helper.make_tensor_value_info("levels", onnx.TensorProto.FLOAT, []))
    model.graph.CopyFrom(whole)
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name)
        for name, value in (weights | integers.constants).items()
        if name in read
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    _session(model, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, str(target))


def write_probe(target: Path) -> None:
    """A model that multiplies `(8, 64)` bytes by 127s.

    An x86 processor without VNNI adds each two products in 16 bits, so it errs on bytes above 128.
    """
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> probe (uint8[8, 64] x) => (int32[8, 16] y) '
        "{ y = MatMulInteger(x, kernel) }"
    )
    model.graph.initializer.append(
        numpy_helper.from_array(np.full((64, 16), 127, np.int8), "kernel")
    )
    onnx.save(model, target, "protobuf")


def _is_product(node: onnx.NodeProto) -> bool:
    """A convolution counts if it has no padding, dilation or groups."""
    if node.op_type != "Conv":
        return node.op_type == "MatMul"
    plain = {"dilations": [1, 1], "group": 1, "pads": [0] * 4, "auto_pad": b"NOTSET"}
    return (plain | _options(node)).items() >= plain.items()


def _options(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _derived_kernels(model: onnx.ModelProto, weights: Weights) -> Weights:
    """Those that the graph works out from the weights, such as a tied output layer's."""
    fixed = {tensor.name: False for tensor in model.graph.initializer} | dict.fromkeys(
        weights, True
    )
    for node in model.graph.node:
        if fixed.keys() >= set(node.input) and node.op_type != "Loop":
            fixed |= dict.fromkeys(node.output, any(fixed[name] for name in node.input))
    kernels = {node.input[1] for node in model.graph.node if _is_product(node)}
    if not (names := sorted(filter(fixed.get, kernels - weights.keys()))):
        return {}
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    part = helper.make_graph(model.graph.node, "kernels", [], outputs, model.graph.initializer)
    read = prune(part)
    part.input.extend(value for value in model.graph.input if value.name in read)
    session = _session(
        helper.make_model(part, ir_version=model.ir_version, opset_imports=model.opset_import),
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    )
    values = session.run(names, {name: weights[name] for name in read & weights.keys()})
    return dict(zip(names, values, strict=True))


def _session(model: onnx.ModelProto, level: Any, save_as: str = "") -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.optimized_model_filepath = save_as
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
