"""Beam search through a transducer's lattice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kasr.backend import Tensor
from kasr.search import guides as guiding
from kasr.search.beams import (
    NEVER,
    History,
    Library,
    first_beam_only,
    gather,
    gather_outcomes,
    gather_rows,
    is_alive,
    rehash,
)
from kasr.search.guides import Guide, Guided

_MOST_TOKENS_A_MOVE = 8

Step = Callable[..., Sequence[Tensor]]
"""From tokens to read, a slot of the memory and a cache, to log-probabilities and the cache."""


class Texts(NamedTuple):
    """The beams of `transducer_beam`, each `(batch, beams)`."""

    scores: Tensor
    hashes: Tensor
    unread: Tensor
    """The last token, if the network has yet to read it; otherwise 0."""
    cache: tuple[Tensor, ...]
    guided: Guided

    @classmethod
    def empty(
        cls,
        xp: Library,
        batch: int,
        beams: int,
        cache_shapes: Sequence[Sequence[int | None]],
        guides: Sequence[Guide] = (),
    ) -> "Texts":
        return cls(
            first_beam_only(xp, batch, beams),
            xp.zeros((batch, beams, 2), "int32") + 1,
            xp.zeros((batch, beams), "int32"),
            tuple(xp.zeros((batch * beams, *shape), "float32") for shape in cache_shapes),
            Guided.empty(xp, batch, beams, guides),
        )


def transducer_beam(
    xp: Library,
    step: Step,
    memory: Tensor,
    lengths: Tensor,
    texts: Texts,
    tokens_a_step: int | None,
    guides: Sequence[Guide] = (),
    margin: float = -NEVER,
) -> tuple[Texts, Tensor, Tensor]:
    """Carry `texts` over more slots of `memory`, summing the alignments that write the same text.

    A round gives every beam one move. One that has written its blank waits for the others, and a
    row goes to its next slot when all are waiting. With one beam this is greedy search. Returns the
    new texts, the tokens that each has gained, and the old text that it grew from.

    Args:
        tokens_a_step: The most tokens before a slot's blank; `None` if a token ends its slot too.
        margin: Drop what scores this far below the best. It would only keep the others waiting.
    """
    (batch, beams), slots = texts.scores.shape, memory.shape[1]

    def one_round(
        count: Tensor, slot: Tensor, moves: Tensor, waiting: Tensor, texts: Texts, history: History
    ) -> tuple[Tensor, ...]:
        heard = gather(xp, memory, xp.minimum(slot, slots - 1))[:, 0]
        log_probs, *cache = step(texts.unread, heard, *texts.cache)
        idle = (waiting | (slot >= lengths[:, None]))[..., None]
        spent = (moves >= (tokens_a_step or 1))[..., None]
        blank = xp.where(idle, 0.0, log_probs[..., :1])
        others = xp.where(idle | spent, NEVER, log_probs[..., 1:])

        texts, parents, tokens = _move(
            xp, texts._replace(cache=tuple(cache)), blank, others, guides
        )
        waiting = tokens == 0 if tokens_a_step else tokens >= 0
        texts = texts._replace(scores=_merged(xp, texts, waiting, margin))
        onward = xp.all(waiting | ~is_alive(texts.scores), axis=1, keepdims=True)
        slot, moves = xp.where(onward, slot + 1, slot), xp.where(onward, 0, moves + 1)
        history = history.record(xp, count, parents, tokens)
        return count + 1, slot, moves, waiting & ~onward, texts, history

    def unfinished(count: Tensor, slot: Tensor, *_: Tensor) -> Tensor:
        return xp.any(slot < lengths[:, None])

    zeros = xp.zeros((batch, 1), "int32")
    history = History.empty(xp, slots * ((tokens_a_step or 0) + 1), batch, beams)
    start = (xp.zeros((), "int32"), zeros, zeros, texts.unread < 0, texts, history)
    count, _, _, _, texts, history = xp.while_loop(unfinished, one_round, start)
    return texts, *history.trace(xp, count)


def _move(
    xp: Library, old: Texts, blank: Tensor, others: Tensor, guides: Sequence[Guide]
) -> tuple[Texts, Tensor, Tensor]:
    """The best outcomes of each text's writing a blank or one of its likeliest tokens."""
    batch, beams, vocabulary = others.shape
    gains, options = xp.top_k(others, min(beams, vocabulary, _MOST_TOKENS_A_MOVE))
    options = xp.concatenate([options[..., :1] * 0, options + 1], axis=2)
    scores = xp.maximum(old.scores[..., None] + xp.concatenate([blank, gains], axis=2), NEVER)
    boosts, outcomes = guiding.extend(xp, guides, old.guided, options)

    _, picks = xp.top_k(xp.reshape(scores + boosts, (batch, -1)), beams)
    parents, tokens = picks // options.shape[2], gather_outcomes(xp, options, picks)
    new = Texts(
        gather_outcomes(xp, scores, picks),
        rehash(xp, gather(xp, old.hashes, parents), tokens),
        tokens,
        tuple(gather_rows(xp, old.cache, parents)),
        guiding.select(xp, guides, old.guided, boosts, outcomes, picks, tokens),
    )
    return new, parents, tokens


def _merged(xp: Library, texts: Texts, waiting: Tensor, margin: float) -> Tensor:
    """The scores once equal texts have joined the first of them, which is their best."""
    scores, beam = texts.scores, xp.arange(texts.scores.shape[1], dtype="int32")
    same = xp.all(texts.hashes[:, :, None] == texts.hashes[:, None], axis=-1)
    same = same & (waiting[:, :, None] == waiting[:, None])
    shares = xp.where(same, xp.exp(xp.minimum(scores[:, None] - scores[:, :, None], 0.0)), 0.0)
    ranks = scores + texts.guided.boost
    dropped = xp.any(same & (beam < beam[:, None]), axis=2) | (ranks < ranks[:, :1] - margin)
    return xp.where(dropped, NEVER, scores + xp.log(xp.sum(shares, axis=2)))
