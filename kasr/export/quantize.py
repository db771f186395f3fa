"""Puts weights into a weightless graph, the large matrices as int8."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from scipy.linalg import hadamard

from kasr.hub.weights import Weights

_SMALLEST_QUANTIZED = 1 << 16
_ROTATED = 16


def write_model(graph: bytes, weights: Weights, target: Path) -> None:
    """Write a complete model, already optimised as far as holds for any processor.

    If it multiplies integers it has an optional input, "levels": the greatest integer that an
    activation is rounded to. The default of 63 is safe everywhere; see `write_probe`.
    """
    model = onnx.load_from_string(graph)
    # A tied output layer multiplies by the embeddings, transposed.
    flipped = [n for n in model.graph.node if n.op_type == "Transpose" and n.input[0] in weights]
    kernels = weights | {node.output[0]: weights[node.input[0]].T for node in flipped}
    constants = {"row_axis": np.array([1]), "one": np.float32(1), "tiny": np.float32(1e-20)}
    nodes = [
        _node("Add", ["levels", "one"], "middle"),
        _node("Cast", ["middle"], "zero_point", to=onnx.TensorProto.UINT8),
    ]
    rounded: set[str] = set()
    for node in model.graph.node:
        kernel = kernels.get(node.input[1]) if node.op_type == "MatMul" else None
        if kernel is None or kernel.ndim != 2 or kernel.size < _SMALLEST_QUANTIZED:
            nodes.append(node)
            continue
        (x, name), size = node.input, math.gcd(len(kernel), _ROTATED)
        constants |= _rounded_columns(name, kernel, size)
        nodes += [] if x in rounded else _rounded_rows(x, size)
        nodes += _product(x, name, node.output[0])
        rounded.add(x)

    read = {value.name for value in model.graph.output}
    needed = []
    for node in reversed(nodes):
        if not read.isdisjoint(node.output):
            needed.append(node)
            read.update(_inputs(node))
    inputs = [value for value in model.graph.input if value.name.startswith("argument_")]
    inputs += [helper.make_tensor_value_info("levels", onnx.TensorProto.FLOAT, [])] * (
        "levels" in read
    )
    constants |= weights | {"levels": np.float32(63)}
    initializers = [
        numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items() if k in read
    ]
    model.graph.CopyFrom(
        helper.make_graph(
            needed[::-1],
            "kasr",
            inputs,
            model.graph.output,
            [*model.graph.initializer, *initializers],
        )
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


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


def _rounded_columns(name: str, kernel: np.ndarray, size: int) -> Weights:
    """Both sides of a product are first rotated, `size` channels at a time.

    That leaves the product as it was, but spreads out the few large values that would otherwise set
    a scale (Ashkboos et al. 2024, "QuaRot").
    """
    rotation = (hadamard(size) / size**0.5).astype(np.float32)
    kernel = (rotation @ kernel.reshape(-1, size, kernel.shape[1])).reshape(kernel.shape)
    scales = np.maximum(np.abs(kernel).max(axis=0), 1e-12) / 127
    return {
        f"{name}:int8": np.round(kernel / scales).astype(np.int8),
        f"{name}:scales": scales,
        f"rotation_{size}": rotation,
        f"groups_{size}": np.array([-1, size]),
    }


def _rounded_rows(x: str, size: int) -> list[onnx.NodeProto]:
    """Each row has a scale of its own. With one for all, a few loud frames drown the words."""
    return [
        _node("Shape", [x], f"{x}:shape"),
        _node("Reshape", [x, f"groups_{size}"], f"{x}:groups"),
        _node("MatMul", [f"{x}:groups", f"rotation_{size}"], f"{x}:turned"),
        _node("Reshape", [f"{x}:turned", f"{x}:shape"], f"{x}:rows"),
        _node("ReduceMax", [f"{x}:rows", "row_axis"], f"{x}:max", keepdims=0),
        _node("ReduceMin", [f"{x}:rows", "row_axis"], f"{x}:min", keepdims=0),
        _node("Neg", [f"{x}:min"], f"{x}:-min"),
        _node("Max", [f"{x}:max", f"{x}:-min", "tiny"], f"{x}:peak"),
        _node("Div", [f"{x}:peak", "levels"], f"{x}:scale"),
        _node("Shape", [f"{x}:scale"], f"{x}:count"),
        _node("Expand", ["zero_point", f"{x}:count"], f"{x}:zeros"),
        _node("QuantizeLinear", [f"{x}:rows", f"{x}:scale", f"{x}:zeros"], f"{x}:uint8", axis=0),
        _node("Unsqueeze", [f"{x}:scale", "row_axis"], f"{x}:scales"),
    ]


def _product(x: str, kernel: str, y: str) -> list[onnx.NodeProto]:
    inputs = [f"{x}:uint8", f"{kernel}:int8", "one", f"{kernel}:scales", "zero_point"]
    return [
        _node("MatMulIntegerToFloat", inputs, f"{y}:unscaled", domain="com.microsoft"),
        _node("Mul", [f"{y}:unscaled", f"{x}:scales"], y),
    ]


def _node(kind: str, inputs: list[str], output: str, **options: Any) -> onnx.NodeProto:
    return helper.make_node(kind, inputs, [output], output, **options)


def _inputs(node: onnx.NodeProto) -> Iterator[str]:
    """Also those that a loop's body takes from outside."""
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from _inputs(inner)
