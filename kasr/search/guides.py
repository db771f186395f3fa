"""Automata that add to a text's score, whichever search writes it."""

from typing import Protocol

from kasr.backend import Tensor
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
