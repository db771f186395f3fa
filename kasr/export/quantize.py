"""Puts weights into a weightless graph, the large matrices as int8."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from kasr.hub.weights import Weights

_SMALLEST_QUANTIZED = 1 << 16
# Weights and activations get a scale for each block of this many inputs. One scale for a whole
# tensor, the usual "dynamic quantisation", loses words: a few loud frames and channels set it.
_BLOCK = 128


def write_model(graph: bytes, weights: Weights, target: Path) -> None:
    """Write a complete model, already optimised as far as holds for any processor."""
    model = onnx.load_from_string(graph)
    nodes = model.graph.node
    constants: Weights = {}
    # A tied output layer multiplies by the embeddings, transposed.
    flipped = [n for n in nodes if n.op_type == "Transpose" and n.input[0] in weights]
    kernels = weights | {node.output[0]: weights[node.input[0]].T for node in flipped}
    for node in nodes:
        kernel = kernels.get(node.input[1]) if node.op_type == "MatMul" else None
        if kernel is not None and kernel.ndim == 2 and kernel.size >= _SMALLEST_QUANTIZED:
            constants |= _quantize(node, kernel)
    read = {name for node in nodes for name in node.input}
    for node in flipped:
        if node.output[0] not in read:
            nodes.remove(node)
    constants |= {name: weights[name] for node in nodes for name in node.input if name in weights}

    arguments = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(arguments)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _quantize(product: onnx.NodeProto, kernel: np.ndarray) -> Weights:
    """Rewrite a `MatMul` in place, and return the constants that it now reads."""
    (inputs, outputs), (x, name) = kernel.shape, product.input
    blocks = np.pad(kernel.T, [(0, 0), (0, -inputs % _BLOCK)]).reshape(outputs, -1, _BLOCK)
    scales = np.maximum(np.abs(blocks).max(axis=-1), 1e-12) / 127
    constants = {
        f"{name}:int8": (np.round(blocks / scales[..., None]) + 128).astype(np.uint8),
        f"{name}:scales": scales,
    }
    quantized = helper.make_node(
        "MatMulNBits",
        [x, *constants],
        product.output,
        product.name,
        domain="com.microsoft",
        K=inputs,
        N=outputs,
        bits=8,
        block_size=_BLOCK,
        accuracy_level=4,  # Multiply in int8.
    )
    product.CopyFrom(quantized)
    return constants
