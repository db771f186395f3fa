"""Where in time each token lies, from a decoder's attention."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def token_starts(attention: np.ndarray) -> np.ndarray:
    """The frame at which each token begins, from `(heads, tokens, frames)` weights.

    As Radford et al. 2022 do it: tokens compete for each frame, and time is warped through that.
    """
    attention = attention / np.maximum(attention.sum(axis=2, keepdims=True), 1e-12)
    centred = attention - attention.mean(axis=1, keepdims=True)
    merits = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)
    padded = np.pad(merits.mean(axis=0), [(0, 0), (3, 3)], mode="edge")
    return warp(np.median(sliding_window_view(padded, 7, axis=1), axis=-1))


def warp(merits: np.ndarray) -> np.ndarray:
    """Each row's first column on the best path from corner to corner, by steps right or down."""
    columns = np.arange(merits.shape[1])
    best, entries = np.where(columns == 0, 0.0, -np.inf), []
    for row in merits.astype(np.float64):
        through = np.cumsum(row)
        entering = best - through + row
        leading = np.maximum.accumulate(entering)
        entries.append(np.maximum.accumulate(np.where(entering == leading, columns, 0)))
        best = leading + through
    starts = [columns[-1]]
    for entry in reversed(entries):
        starts.append(entry[starts[-1]])
    return np.array(starts[:0:-1])
