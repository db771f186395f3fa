"""When each word was said, and how sure that is."""

from collections.abc import Sequence

import numpy as np

from kasr.search.alignment import token_runs


def locate(
    words: Sequence[tuple[int, int]],
    token_count: int,
    path: np.ndarray | None,
    log_probs: np.ndarray,
    padding: Sequence[float],
) -> tuple[np.ndarray, np.ndarray]:
    """Each word's start and end in frames, and minus the log-probability of its part of the path.

    Args:
        words: The position of each word's first and last token.
        padding: Frames to add before and after a word, as far as its neighbours allow.
    """
    frames = len(log_probs)
    if path is None:  # A decoder can write more than CTC has frames for.
        edges = np.linspace(0, frames, token_count + 1)
        starts, ends, doubts = edges[:-1], edges[1:], np.full(frames, 100.0)
    else:
        (starts, ends), doubts = token_runs(path), _doubt(log_probs, path)
    firsts, lasts = np.array(words, int).reshape(-1, 2).T
    starts, ends = starts[firsts], ends[lasts]

    before, after = padding
    share = after / (before + after) if before + after else 0.5
    borders = np.r_[0, ends[:-1] + share * (starts[1:] - ends[:-1]), frames]
    spans = [np.maximum(starts - before, borders[:-1]), np.minimum(ends + after, borders[1:])]
    # A doubt about the space between two words counts against both.
    so_far = np.r_[0, np.cumsum(doubts)]
    own = so_far[np.r_[starts[1:], frames].astype(int)] - so_far[np.r_[0, ends[:-1]].astype(int)]
    return np.stack(spans, axis=1), own[: len(words)]


def confidence(doubts: np.ndarray, slope: float, offset: float) -> np.ndarray:
    """Platt scaling. CTC by itself is far too sure."""
    log_odds = -np.log(np.expm1(np.clip(doubts, 1e-9, 30.0)))
    return 0.5 + 0.5 * np.tanh((slope * log_odds + offset) / 2)


def _doubt(log_probs: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Minus the log-probability that each frame agrees with the path's text.

    A frame at a token's edge may as well hold its neighbour's symbol, which only moves the edge.
    """
    around = np.stack([path, np.r_[0, path[:-1]], np.r_[path[1:], 0]], axis=1)
    is_alone = (path != 0) & (around[:, 1:] != around[:, :1]).all(axis=1)
    against = np.exp(log_probs)
    np.put_along_axis(against, np.where(is_alone[:, None], path[:, None], around), 0.0, axis=1)
    return -np.log1p(-np.minimum(against.sum(axis=1).astype(np.float64), 1 - 1e-9))
