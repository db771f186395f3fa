"""Automata that add to a text's score, whichever search writes it."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from kasr.backend import Tensor
from kasr.search import host
from kasr.search.beams import Library


class Guide(Protocol):
    """A named tuple of arrays, so that a compiled search takes it as an argument.

    States are `(batch, beams, size)` integers.
    """

    @property
    def start(self) -> Tensor:
        """The state of the empty text, `(size,)`."""

    def extend(self, xp: Library, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For `(batch, 1, n)` tokens: each one's gain on each beam, and the state it leads to."""

    def finish(self, xp: Library, states: Tensor) -> Tensor:
        """What each beam gains if its text ends here."""


def text_score(guide: Guide, tokens: Iterable[int]) -> float:
    """What a guide adds to one whole text."""
    states, total = guide.start[None, None], 0.0
    for token in tokens:
        gains, states = guide.extend(host, states, np.full((1, 1, 1), token, np.int32))
        states, total = states[:, 0], total + gains.item()
    return total + guide.finish(host, states).item()
