"""The five ways from a segment's frames to a ranked list of texts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kasr.backend import Tensor
from kasr.recognition.frames import Frames, bucket, stack
from kasr.recognition.network import Network, Runtime
from kasr.recognition.options import Options
from kasr.search import ctc, host
from kasr.search.beams import Found, Library, gather, is_alive
from kasr.search.guides import Guide
from kasr.search.labels import label_beam
from kasr.search.scorers import CTCPrefixScorer, DecoderScorer, GuideScorer, Scorer

END_MARGIN = 3.0
_MOST_RESCORED = 10  # A wide beam is for the guides to steer; its tail never wins.


class Hypothesis(NamedTuple):
    tokens: list[int]
    score: float


def search(
    runtime: Runtime, segments: Sequence[Frames], options: Options, guides: Sequence[Guide]
) -> list[list[Hypothesis]]:
    """The hypotheses of each segment, best first. At most `runtime.batch_size` segments."""
    rows = runtime.batch_size if runtime.compiles_searches else len(segments)
    essential = [frames.essential() for frames in segments]
    posteriors = pad_posteriors(runtime, essential, rows)
    if options.mode == "greedy":
        found = runtime.search(_greedy, None, *posteriors)
    elif options.mode in ("beam", "rescore"):
        start = ctc.Prefixes.empty(host, rows, options.beam_size, guides)
        prefixes, tokens, _ = runtime.search(first_pass, None, *posteriors, start, guides)
        found = Found(tokens, np.logaddexp(prefixes.blank, prefixes.label))
        boost = prefixes.final_boost(host, guides)
        if options.mode == "rescore":
            best = host.top_k(found.scores + boost, min(options.beam_size, _MOST_RESCORED))[1]
            tokens, scores, boost = (gather(host, part, best) for part in (*found, boost))
            found = Found(tokens, _rescore(runtime, segments, Found(tokens, scores), options))
        found = Found(found.tokens, found.scores + boost)
    else:
        encoding = _pad_encoding(segments, rows, runtime.compiles_searches)
        if runtime.compiles_searches:  # One size for both, or their pairs would each compile.
            posteriors = stack(essential, rows, encoding[0].shape[1])
        settings = _LabelSearch(
            options.ctc_weight if options.mode == "joint" else 0.0,
            options.beam_size,
            options.length_bonus,
            tuple(map(tuple, runtime.geometry.decoder_cache)),
        )
        found = runtime.search(_label_search, settings, encoding, posteriors, guides)
    return [ranked(found.tokens[row], found.scores[row]) for row in range(len(segments))]


def pad_posteriors(
    runtime: Runtime, log_probs: Sequence[np.ndarray], rows: int
) -> tuple[np.ndarray, np.ndarray]:
    # A compiled loop stops at the true length, so coarse buckets cost next to nothing.
    length = max(map(len, log_probs))
    return stack(log_probs, rows, bucket(length, 64, 4) if runtime.compiles_searches else length)


def first_pass(xp: Library, network: Network, settings: None, *arrays: Any) -> Any:
    return ctc.prefix_beam(xp, *arrays)


def _greedy(xp: Library, network: Network, settings: None, *arrays: Tensor) -> Found:
    return ctc.greedy(xp, *arrays)


def _rescore(
    runtime: Runtime, segments: Sequence[Frames], found: Found, options: Options
) -> np.ndarray:
    rows, beams = found.scores.shape
    alive = is_alive(found.scores)
    encoding = _pad_encoding(segments, rows, runtime.static_shapes)
    texts = [text[text > 0] for text in (found.tokens * alive[..., None]).reshape(rows * beams, -1)]
    width = max(1, *map(len, texts))
    if runtime.static_shapes:
        width = bucket(width, encoding[0].shape[1] // 2, 2)
    tokens, counts = stack(texts, rows * beams, width)
    counts = counts.reshape(rows, beams)
    (decoder,) = runtime.network.score(*encoding, tokens.reshape(rows, beams, width), counts)
    mixed = options.ctc_weight * found.scores + (1 - options.ctc_weight) * decoder
    return np.where(alive, mixed + options.length_bonus * counts, found.scores)


class _LabelSearch(NamedTuple):
    ctc_weight: float
    beam_size: int
    length_bonus: float
    cache_shapes: tuple[tuple[int | None, ...], ...]


def _label_search(
    xp: Library,
    network: Network,
    settings: _LabelSearch,
    encoding: Sequence[Tensor],
    posteriors: Sequence[Tensor],
    guides: Sequence[Guide],
) -> Found:
    longest, limits = encoding[0].shape[1], encoding[2]
    lengths, *memory = network.decoder_start(*encoding)
    decoder = DecoderScorer(
        xp,
        lambda last, index, *cache: network.decoder_step(last, index, lengths, *memory, *cache),
        settings.cache_shapes,
        longest,
    )
    scorers: list[tuple[float, Scorer]] = []
    if settings.ctc_weight < 1:
        scorers.append((1 - settings.ctc_weight, decoder))
    if settings.ctc_weight > 0:
        scorers.append((settings.ctc_weight, CTCPrefixScorer(xp, *posteriors)))
    scorers += [(1.0, GuideScorer(xp, guide, posteriors[0].shape[2])) for guide in guides]
    beams, bonus = settings.beam_size, settings.length_bonus
    return label_beam(xp, scorers, limits, longest, beams, bonus, END_MARGIN)


def _pad_encoding(
    segments: Sequence[Frames], rows: int, bucketed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    length = max(map(len, segments))
    length = bucket(length, 256, 2) if bucketed else length
    encoded, _ = stack([frames.encoded for frames in segments], rows, length)
    return encoded, *stack([frames.log_probs for frames in segments], rows, length)


def ranked(tokens: np.ndarray, scores: np.ndarray) -> list[Hypothesis]:
    order = [beam for beam in np.argsort(-scores, kind="stable") if is_alive(scores[beam])]
    return [Hypothesis(tokens[i][tokens[i] > 0].tolist(), float(scores[i])) for i in order]
