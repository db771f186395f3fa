"""Searches that read CTC posteriors a frame at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from kasr.backend import Tensor
from kasr.search import guides as guiding
from kasr.search.beams import (
    NEVER,
    Found,
    History,
    Library,
    first_beam_only,
    gather,
    gather_outcomes,
    is_alive,
    rehash,
)
from kasr.search.guides import Guide, Guided

_MOST_TOKENS_A_FRAME = 12


def blank_padding(xp: Library, log_probs: Tensor, lengths: Tensor) -> Tensor:
    """Turn each frame past a row's end into a certain blank, which changes no text's score."""
    _, time, vocabulary = log_probs.shape
    inside = xp.arange(time, dtype="int32") < lengths[:, None]
    blank = first_beam_only(xp, 1, vocabulary)
    return xp.where(inside[..., None], xp.maximum(log_probs, NEVER), blank)


def greedy(xp: Library, log_probs: Tensor, lengths: Tensor) -> Found:
    """The text of the likeliest path through `(batch, time, vocabulary)`, with the path's score."""
    log_probs = blank_padding(xp, log_probs, lengths)
    best = xp.cast(xp.argmax(log_probs, axis=-1), "int32")
    before = xp.concatenate([best[:, :1] * 0, best[:, :-1]], axis=1)
    scores = xp.sum(xp.max(log_probs, axis=-1), axis=-1)
    return Found(xp.where(best == before, 0, best)[:, None], scores[:, None])


class Prefixes(NamedTuple):
    """The beams of `prefix_beam`, each `(batch, beams)`."""

    blank: Tensor
    """Log-probability of the paths that spell the prefix and end in a blank."""
    label: Tensor
    """The same for those that end in its last token."""
    last: Tensor
    own_hash: Tensor
    parent_hash: Tensor
    """The hash of the prefix without its last token. Hashes have a further axis of 2."""
    guided: Guided

    @classmethod
    def empty(cls, xp: Library, batch: int, beams: int, guides: Sequence[Guide] = ()) -> "Prefixes":
        tokens, hashes = xp.zeros((batch, beams), "int32"), xp.zeros((batch, beams, 2), "int32")
        blank, guided = first_beam_only(xp, batch, beams), Guided.empty(xp, batch, beams, guides)
        return cls(blank, guided.boost + NEVER, tokens, hashes + 1, hashes, guided)


def prefix_beam(
    xp: Library,
    log_probs: Tensor,
    lengths: Tensor,
    prefixes: Prefixes,
    guides: Sequence[Guide] = (),
) -> tuple[Prefixes, Tensor, Tensor]:
    """Carry `prefixes` over more frames, summing all the paths that spell the same text.

    Hannun et al. 2014, "First-Pass Large Vocabulary Continuous Speech Recognition using
    Bi-Directional Recurrent DNNs". Returns the new prefixes, best first, the tokens that each has
    gained, and the old prefix that it grew from.
    """
    log_probs = xp.swapaxes(blank_padding(xp, log_probs, lengths), 0, 1)
    (time, batch, vocabulary), beams = log_probs.shape, prefixes.last.shape[1]
    choices = min(beams, vocabulary - 1, _MOST_TOKENS_A_FRAME)
    top_scores, top_tokens = xp.top_k(log_probs[..., 1:], choices)
    top_tokens, steps = top_tokens + 1, xp.max(lengths)

    def step(t: Tensor, prefixes: Prefixes, history: History) -> tuple[Tensor, Prefixes, History]:
        prefixes, parents, tokens = _advance(
            xp, prefixes, log_probs[t], top_scores[t], top_tokens[t], guides
        )
        return t + 1, prefixes, history.record(xp, t, parents, tokens)

    start = (steps * 0, prefixes, History.empty(xp, time, batch, beams))
    _, prefixes, history = xp.while_loop(lambda t, *_: t < steps, step, start)
    return prefixes, *history.trace(xp, steps)


def _advance(
    xp: Library,
    old: Prefixes,
    frame: Tensor,
    top_scores: Tensor,
    top_tokens: Tensor,
    guides: Sequence[Guide],
) -> tuple[Prefixes, Tensor, Tensor]:
    """One frame: each prefix stays as it is or grows by a token, and the best outcomes are kept."""
    (batch, beams), choices = old.last.shape, top_tokens.shape[1] + 1
    total = xp.logaddexp(old.blank, old.label)
    blank, total_of = old.blank[..., None], total[..., None]

    # A token that repeats the last one needs a blank in between.
    repeats = old.last[..., None] == top_tokens[:, None]
    grown = xp.where(repeats, blank, total_of) + top_scores[:, None]

    # Prefix j may grow into prefix i, which is already there: those paths then count for i.
    grows_into = xp.all(old.own_hash[:, :, None] == old.parent_hash[:, None], axis=-1)
    grows_into = grows_into & is_alive(total)[:, None]
    inflow = xp.where(old.last[..., None] == old.last[:, None], blank, total_of)
    inflow = xp.max(xp.where(grows_into, inflow, NEVER), axis=1)
    grown = xp.where(xp.any(grows_into[..., None] & repeats[:, None], axis=2), NEVER, grown)

    stay_blank = total + frame[:, :1]
    stay_label = xp.logaddexp(old.label, inflow) + gather(xp, frame, old.last)
    labels = xp.concatenate([stay_label[..., None], grown], axis=2)
    ranks = xp.concatenate([xp.logaddexp(stay_blank, stay_label)[..., None], grown], axis=2)
    options = xp.concatenate([top_tokens[:, :1] * 0, top_tokens], axis=1)
    boosts, outcomes = guiding.extend(xp, guides, old.guided, options[:, None])

    _, picks = xp.top_k(xp.reshape(ranks + boosts, (batch, -1)), beams)
    parents, tokens = picks // choices, gather(xp, options, picks % choices)
    stays = tokens == 0
    own_hash = gather(xp, old.own_hash, parents)
    new = Prefixes(
        blank=xp.where(stays, gather(xp, stay_blank, parents), NEVER),
        label=gather_outcomes(xp, labels, picks),
        last=xp.where(stays, gather(xp, old.last, parents), tokens),
        own_hash=rehash(xp, own_hash, tokens),
        parent_hash=xp.where(stays[..., None], gather(xp, old.parent_hash, parents), own_hash),
        guided=guiding.select(xp, guides, old.guided, boosts, outcomes, picks, tokens),
    )
    return new, parents, tokens
