"""Beam search a token at a time, over a weighted sum of scorers."""

from collections.abc import Sequence

from kasr.backend import Tensor
from kasr.search.beams import NEVER, Found, History, Library, first_beam_only, is_alive
from kasr.search.scorers import Scorer, State


def label_beam(
    xp: Library,
    scorers: Sequence[tuple[float, Scorer]],
    limits: Tensor,
    longest: int,
    beams: int,
    length_bonus: float = 0.0,
    end_margin: float = -NEVER,
) -> Found:
    """The texts with the highest weighted sum of scores, best first.

    Args:
        scorers: Weights above zero, each with its scorer.
        limits: `(batch,)`, the most tokens that each row may write.
        longest: At least the greatest of `limits`.
        length_bonus: Added for each token.
        end_margin: A text may end only if that scores within this of its best next token. Every
            token costs something, so a long text could otherwise lose to its own first word.
    """
    batch = limits.shape[0]

    def step(
        index: Tensor, totals: Tensor, last: Tensor, states: State, history: History
    ) -> tuple[Tensor, Tensor, Tensor, State, History]:
        scores: Tensor = 0.0
        scored: list[State] = []
        for (weight, scorer), state in zip(scorers, states, strict=True):
            own, pending = scorer.score(state, last, index)
            scores, scored = scores + weight * own, [*scored, pending]
        end, going = scores[..., :1], scores[..., 1:]

        full = (index >= limits)[:, None, None]
        early = end < xp.max(going, axis=-1, keepdims=True) - end_margin
        ended = ((last == 0) & (index > 0))[..., None]
        end = xp.where(ended, 0.0, xp.where(early & ~full, NEVER, end))
        going = xp.where(ended | full, NEVER, going + length_bonus)

        options = xp.maximum(totals[..., None] + xp.concatenate([end, going], axis=-1), NEVER)
        totals, picks = xp.top_k(xp.reshape(options, (batch, -1)), beams)
        parents, tokens = picks // options.shape[2], picks % options.shape[2]
        states = [s.select(p, parents, tokens) for (_, s), p in zip(scorers, scored, strict=True)]
        return index + 1, totals, tokens, states, history.record(xp, index, parents, tokens)

    def unfinished(index: Tensor, totals: Tensor, last: Tensor, *_: State) -> Tensor:
        return (index == 0) | xp.any((last != 0) & is_alive(totals))

    start = (
        xp.zeros((), "int32"),
        first_beam_only(xp, batch, beams),
        xp.zeros((batch, beams), "int32"),
        [scorer.start(batch, beams) for _, scorer in scorers],
        History.empty(xp, longest + 1, batch, beams),
    )
    steps, totals, _, _, history = xp.while_loop(unfinished, step, start)
    return Found(history.trace(xp, steps)[0], totals)
