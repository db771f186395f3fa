"""Small parts that the other layers are made of."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from kasr import backend
from kasr.backend import Tensor

Shape = tuple[int | None, ...]

serializable = keras.saving.register_keras_serializable("kasr")

_kernel_initializer = contextvars.ContextVar("kernel_initializer", default="glorot_uniform")


@contextlib.contextmanager
def without_random_kernels() -> Iterator[None]:
    """Start kernels at zero. Drawing numbers that a load then overwrites takes seconds."""
    token = _kernel_initializer.set("zeros")
    try:
        yield
    finally:
        _kernel_initializer.reset(token)


@serializable
class Linear(keras.layers.Dense):
    """A `Dense` layer whose LoRA factors are applied one after the other.

    Keras adds their product to the kernel, which costs a full-size gradient at every step.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        kwargs.setdefault("kernel_initializer", _kernel_initializer.get())
        super().__init__(units, **kwargs)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        outputs = backend.linear(inputs, self._kernel, self.bias)
        if self.lora_enabled:
            narrow = backend.linear(inputs, self.lora_kernel_a) * (self.lora_alpha / self.lora_rank)
            outputs = outputs + backend.linear(narrow, self.lora_kernel_b)
        return self.activation(outputs)

    def save_own_variables(self, store: Any) -> None:
        """Keras would merge LoRA's factors and load both as zero, where neither gets a gradient."""
        (keras.Layer if self.lora_enabled else keras.layers.Dense).save_own_variables(self, store)

    def load_own_variables(self, store: Any) -> None:
        if not self.lora_enabled:
            super().load_own_variables(store)
        elif len(store.keys()) == len(self.weights):
            keras.Layer.load_own_variables(self, store)
        else:  # Saved without factors.
            start = ops.convert_to_numpy(self.lora_kernel_a).copy()
            super().load_own_variables(store)
            self.lora_kernel_a.assign(start)


@serializable
class LayerNorm(keras.layers.LayerNormalization):
    """Layer normalisation with the epsilon of published speech models; Keras's is 1e-3."""

    def __init__(self, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(epsilon=epsilon, **kwargs)

    def call(self, inputs: Tensor) -> Tensor:
        is_plain = self.center and self.scale and not self.rms_scaling
        if not is_plain or self.axis != [len(inputs.shape) - 1]:
            return super().call(inputs)
        gamma, beta = map(ops.convert_to_tensor, (self.gamma, self.beta))
        return ops.cast(backend.layer_norm(inputs, gamma, beta, self.epsilon), self.compute_dtype)


@serializable
class Dropout(keras.layers.Dropout):
    """Keras's, but quicker on PyTorch."""

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        dropped = None
        if training and 0 < self.rate < 1 and self.noise_shape is None:
            dropped = backend.quick_dropout(inputs, self.rate, self.seed_generator)
        return super().call(inputs, training) if dropped is None else dropped


@serializable
class FeedForward(keras.Layer):
    """Two linear maps around an activation: `(..., width)` to `(..., width)`."""

    def __init__(
        self, hidden_width: int, activation: str = "swish", dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.activation: Callable[[Tensor], Tensor] = (
            backend.gelu if activation == "gelu" else keras.activations.get(activation)
        )
        self.expand = Linear(hidden_width, **part_of(self, "expand"))
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: Shape) -> None:
        self.contract = Linear(width_of(input_shape), **part_of(self, "contract"))
        self.expand.build(input_shape)
        self.contract.build((None, self.expand.units))

    def call(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.activation(self.expand(x))))


def width_of(shape: Shape) -> int:
    if shape[-1] is None:
        raise ValueError(f"The last axis must have a known size, but the shape is {shape}.")
    return shape[-1]


def part_of(parent: keras.Layer, name: str) -> dict[str, Any]:
    """A sublayer's options. Left alone it would take the global precision, not its parent's."""
    return {"name": name, "dtype": parent.dtype_policy}


def build_all(shape: Shape, *layers: keras.Layer | None) -> None:
    for layer in layers:
        if layer is not None:
            layer.build(shape)


def indices(count: Tensor) -> Tensor:
    return ops.arange(count, dtype="int32")


def length_mask(lengths: Tensor, size: Tensor) -> Tensor:
    """True inside each sequence: `(...)` to `(..., size)`."""
    return indices(size) < ops.expand_dims(ops.cast(lengths, "int32"), -1)


def zero_padding(x: Tensor, lengths: Tensor) -> Tensor:
    """Clear the frames of `(batch, time, width)` that lie beyond each sequence's end."""
    return ops.where(length_mask(lengths, ops.shape(x)[1])[..., None], x, ops.zeros((), x.dtype))


def reverse_within(x: Tensor, lengths: Tensor, axis: int = -1) -> Tensor:
    """Each sequence back to front along `axis`, with its padding still behind it.

    `lengths` has the shape of the first axes of `x`.
    """
    rank, axis = len(x.shape), axis % len(x.shape)
    last = ops.cast(lengths, "int32")[(..., *[None] * (rank - len(lengths.shape)))] - 1
    places = indices(ops.shape(x)[axis])[(..., *[None] * (rank - 1 - axis))]
    return ops.take_along_axis(x, ops.maximum(last - places, 0), axis=axis)


def window_count(lengths: Tensor, size: int, stride: int) -> Tensor:
    """How many whole windows fit in each length."""
    return ops.maximum(lengths - size + stride, 0) // stride


def windows(x: Tensor, size: int, stride: int) -> Tensor:
    """Flattened sliding windows: `(batch, time, width)` to `(batch, count, size * width)`.

    A convolution written as windows times a matrix can run as an int8 matrix product.
    """
    (batch, time), width = ops.shape(x)[:2], x.shape[-1]
    count, piece = (time - size) // stride + 1, math.gcd(size, stride)
    if piece > 1:  # Copying single samples would be slow.
        x = ops.reshape(x[:, : time // piece * piece], (batch, time // piece, piece * width))
    picks = indices(count)[:, None] * (stride // piece) + indices(size // piece)
    return ops.reshape(ops.take(x, picks, axis=1), (batch, count, size * width))


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Sines on even channels and cosines on odd ones: `(n,)` to `(n, width)`."""
    rates = ops.exp(ops.arange(0, width, 2, dtype="float32") * (-math.log(10_000) / width))
    angles = ops.cast(positions, "float32")[:, None] * rates
    pairs = ops.stack([ops.sin(angles), ops.cos(angles)], axis=-1)
    return ops.reshape(pairs, (-1, width + width % 2))[:, :width]
