"""The best path through a graph of words, each a chain of HMM states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kasr.backend import Tensor
from kasr.search import host
from kasr.search.beams import NEVER, Library, is_alive

SILENCE = 0
"""The state of a pause. The others belong to phones."""


class Graph(NamedTuple):
    """Nodes in a row: a pause, and then each word's states followed by a pause of its own.

    A path starts in the first pause or just after it. In each frame it stays, moves to the next
    node of its word, or enters a word from the end of another or from that one's pause.
    """

    states: Tensor
    """`(nodes,)`, the state that scores each."""
    before: Tensor
    """`(nodes,)`, the node before each. For the first of word `w` it is `nodes + w`."""
    sources: Tensor
    """`(words, ways)`, the nodes from which each word can be entered."""
    weights: Tensor
    """`(words, ways)`, what entering from each of them adds."""
    ends: Tensor
    """`(nodes,)`, 0 where a path may end, and `NEVER` elsewhere."""

    @classmethod
    def loop(cls, words: Sequence[Sequence[int]], grammar: np.ndarray) -> "Graph":
        """Any words in any order. `grammar[i, j]` is added when word `j` follows word `i - 1`,
        and `grammar[0, j]` when it comes first."""
        states, before, exits = _lay_out(words)
        sources = np.tile(exits.ravel(), (len(words), 1))
        weights = np.repeat(grammar.T, 2, axis=1).astype(np.float32)
        return cls(states, before, sources, weights, _only(exits, len(states)))

    @classmethod
    def chain(cls, words: Sequence[Sequence[int]]) -> "Graph":
        """These words in this order."""
        states, before, exits = _lay_out(words)
        weights = np.zeros((len(words), 2), np.float32)
        return cls(states, before, exits[:-1], weights, _only(exits[-1], len(states)))

    def spans(self, path: np.ndarray) -> list[tuple[int, int, int]]:
        """Each word on a path: its place in the graph, its first frame, and the one after it."""
        places = self.before[path] - len(self.states)
        starts = np.flatnonzero((places >= 0) & (np.diff(path, prepend=0) != 0))
        stops = np.r_[np.union1d(starts, np.flatnonzero(self.states[path] == SILENCE)), len(path)]
        ends = stops[np.searchsorted(stops, starts, "right")]
        return list(zip(places[starts].tolist(), starts.tolist(), ends.tolist(), strict=True))


def best_path(scores: np.ndarray, graph: Graph) -> np.ndarray | None:
    """`viterbi` on the host, for a graph that is used once. `None` if no path fits."""
    path, score = viterbi(host, scores, np.int32(len(scores)), graph)
    return path if is_alive(score) else None


def viterbi(xp: Library, scores: Tensor, length: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
    """The node of each of the first `length` frames of `(time, states)`, and that path's score.

    The score is about `NEVER` if no path fits.
    """
    time, count = scores.shape[0], graph.states.shape[0]
    nodes = xp.arange(count, dtype="int32")

    def forward(t: Tensor, best: Tensor, origins: Tensor) -> tuple[Tensor, ...]:
        ways = xp.take(best, graph.sources) + graph.weights
        chosen = xp.take_along_axis(graph.sources, xp.argmax(ways, axis=1)[:, None], 1)[:, 0]
        moved = xp.take(xp.concatenate([best, xp.max(ways, axis=1)]), graph.before)
        origin = xp.where(
            moved > best, xp.take(xp.concatenate([nodes, chosen]), graph.before), nodes
        )
        best = xp.maximum(moved, best) + xp.take(scores[t], graph.states)
        return t + 1, best, xp.slice_update(origins, (t, 0), origin[None])

    start = xp.where(nodes == 0, xp.zeros((count,), "float32"), NEVER)
    _, best, origins = xp.while_loop(
        lambda t, *_: t < length, forward, (length * 0, start, xp.zeros((time, count), "int32"))
    )

    def back(t: Tensor, node: Tensor, path: Tensor) -> tuple[Tensor, ...]:
        return t - 1, origins[t, node], xp.slice_update(path, (t,), node[None])

    best = best + graph.ends
    last = xp.cast(xp.argmax(best[None], axis=1), "int32")[0]
    _, _, path = xp.while_loop(
        lambda t, *_: t >= 0, back, (length - 1, last, xp.zeros((time,), "int32"))
    )
    return path, xp.max(best, axis=0)


def _lay_out(words: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`states` and `before`, and the two exits of the start and of each word."""
    states = np.array([SILENCE, *(state for word in words for state in (*word, SILENCE))], np.int32)
    pauses = np.flatnonzero(states == SILENCE).astype(np.int32)
    before = np.maximum(np.arange(len(states), dtype=np.int32) - 1, 0)
    before[pauses[:-1] + 1] = len(states) + np.arange(len(words))
    return states, before, np.stack([np.maximum(pauses - 1, 0), pauses], axis=1)


def _only(nodes: np.ndarray, count: int) -> np.ndarray:
    return np.where(np.isin(np.arange(count), nodes), 0.0, NEVER).astype(np.float32)
