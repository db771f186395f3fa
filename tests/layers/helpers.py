"""Building layers with random weights and running them alike on every backend."""

import contextlib
import functools

import keras
import numpy as np
from hypothesis import settings
from keras import ops

from kasr import backend
from kasr.layers.basic import without_random_kernels

quick = settings(max_examples=6, derandomize=True, deadline=None, database=None)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


def with_noisy_padding(x, lengths, seed=99):
    x = x.copy()
    for row, length in zip(x, lengths, strict=True):
        row[length:] = 10 * noise(*row[length:].shape, seed=seed)
    return x


def randomized(make, shape):
    """A built layer with no weight left at its initial value, since zeros hide whole branches."""
    with without_random_kernels():
        layer = make()
        if not layer.built:
            layer.build(shape)
    for seed, weight in enumerate(layer.trainable_weights):
        values = 0.3 * noise(*weight.shape, seed=seed + 1)
        weight.assign(values + 1 if weight.name == "gamma" else values)
    return layer


def to_numpy(tensor):
    if keras.backend.is_float_dtype(tensor.dtype):
        tensor = ops.cast(tensor, "float32")
    return ops.convert_to_numpy(tensor)


@functools.cache
def _quick_compilation():
    """XLA options that favour compile time over run time, as far as this JAX knows them."""
    import jax

    wanted = {
        "xla_backend_optimization_level": 0,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_parallel_codegen_split_count": 1,
        "xla_cpu_use_fusion_emitters": False,
    }
    known = {}
    for name, value in wanted.items():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda x: x + 1, compiler_options={name: value})(1)
            known[name] = value
    return known


def on_arrays(function):
    """Take and return NumPy arrays. JAX compiles, which beats dispatching one op at a time."""
    if backend.name() == "jax":
        import jax

        function = jax.jit(function, compiler_options=_quick_compilation())

    def wrapped(*arguments):
        outputs = function(*keras.tree.map_structure(ops.convert_to_tensor, arguments))
        return keras.tree.map_structure(to_numpy, outputs)

    return wrapped


def run(function, *arguments, **options):
    return on_arrays(lambda *tensors: function(*tensors, **options))(*arguments)


def zero_state(shapes, batch):
    return [np.zeros((batch, *shape), np.float32) for shape in shapes]


def span(x, start, size, lengths):
    """`size` steps of each row from `start`, padded with zeros, and how many of them exist."""
    piece = x[:, start : start + size]
    padding = [(0, 0), (0, size - piece.shape[1])] + [(0, 0)] * (x.ndim - 2)
    return np.pad(piece, padding), ints(np.clip(lengths - start, 0, size))


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_rows_close(actual, expected, lengths, tolerance=1e-4):
    for ours, theirs, length in zip(actual, expected, lengths, strict=True):
        assert min(len(ours), len(theirs)) >= length
        assert_close(ours[:length], theirs[:length], tolerance)
