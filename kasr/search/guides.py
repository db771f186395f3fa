"""What adds to a text's score, whichever search writes it: hotwords and language models."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from kasr.backend import Tensor
from kasr.search import host
from kasr.search.beams import Library, gather, gather_outcomes


class Guide(Protocol):
    """A named tuple of arrays, so that a compiled search takes it as an argument.

    States are `(batch, beams, size)`.
    """

    @property
    def start(self) -> Tensor:
        """The state of the empty text, `(size,)`."""

    def extend(self, xp: Library, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For `(batch, beams or 1, n)` tokens: each one's gain on each beam, and its outcome."""

    def advance(self, xp: Library, states: Tensor, outcomes: Tensor) -> Tensor:
        """The states after one chosen outcome each. Costly work waits for this."""

    def finish(self, xp: Library, states: Tensor) -> Tensor:
        """What each beam gains if its text ends here."""


def first_states(xp: Library, guide: Guide, batch: int, beams: int) -> Tensor:
    return xp.zeros((batch, beams, 1), guide.start.dtype) + guide.start


class Guided(NamedTuple):
    """The guides' side of the beams of a search that goes through time, where token 0 is none."""

    states: tuple[Tensor, ...]
    """One for each guide."""
    boost: Tensor
    """What they have added to each score."""

    @classmethod
    def empty(cls, xp: Library, batch: int, beams: int, guides: Sequence[Guide]) -> "Guided":
        states = tuple(first_states(xp, guide, batch, beams) for guide in guides)
        return cls(states, xp.zeros((batch, beams), "float32"))

    def final_boost(self, xp: Library, guides: Sequence[Guide]) -> Tensor:
        """What the guides add in all, if the texts end here."""
        pairs = zip(guides, self.states, strict=True)
        return sum((guide.finish(xp, states) for guide, states in pairs), self.boost)


def extend(
    xp: Library, guides: Sequence[Guide], old: Guided, options: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Each beam's boost after each option, `(batch, beams, n)`, and each guide's outcomes."""
    boosts = old.boost[..., None] + xp.zeros(options.shape, "float32")
    outcomes: list[Tensor] = []
    for guide, states in zip(guides, old.states, strict=True):
        gains, own = guide.extend(xp, states, options)
        boosts, outcomes = xp.where(options > 0, boosts + gains, boosts), [*outcomes, own]
    return boosts, outcomes


def select(
    xp: Library,
    guides: Sequence[Guide],
    old: Guided,
    boosts: Tensor,
    outcomes: Sequence[Tensor],
    picks: Tensor,
    tokens: Tensor,
) -> Guided:
    """What `extend` gave, for the `picks` that were chosen and the `tokens` that they write."""
    states = []
    for guide, before, own in zip(guides, old.states, outcomes, strict=True):
        before = gather(xp, before, picks // boosts.shape[2])
        after = guide.advance(xp, before, gather_outcomes(xp, own, picks))
        states.append(xp.where(tokens[..., None] > 0, after, before))
    return Guided(tuple(states), gather_outcomes(xp, boosts, picks))


def text_score(guide: Guide, tokens: Iterable[int]) -> float:
    """What a guide adds to one whole text."""
    states, total = guide.start[None, None], 0.0
    for token in tokens:
        gains, outcomes = guide.extend(host, states, np.full((1, 1, 1), token, np.int32))
        states, total = guide.advance(host, states, outcomes[:, 0]), total + gains.item()
    return total + guide.finish(host, states).item()
