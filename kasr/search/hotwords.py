"""A bonus for spelling the user's own words."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.search.beams import Library
from kasr.text import Tokenizer, join_words

_MOST_CELLS = 1 << 25


class Hotwords(NamedTuple):
    """A `Guide`: an Aho-Corasick automaton, as two `(states, vocabulary)` tables.

    Each token of a hotword earns its bonus at once, so that the word survives in the beam, and
    gives it back if the word is not finished. Token 0 ends the text.
    """

    successors: Tensor
    gains: Tensor

    @property
    def start(self) -> np.ndarray:
        return np.zeros(1, np.int32)

    def extend(self, xp: Library, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        successors = _look_up(xp, self.successors, states, tokens)
        return _look_up(xp, self.gains, states, tokens), successors[..., None]

    def advance(self, xp: Library, states: Tensor, outcomes: Tensor) -> Tensor:
        return outcomes

    def finish(self, xp: Library, states: Tensor) -> Tensor:
        return _look_up(xp, self.gains, states[..., 0], 0)

    @classmethod
    def of(cls, phrases: Iterable[str], tokenizer: Tokenizer, weight: float) -> "Hotwords":
        """`weight` is the bonus for one token, in nats."""
        space = tokenizer.tokens.index(" ") if " " in tokenizer.tokens else None
        patterns = [_pattern(phrase, tokenizer, space) for phrase in phrases]
        if (tokens := sum(map(len, patterns))) * tokenizer.size > _MOST_CELLS:
            most = _MOST_CELLS // tokenizer.size
            raise InputError(f"The hotwords have {tokens} tokens; this model takes at most {most}.")
        return cls.of_patterns(patterns, tokenizer.size, weight, space)

    @classmethod
    def of_patterns(
        cls, patterns: Iterable[Sequence[int]], size: int, weight: float, space: int | None = None
    ) -> "Hotwords":
        children: list[dict[int, int]] = [{}, {}]  # State 0 is a copy, made last; 1 is the root.
        worth, complete = [0.0, 0.0], set()
        for pattern in patterns:
            state = 1
            for token in pattern:
                if token not in children[state]:
                    children[state][token] = len(children)
                    children.append({})
                    worth.append(worth[state] + (0.0 if token == space else weight))
                state = children[state][token]
            complete.add(state)

        # A power of two, so that lists of a like size share one compiled search.
        successors = np.ones((1 << len(children).bit_length(), size), np.int32)
        lent, earned = np.zeros((2, len(successors)), np.float32)
        queue = deque([(1, 1)])
        while queue:
            state, fallback = queue.popleft()
            successors[state] = successors[fallback]
            lent[state] = worth[state] if children[state] else lent[fallback]
            earned[state] = earned[fallback] + worth[state] * (state in complete)
            for token, child in children[state].items():
                queue.append((child, int(successors[state, token])))
                successors[state, token] = child
        # A text starts as if after a space.
        successors[0] = successors[1 if space is None else successors[1, space]]
        return cls(successors, (lent + earned)[successors] - lent[:, None])


def _look_up(xp: Library, table: Tensor, states: Tensor, tokens: Tensor) -> Tensor:
    return xp.take(xp.reshape(table, (-1,)), states * table.shape[1] + tokens, axis=0)


def _pattern(phrase: str, tokenizer: Tokenizer, space: int | None) -> list[int]:
    """Between spaces, so that "ann" does not favour "planned", if the script has spaces."""
    if not (tokens := tokenizer.encode(phrase)):
        raise InputError(f"The hotword {phrase!r} holds no word.")
    if tokens[-1] != space:
        return tokens
    text = tokenizer.normalize(phrase)
    return [tokens[-1], *tokens] if " " in join_words([text[-1], text[0]]) else tokens[:-1]
