"""Where in time each token of a known text lies."""

from collections.abc import Sequence

import numpy as np

from kasr.search.beams import NEVER, is_alive


def token_runs(path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame where each token of a CTC path starts, and the one after its last."""
    edges = np.flatnonzero(np.diff(path, prepend=0, append=0))
    is_token = path[edges[:-1]] != 0
    return edges[:-1][is_token], edges[1:][is_token]


def best_path(log_probs: np.ndarray, tokens: Sequence[int]) -> np.ndarray | None:
    """The likeliest CTC path that spells `tokens`, or `None` if they do not fit the frames."""
    path = log_probs.argmax(axis=-1)
    if np.array_equal(path[token_runs(path)[0]], tokens):
        return path
    if len(tokens) > len(log_probs):
        return None

    states = np.zeros(2 * len(tokens) + 1, np.intp)
    states[1::2] = tokens
    skip = np.where(states != np.concatenate([[0, 0], states])[:-2], 0.0, NEVER)
    scores = np.full(len(states) + 2, NEVER)  # Two states of padding, for the moves to come from.
    scores[2] = 0.0
    moves = np.empty((len(log_probs), len(states)), np.int8)
    for move, frame in zip(moves, log_probs, strict=True):
        stay, step, leap = scores[2:], scores[1:-1], scores[:-2] + skip
        best = np.maximum(np.maximum(stay, step), leap)
        move[:] = np.where(best == stay, 0, np.where(best == step, 1, 2))
        scores[2:] = best + frame[states]

    state = len(states) - 1 - int(scores[-2] > scores[-1])
    if not is_alive(scores[state + 2]):
        return None
    for time in reversed(range(len(path))):
        path[time] = states[state]
        state -= int(moves[time, state])
    return path
