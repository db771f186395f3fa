"""The part of `keras.ops` that searches use, in NumPy.

A search is thousands of tiny operations. Where they cannot be compiled, NumPy dispatches them ten
times faster than an eager framework does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

arange, concatenate, full, zeros = np.arange, np.concatenate, np.full, np.zeros
exp, log, matmul = np.exp, np.log, np.matmul
maximum, minimum, tanh, where = np.maximum, np.minimum, np.tanh, np.where
take_along_axis, convert_to_tensor = np.take_along_axis, np.asarray

# The methods, since the functions of the same names only wrap them, at twice the cost.
all, any, argmax, max, sum = (
    getattr(np.ndarray, name) for name in ("all", "any", "argmax", "max", "sum")
)
cast, reshape, swapaxes, take = (
    getattr(np.ndarray, name) for name in ("astype", "reshape", "swapaxes", "take")
)


def logaddexp(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.size < 256:  # NumPy's own is one call, but takes an element at a time.
        return np.logaddexp(x, y)
    return np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y)))


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 * np.tanh(0.5 * x) + 0.5


def log_softmax(x: np.ndarray) -> np.ndarray:
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


def top_k(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    if x.shape[-1] > 1000:  # Setting the best apart first pays only on a large vocabulary.
        best = np.sort(np.argpartition(-x, k - 1)[..., :k]).astype(np.int32)
        values = np.take_along_axis(x, best, -1)
        order = (-values).argsort(axis=-1, kind="stable")
        return np.take_along_axis(values, order, -1), np.take_along_axis(best, order, -1)
    order = (-x).argsort(axis=-1, kind="stable")[..., :k].astype(np.int32)
    return np.sort(x)[..., : -k - 1 : -1], order


def slice_update(x: np.ndarray, start: Sequence[int], update: np.ndarray) -> np.ndarray:
    """In place, and along the first axis only."""
    x[start[0] : start[0] + len(update)] = update
    return x


def while_loop(
    condition: Callable[..., Any], body: Callable[..., Any], state: Sequence[Any]
) -> Sequence[Any]:
    while condition(*state):
        state = body(*state)
    return state
