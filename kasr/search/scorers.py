"""Opinions on the next token, for `label_beam` to add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kasr.backend import Tensor
from kasr.search import host
from kasr.search.beams import NEVER, Library, gather, gather_outcomes, gather_rows
from kasr.search.ctc import blank_padding
from kasr.search.guides import Guide, first_states

_GROWTH = 8

SLOTS = -1
"""In a cache's shape, an axis as long as the decoder's memory."""

State = Any
"""Any nest of tensors, whose shapes stay the same from step to step."""


class Scorer(Protocol):
    """Tokens and parents are `(batch, beams)`."""

    def start(self, batch: int, beams: int) -> State:
        """The state of the empty text."""

    def score(self, state: State, last: Tensor, index: Tensor) -> tuple[Tensor, State]:
        """What each token would add to each beam's score, and whatever `select` will need."""

    def select(self, scored: State, parents: Tensor, tokens: Tensor) -> State:
        """The state of the beams that were chosen: `parents` followed by `tokens`."""


@dataclass(frozen=True)
class DecoderScorer:
    """An attention decoder. `step(last, index, *cache)` gives log-probabilities and the cache.

    `None` in a cache's shape is an axis that holds all earlier tokens, the newest last. A compiled
    search gives it `longest` places; on the host it grows, and a short text copies less.
    """

    xp: Library
    step: Callable[..., Sequence[Tensor]]
    cache_shapes: Sequence[Sequence[int | None]]
    longest: int

    def start(self, batch: int, beams: int) -> State:
        return self._empty(batch * beams, _GROWTH if self.xp is host else self.longest)

    def score(self, state: State, last: Tensor, index: Tensor) -> tuple[Tensor, State]:
        if self.xp is host and index and index % _GROWTH == 0:
            parts = zip(self._empty(last.size, _GROWTH), state, self.cache_shapes, strict=True)
            state = [
                host.concatenate([room, part], 1 + shape.index(None)) if None in shape else part
                for room, part, shape in parts
            ]
        log_probs, *cache = self.step(last, index, *state)
        return log_probs, cache

    def _empty(self, rows: int, tokens: int) -> State:
        shapes = ([size or tokens for size in shape] for shape in self.cache_shapes)
        return [self.xp.zeros((rows, *shape), "float32") for shape in shapes]

    def select(self, scored: State, parents: Tensor, tokens: Tensor) -> State:
        return gather_rows(self.xp, scored, parents)


@dataclass(frozen=True)
class GuideScorer:
    xp: Library
    guide: Guide
    vocabulary_size: int

    def start(self, batch: int, beams: int) -> State:
        return first_states(self.xp, self.guide, batch, beams)

    def score(self, state: State, last: Tensor, index: Tensor) -> tuple[Tensor, State]:
        xp, tokens = self.xp, self.xp.arange(self.vocabulary_size, dtype="int32")
        gains, outcomes = self.guide.extend(xp, state, last[:, :1, None] * 0 + tokens)
        ending = self.guide.finish(xp, state)[..., None]
        return xp.where(tokens == 0, ending, gains), (state, outcomes)

    def select(self, scored: State, parents: Tensor, tokens: Tensor) -> State:
        xp, (states, outcomes) = self.xp, scored
        chosen = gather_outcomes(xp, outcomes, parents * self.vocabulary_size + tokens)
        return self.guide.advance(xp, gather(xp, states, parents), chosen)


class CTCPrefixScorer:
    """How likely CTC finds it that the text starts with a hypothesis, or, for token 0, is it.

    Watanabe et al. 2017, "Hybrid CTC/Attention Architecture for End-to-End Speech Recognition".
    Scoring the whole vocabulary is one matrix product, and only the chosen beams run the forward
    recursion. A beam's state is its score, and the log-probability of having spelled it after 0 to
    `time` frames, ending in a blank or in its last token.
    """

    def __init__(self, xp: Library, log_probs: Tensor, lengths: Tensor) -> None:
        log_probs = blank_padding(xp, log_probs, lengths)
        self.xp, self.probs, self.by_token = xp, xp.exp(log_probs), xp.swapaxes(log_probs, 1, 2)

    def start(self, batch: int, beams: int) -> State:
        xp, zeros = self.xp, self.xp.zeros((batch, beams, 1), "float32")
        blanks = self.by_token[:, :1] + zeros
        at_start = xp.where(xp.arange(blanks.shape[2], dtype="int32") == 0, zeros, NEVER)
        blank = xp.concatenate([zeros, self._flow(at_start, blanks)[..., 1:]], axis=2)
        return zeros[..., 0], blank, blank * 0 + NEVER

    def score(self, state: State, last: Tensor, index: Tensor) -> tuple[Tensor, State]:
        xp, (before, blank, label) = self.xp, state
        total = xp.logaddexp(blank, label)
        tokens = xp.arange(self.probs.shape[2], dtype="int32")
        scores = xp.where(tokens == last[..., None], self._begin(blank), self._begin(total))
        scores = xp.maximum(xp.where(tokens == 0, total[..., -1:], scores), NEVER)
        return xp.minimum(scores - before[..., None], 0.0), (scores, blank, total, last)

    def select(self, scored: State, parents: Tensor, tokens: Tensor) -> State:
        xp = self.xp
        scores, blank, total, last = (gather(xp, part, parents) for part in scored)
        ready = xp.where((tokens == last)[..., None], blank, total)
        label = self._flow(ready[..., :-1], gather(xp, self.by_token, tokens))
        blank = self._flow(label[..., :-1], self.by_token[:, :1])
        return xp.take_along_axis(scores, tokens[..., None], axis=2)[..., 0], blank, label

    def _begin(self, ready: Tensor) -> Tensor:
        """The log-probability that each token begins at some frame, given when it may."""
        xp, peak = self.xp, self.xp.max(ready[..., :-1], axis=-1, keepdims=True)
        mass = xp.matmul(xp.exp(ready[..., :-1] - peak), self.probs)
        return xp.where(mass > 0, xp.log(xp.maximum(mass, 1e-37)) + peak, NEVER)

    def _flow(self, inflow: Tensor, emission: Tensor) -> Tensor:
        """Solve `p[t + 1] = (p[t] + inflow[t]) * emission[t]`, in logs, in log2(time) rounds."""
        xp, paths, span = self.xp, inflow + emission, 1
        while span < paths.shape[-1]:
            joined = xp.logaddexp(paths[..., span:], paths[..., :-span] + emission[..., span:])
            paths = xp.concatenate([paths[..., :span], joined], axis=-1)
            doubled = emission[..., span:] + emission[..., :-span]
            emission = xp.concatenate([emission[..., :span], doubled], axis=-1)
            span *= 2
        return xp.maximum(xp.concatenate([paths[..., :1] * 0 + NEVER, paths], axis=-1), NEVER)
