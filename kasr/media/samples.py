"""Samples of any type and channel count to one float channel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kasr.errors import InputError

MAX_CHANNELS = 64
# Lossy codecs and float mixes overshoot 1; this far above it, the scale is wrong.
_MAX_PEAK = 16.0


def as_mono(array: ArrayLike, channel: int | None = None) -> np.ndarray:
    """`(n,)` or `(n, channels)` samples as float32 `(n,)` in [-1, 1].

    Integers are scaled by their width. Channels are mixed, unless `channel` picks one (from 0).
    """
    samples = to_numpy(array)
    if samples.ndim < 2:
        samples = samples.reshape(-1, 1)
    if samples.ndim > 2 or not 0 < samples.shape[1] <= MAX_CHANNELS:
        raise InputError(f"expected samples of shape (n,) or (n, channels), got {samples.shape}")
    if channel is not None:
        if not 0 <= channel < samples.shape[1]:
            raise InputError(f"no channel {channel}: it has {samples.shape[1]}, counted from 0")
        samples = samples[:, [channel]]
    return np.clip(_mix(_to_float(samples)), -1, 1)


def to_numpy(array: Any) -> np.ndarray:
    """A list, array or framework tensor as an integer or float array."""
    if hasattr(array, "detach"):  # PyTorch: perhaps on a GPU, in a graph, or bfloat16.
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() else array
    try:
        samples = np.asarray(array)
    except ValueError as error:
        raise InputError("the samples are rows of unequal length") from error
    if samples.dtype.name == "bfloat16":
        return samples.astype(np.float32)
    if samples.dtype.kind not in "iuf":
        raise InputError(f"expected audio, got {type(array).__name__} of type {samples.dtype}")
    return samples


def bits_needed(samples: np.ndarray) -> int:
    """The narrowest of 16, 32 and 64 whose signed range holds these integers."""
    extreme = max(int(samples.max(initial=0)), -1 - int(samples.min(initial=0)))
    return next(bits for bits in (16, 32, 64) if extreme < 2 ** (bits - 1))


def _to_float(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        peak = np.abs(samples).max(initial=0)
        if not np.isfinite(peak):
            raise InputError("some samples are NaN or infinite")
        if peak > _MAX_PEAK:
            raise InputError(
                f"float samples must lie in [-1, 1] but reach {peak:.0f}; "
                "divide 16-bit values by 32768"
            )
        return samples.astype(np.float32, copy=False)
    bits = 8 * samples.dtype.itemsize
    if samples.dtype == np.int64:  # What Python's integers become, whatever was recorded.
        bits = bits_needed(samples)
    scaled = samples.astype(np.float32) / np.float32(2 ** (bits - 1))
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def _mix(samples: np.ndarray) -> np.ndarray:
    """The mean of the channels, with inverted ones turned over where they would cancel."""
    length, channels = samples.shape
    if channels == 1:
        return samples[:, 0]
    products = samples.T @ samples
    # Unrelated channels keep all their energy in the sum, but over a few samples they can
    # oppose each other by chance, so a short block must cancel almost exactly.
    kept = 0.5 if length >= 256 else 1e-3
    if products.sum() < kept * products.trace():
        energies = products.diagonal()
        # The first loud channel sets the polarity; the loudest could change between blocks.
        reference = np.argmax(energies >= 0.1 * energies.max())
        samples = np.where(products[reference] < 0, -samples, samples)
    return sum(samples.T[1:], start=samples[:, 0]) / channels
