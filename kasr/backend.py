"""The only module that knows which Keras backend runs. Importing it imports no framework."""

import importlib.util
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Tensor = Any
"""A tensor of whichever backend runs, or a NumPy array."""

BACKENDS = ("tensorflow", "jax", "torch")


class Spec(NamedTuple):
    """The shape and type of an argument; `None` marks an axis of any size."""

    shape: tuple[int | None, ...]
    dtype: str = "float32"


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def choose() -> None:
    """Point Keras at a backend that is installed, unless the user has named one.

    Keras writes "tensorflow" into its settings file by itself, and then fails to import on a
    machine that has only JAX or PyTorch.
    """
    if "keras" in sys.modules or os.environ.get("KERAS_BACKEND") or installed("tensorflow"):
        return
    settings = Path(os.environ.get("KERAS_HOME", Path.home() / ".keras")) / "keras.json"
    preferred = json.loads(settings.read_text()).get("backend") if settings.exists() else None
    for candidate in (preferred, *BACKENDS):
        if candidate and installed(candidate):
            os.environ["KERAS_BACKEND"] = candidate
            return


def name() -> str:
    import keras

    return keras.backend.backend()


def has_accelerator() -> bool:
    if name() == "torch":
        import torch

        return torch.cuda.is_available() or torch.backends.mps.is_available()
    if name() == "jax":
        import jax

        return jax.default_backend() != "cpu"
    import tensorflow as tf

    return any(device.device_type != "CPU" for device in tf.config.list_logical_devices())


def compiles_loops() -> bool:
    """Whether a search can be compiled whole. Otherwise NumPy drives it from the host."""
    return name() != "torch"


def needs_static_shapes() -> bool:
    """Whether every new input shape costs a compilation."""
    return name() == "jax"


def size_or_bound(size: Tensor, bound: Tensor) -> Tensor:
    """A size that depends on data, for use in a shape; its upper bound where shapes are static."""
    if isinstance(size, int):
        return size
    if name() == "torch":
        return int(size)
    if name() == "jax":
        return bound
    from tensorflow.python.ops import control_flow_util
    from tensorflow.python.framework.ops import get_default_graph  # isort: skip

    return bound if control_flow_util.GraphOrParentsInXlaContext(get_default_graph()) else size


