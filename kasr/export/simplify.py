"""Rids a traced graph of its bookkeeping.

Most nodes of a trace only work out shapes, and in a stream's small steps they cost as much as the
arithmetic.
"""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx
from onnx import numpy_helper

_LINEAR = re.compile(rb"([a-h]*)i,io->\1o")

Size = int | tuple[str, int]
"""A number, or a tensor's name and one of its axes."""


def simplify(graph: onnx.GraphProto, rank: Callable[[str], int | None]) -> None:
    _name_products(graph)
    _fix_reshapes(graph, rank)
    _merge_repeats(graph)
    prune(graph)


def prune(graph: onnx.GraphProto) -> set[str]:
    """Drop what no output depends on. Returns the names that are still read."""
    read = {value.name for value in graph.output}
    for position in reversed(range(len(graph.node))):
        if read.isdisjoint(graph.node[position].output):
            del graph.node[position]
        else:
            read.update(name for node in _within([graph.node[position]]) for name in node.input)
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name not in read:
            del graph.initializer[position]
    return read


def _within(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Also those in the body of a loop, which may read from outside it."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _within(attribute.g.node)


def _name_products(graph: onnx.GraphProto) -> None:
    for node in _within(graph.node):
        if node.op_type == "Einsum" and _LINEAR.fullmatch(node.attribute[0].s):
            node.op_type = "MatMul"
            del node.attribute[:]


def _fix_reshapes(graph: onnx.GraphProto, rank: Callable[[str], int | None]) -> None:
    """Give a constant target to each reshape that only keeps some axes, which ONNX writes as 0."""
    sizes: dict[str, list[Size]] = {
        tensor.name: numpy_helper.to_array(tensor).ravel().tolist()
        for tensor in graph.initializer
        if tensor.data_type in (tensor.INT32, tensor.INT64) and len(tensor.dims) < 2
    }
    for node in graph.node:
        match node.op_type, [sizes.get(name) for name in node.input]:
            case "Shape", _ if count := rank(node.input[0]):
                sizes[node.output[0]] = [(node.input[0], axis) for axis in range(count)]
            case (("Cast" | "Squeeze" | "Unsqueeze"), [list(own), *_]):
                sizes[node.output[0]] = own
            case "Slice", [list(own), [int(start)], [int(end)], [0]]:
                sizes[node.output[0]] = own[start:end]
            case "Concat", parts if None not in parts:
                sizes[node.output[0]] = [size for part in parts for size in part or ()]
            case "Reshape", [_, list(own)] if 0 not in own:
                target = [0 if n == (node.input[0], axis) else n for axis, n in enumerate(own)]
                if all(isinstance(size, int) for size in target):
                    node.input[1] = name = f"{node.output[0]}:target"
                    graph.initializer.append(
                        numpy_helper.from_array(np.array(target, np.int64), name)
                    )


def _merge_repeats(graph: onnx.GraphProto) -> None:
    """Each constant, and each operation on the same inputs, is kept once."""
    first: dict[object, list[str]] = {}
    renamed: dict[str, str] = {}
    for tensor in graph.initializer:
        value = numpy_helper.to_array(tensor)
        key: object = value.dtype, value.shape, value.tobytes()
        (renamed[tensor.name],) = first.setdefault(key, [tensor.name])
    for node in graph.node:
        for own in _within([node]):
            own.input[:] = [renamed.get(name, name) for name in own.input]
        options = sorted(attribute.SerializeToString() for attribute in node.attribute)
        key = node.op_type, len(node.output), *node.input, *options
        renamed |= zip(node.output, first.setdefault(key, list(node.output)), strict=True)
