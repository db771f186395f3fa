"""Matrix products and convolutions in int8, spelled in ONNX."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from scipy.linalg import hadamard

_ROTATED = 16


class IntegerGraph:
    """Collects nodes in order, and the constants that they read.

    Both sides of a product are first rotated, a few channels at a time. That leaves the product as
    it was, but spreads out the few large values that would otherwise set a scale (Ashkboos et al.
    2024, "QuaRot").
    """

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {"levels": np.array(63, np.float32)}
        self._made: dict[str, str] = {}
        middle = self._add("Add", "levels", np.float32(1))
        self._zero = self._add("Cast", middle, to=onnx.TensorProto.UINT8)

    def multiply(self, x: str, kernel: np.ndarray, y: str) -> None:
        """Each row of `x` has a scale of its own. With one for all, loud frames drown the rest."""
        rotation = _rotation(len(kernel))
        rows, scales = self._round(x, rotation, [-1, len(kernel)])
        product = self._add(
            "Mul", self._product(rows, kernel, rotation, y), self._column(scales, 2)
        )
        shape = self._add("Concat", self._add("Shape", x, end=-1), [kernel.shape[1]], axis=0)
        self.nodes.append(helper.make_node("Reshape", [product, shape], [y], allowzero=1))

    def convolve(
        self, x: str, kernel: np.ndarray, bias: str | None, strides: Sequence[int], y: str
    ) -> None:
        """`x` has its channels first. It is rounded before its windows are copied out, which makes
        the copy a quarter of the size, and so a recording has one scale."""
        filters, channels, *sizes = kernel.shape
        x, rotation = self._add("Transpose", x, perm=[0, 2, 3, 1]), _rotation(channels)
        batch, height, width = (self._add("Shape", x, start=i, end=i + 1) for i in range(3))
        rows, scales = self._round(x, rotation, self._add("Concat", batch, [-1], axis=0))

        def starts(length: str, size: int, stride: int) -> str:
            end = self._add("Squeeze", self._add("Sub", length, size - 1))
            return self._add("Range", 0, end, stride)

        tops, lefts = map(starts, (height, width), sizes, strides)
        corners = self._add("Add", self._column(self._add("Mul", tops, width), 2), lefts)
        down, across = np.indices(sizes).reshape(2, -1).tolist()
        offsets = self._add("Add", self._add("Mul", down, width), across)
        places = self._add("Add", self._add("Unsqueeze", corners, [2]), offsets)
        windows = self._add("Gather", self._add("Reshape", rows, [0, -1, channels]), places, axis=1)
        windows = self._add("Reshape", windows, [0, 0, 0, -1])
        matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, filters)
        product = self._product(windows, matrix, rotation, y)
        scaled = self._add("Mul", product, self._column(scales, 4))
        scaled = self._add("Add", scaled, bias) if bias else scaled
        self.nodes.append(helper.make_node("Transpose", [scaled], [y], perm=[0, 3, 1, 2]))

    def _round(self, x: str, rotation: np.ndarray, shape: Any) -> tuple[str, str]:
        """`x` as bytes in a matrix of that shape, and each row's scale."""
        turned = self._add("MatMul", self._add("Reshape", x, [-1, len(rotation)]), rotation)
        rows = self._add("Reshape", turned, shape)
        top, low = (self._add(kind, rows, [1], keepdims=0) for kind in ("ReduceMax", "ReduceMin"))
        peaks = self._add("Max", top, self._add("Neg", low), np.float32(1e-20))
        scales = self._add("Div", peaks, "levels")
        zeros = self._add("Expand", self._zero, self._add("Shape", scales))
        return self._add("QuantizeLinear", rows, scales, zeros, axis=0), scales

    def _product(self, rows: str, kernel: np.ndarray, rotation: np.ndarray, name: str) -> str:
        turned = (rotation @ kernel.reshape(-1, len(rotation), kernel.shape[1])).reshape(
            kernel.shape
        )
        scales = np.maximum(np.abs(turned).max(axis=0), 1e-12) / 127
        columns = {
            f"{name}:int8": np.round(turned / scales).astype(np.int8),
            f"{name}:scales": scales,
        }
        self.constants |= columns
        integers, steps = columns
        inputs = rows, integers, np.float32(1), steps, self._zero
        return self._add("MatMulIntegerToFloat", *inputs, domain="com.microsoft")

    def _column(self, vector: str, rank: int) -> str:
        return self._add("Unsqueeze", vector, list(range(1, rank)))

    def _add(self, kind: str, *inputs: Any, **options: Any) -> str:
        """The name of a node's result. Inputs are names or constants. None is made twice."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        name, is_new = self._name(kind, names, options)
        if is_new:
            self.nodes.append(helper.make_node(kind, names, [name], name, **options))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name, _ = self._name(array.dtype, array.tolist())
        self.constants[name] = array
        return name

    def _name(self, *description: object) -> tuple[str, bool]:
        fresh = f"int8_{len(self._made)}"
        name = self._made.setdefault(repr(description), fresh)
        return name, name == fresh


def _rotation(channels: int) -> np.ndarray:
    size = math.gcd(channels, _ROTATED)
    return (hadamard(size) / size**0.5).astype(np.float32)