def linear(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ kernel + bias` as one flat product, whatever the leading axes."""
    from keras import ops

    if name() == "torch":
        import torch

        x, kernel = ops.convert_to_tensor(x), ops.convert_to_tensor(kernel)
        bias = None if bias is None else ops.convert_to_tensor(bias)
        return torch.nn.functional.linear(x.to(kernel.dtype), kernel.T, bias)
    if name() == "tensorflow":  # Its matmul is slow to broadcast a kernel over a batch.
        import tensorflow as tf

        # Given "...", the kernel's gradient would be made for every row, and only then summed.
        kernel, rows = ops.convert_to_tensor(kernel), "abcdefgh"[: len(x.shape) - 1]
        product = tf.einsum(f"{rows}i,io->{rows}o", tf.cast(x, kernel.dtype), kernel)
    else:
        product = ops.matmul(x, kernel)
    return product if bias is None else product + bias


def quick_dropout(x: Tensor, rate: float, seeds: Any) -> Tensor | None:
    """On a processor PyTorch draws slowly, and far more bits than it needs. `None` elsewhere."""
    if name() != "torch" or x.device.type != "cpu":
        return None
    import numpy as np
    import torch

    generator = np.random.PCG64(seeds.next().numpy().astype(np.uint32))
    bits = generator.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy(bits >= int(rate * 2**16)).view(x.shape)
    return x * kept.to(x.dtype).div_(1 - rate)


def gelu(x: Tensor) -> Tensor:
    """The exact GELU. TensorFlow's own uses `Erfc`, which ONNX lacks."""
    from keras import ops

    if name() == "tensorflow":
        return x * (ops.erf(x / 2**0.5) + 1.0) * 0.5
    return ops.gelu(x, approximate=False)


def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
    """Over the last axis. On TensorFlow it is spelled so that ONNX Runtime fuses it."""
    from keras import ops

    if name() != "tensorflow":
        return ops.layer_normalization(x, gamma, beta, [-1], epsilon)
    import tensorflow as tf

    x = tf.cast(x, gamma.dtype)
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(centred**2.0, -1, keepdims=True)
    return centred / tf.sqrt(variance + epsilon) * gamma + beta


def scan(step: Callable[[Any, Any], Any], start: Any, inputs: Any) -> Any:
    """Every state of `state = step(state, input)`, stacked along the inputs' first axis."""
    import keras

    if name() == "tensorflow":  # Keras's own scan has no gradient under XLA.
        import tensorflow as tf

        def same_shapes(state: Any, own: Any) -> Any:
            return tf.nest.map_structure(
                lambda new, old: tf.ensure_shape(new, old.shape), step(state, own), start
            )

        return tf.scan(same_shapes, inputs, start)
    return keras.ops.scan(lambda state, own: (step(state, own),) * 2, start, inputs)[1]


def in_blocks(
    function: Callable[[Tensor, Tensor], Tensor], x: Tensor, shared: Tensor, size: int
) -> Tensor:
    """`function(x, shared)`, which treats each step of `(batch, steps, width)` by itself, `size`
    steps at a time. Its intermediate results are not kept, but computed again for the gradient."""
    import keras
    from keras import ops

    (batch, steps, _), width = ops.shape(x), x.shape[-1]
    count = (steps + size - 1) // size
    padded = ops.pad(x, [[0, 0], [0, size], [0, 0]])[:, : count * size]
    blocks = ops.swapaxes(ops.reshape(padded, (batch, count, size, width)), 0, 1)
    if name() == "tensorflow":
        results = _recomputing_map(function, blocks, shared)
    else:
        results = ops.map(lambda own: keras.remat(function)(own, shared), blocks)
    rest = ops.shape(results)[3:]
    return ops.reshape(ops.swapaxes(results, 0, 1), (batch, count * size, *rest))[:, :steps]


def _recomputing_map(function: Callable[..., Tensor], blocks: Tensor, shared: Tensor) -> Tensor:
    """`tf.recompute_grad` fails inside a loop if it reads variables, so this loops by itself."""
    import tensorflow as tf

    @tf.custom_gradient
    def mapped(blocks: Tensor, shared: Tensor) -> Any:
        def gradient(upstream: Tensor, variables: Sequence[Any] = ()) -> Any:
            def add_block(i: Tensor, own: Any, sums: list[Tensor]) -> tuple[Any, ...]:
                with tf.GradientTape() as tape:
                    tape.watch(sources := [blocks[i], shared, *variables])
                    result = function(*sources[:2])
                first, *rest = tape.gradient(result, sources, upstream[i], "zero")
                added = [tf.ensure_shape(a + b, a.shape) for a, b in zip(sums, rest, strict=True)]
                return i + 1, own.write(i, first), added

            count, zeros = tf.shape(blocks)[0], list(map(tf.zeros_like, [shared, *variables]))
            start = 0, tf.TensorArray(blocks.dtype, count, element_shape=blocks.shape[1:]), zeros
            _, own, sums = tf.while_loop(lambda i, *_: i < count, add_block, start, None, 1)
            return ((own.stack(), sums[0]), sums[1:]) if variables else (own.stack(), sums[0])

        results = tf.map_fn(
            lambda own: function(own, shared), blocks, fn_output_signature="float32"
        )
        return results, gradient

    return mapped(blocks, shared)


def fused_lstm(x: Tensor, kernel: Tensor, recurrent_kernel: Tensor, bias: Tensor) -> Tensor | None:
    """PyTorch's one call for a whole LSTM. `None` on backends that compile a loop instead."""
    if name() != "torch" or x.is_meta:
        return None
    import torch
    from keras import ops

    kernel, recurrent_kernel, bias = (
        ops.cast(w, x.dtype) for w in (kernel, recurrent_kernel, bias)
    )
    weights = [kernel.T.contiguous(), recurrent_kernel.T.contiguous(), bias, torch.zeros_like(bias)]
    start = [x.new_zeros(1, len(x), len(recurrent_kernel))] * 2
    return torch.lstm(x, start, weights, True, 1, 0.0, torch.is_grad_enabled(), False, True)[0]


@dataclass(frozen=True)
class Compiled:
    run: Callable[..., Any]
    prepare: Callable[..., object]
    """Compiles for these arguments now, so that `run` will not have to."""

    def __call__(self, *arguments: Any) -> Any:
        return self.run(*arguments)


def compile(
    function: Callable[..., Any],
    variables: Callable[[], Sequence[Any]],
    signature: Sequence[Spec] | None = None,
) -> Compiled:
    """Compile a function of tensors for inference. It sees later changes to `variables()`.

    JAX, and TensorFlow without a `signature`, compile with XLA once for each shape. With one,
    TensorFlow traces a single graph for all shapes. PyTorch runs eagerly.
    """
    import keras

    if name() == "tensorflow":
        import tensorflow as tf

        specs = signature and [tf.TensorSpec(*spec) for spec in signature]
        graph = tf.function(function, specs, autograph=False, jit_compile=not signature)
        # TensorFlow finishes compiling only when a function first runs.
        return Compiled(graph, prepare=graph)

    if name() == "torch":
        import torch

        @torch.no_grad()
        def eager(*arguments: Any) -> Any:
            return function(*keras.tree.map_structure(keras.ops.convert_to_tensor, arguments))

        return Compiled(eager, prepare=lambda *arguments: None)

    import jax

    # Weights go in as arguments: JAX would otherwise copy them into each program as constants.
    @jax.jit
    def stateless(values: Sequence[Tensor], *arguments: Any) -> Any:
        with keras.StatelessScope(list(zip(variables(), values, strict=True))):
            return function(*arguments)

    def values() -> list[Tensor]:
        return [variable.value for variable in variables()]

    return Compiled(
        lambda *arguments: stateless(values(), *arguments),
        prepare=lambda *arguments: stateless.lower(values(), *arguments).compile(),
    )
