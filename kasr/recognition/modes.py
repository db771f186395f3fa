"""The ways from a segment's frames to a ranked list of texts."""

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
from kasr.search.scorers import SLOTS, CTCPrefixScorer, DecoderScorer, GuideScorer, Scorer
from kasr.search.transducer import Texts, transducer_beam

END_MARGIN, _TRANSDUCER_MARGIN = 3.0, 9.0
_END_WHILE_STOPPING = -100.0  # Not never: a text that reaches its limit has to end.
_MOST_RESCORED = 10  # A wide beam is for the guides to steer; its tail never wins.


class Hypothesis(NamedTuple):
    tokens: list[int]
    score: float


def search(
    runtime: Runtime, segments: Sequence[Frames], options: Options, guides: Sequence[Guide]
) -> list[list[Hypothesis]]:
    """The hypotheses of each segment, best first. At most `runtime.batch_size` segments."""
    rows = runtime.batch_size if runtime.compiles_searches else len(segments)
    decoder, mode = runtime.geometry.decoder, options.mode
    if decoder == "transducer":
        found = _by_transducer(runtime, segments, rows, options, guides)
    elif mode == "rescore" or (mode in ("greedy", "beam") and decoder in (None, "transformer")):
        found = _by_ctc(runtime, segments, rows, options, guides)
    else:
        found = _by_labels(runtime, segments, rows, options, guides)
    return [ranked(found.tokens[row], found.scores[row]) for row in range(len(segments))]


def _by_ctc(
    runtime: Runtime,
    segments: Sequence[Frames],
    rows: int,
    options: Options,
    guides: Sequence[Guide],
) -> Found:
    posteriors = pad_steps(runtime, [frames.essential() for frames in segments], rows)
    if options.mode == "greedy":
        return runtime.search(_greedy, None, *posteriors)
    start = ctc.Prefixes.empty(host, rows, options.beam_size, guides)
    prefixes, tokens, _ = runtime.search(prefix_search, None, *posteriors, start, guides)
    scores, boost = (
        np.logaddexp(prefixes.blank, prefixes.label),
        prefixes.guided.final_boost(host, guides),
    )
    if options.mode == "rescore":
        best = host.top_k(scores + boost, min(options.beam_size, _MOST_RESCORED))[1]
        tokens, scores, boost = (gather(host, part, best) for part in (tokens, scores, boost))
        scores = _rescore(runtime, segments, Found(tokens, scores), options)
    return Found(tokens, scores + boost)


def _by_labels(
    runtime: Runtime,
    segments: Sequence[Frames],
    rows: int,
    options: Options,
    guides: Sequence[Guide],
) -> Found:
    geometry, encoding = runtime.geometry, _pad_encoding(segments, rows, runtime.compiles_searches)
    settings = _LabelSearch(
        options.ctc_weight if options.mode == "joint" else 0.0,
        geometry.ctc_heads,
        options.beams,
        options.length_bonus,
        geometry.vocabulary_size,
        geometry.decoder == "monotonic",
        tuple(map(tuple, geometry.decoder_cache)),
    )
    posteriors: Sequence[np.ndarray] = ()
    if settings.ctc_weight:
        essential = [frames.essential() for frames in segments]
        # Compiled, one size serves for both, or their pairs would each compile.
        length = encoding[0].shape[1] if runtime.compiles_searches else max(map(len, essential))
        posteriors = stack(essential, rows, length)
    return runtime.search(_label_search, settings, encoding, posteriors, guides)


def _by_transducer(
    runtime: Runtime,
    segments: Sequence[Frames],
    rows: int,
    options: Options,
    guides: Sequence[Guide],
) -> Found:
    lengths, memory = start_decoder(runtime, segments, rows)
    slots = [own[:length] for own, length in zip(memory, lengths, strict=True)]
    texts, tokens, _ = transduce(
        runtime, guides, slots, no_texts(runtime, rows, options.beams, guides)
    )
    return Found(tokens, texts.scores + texts.guided.final_boost(host, guides))


def start_decoder(runtime: Runtime, segments: Sequence[Frames], rows: int) -> Sequence[np.ndarray]:
    return runtime.network.decoder_start(*_pad_encoding(segments, rows, runtime.static_shapes))


def no_texts(runtime: Runtime, rows: int, beams: int, guides: Sequence[Guide]) -> Texts:
    return Texts.empty(host, rows, beams, runtime.geometry.decoder_cache, guides)


def transduce(
    runtime: Runtime, guides: Sequence[Guide], slots: Sequence[np.ndarray], texts: Texts
) -> tuple[Texts, np.ndarray, np.ndarray]:
    memory, most = pad_steps(runtime, slots, len(slots)), runtime.geometry.tokens_a_step
    return runtime.search(_transducer_search, most, *memory, texts, guides)


def _transducer_search(
    xp: Library,
    network: Network,
    tokens_a_step: int | None,
    memory: Tensor,
    lengths: Tensor,
    texts: Texts,
    guides: Sequence[Guide],
) -> Any:
    step = network.transducer_step
    return transducer_beam(
        xp, step, memory, lengths, texts, tokens_a_step, guides, _TRANSDUCER_MARGIN
    )


def pad_steps(
    runtime: Runtime, arrays: Sequence[np.ndarray], rows: int
) -> tuple[np.ndarray, np.ndarray]:
    # A compiled loop stops at the true length, so coarse buckets cost next to nothing.
    length = max(1, *map(len, arrays))
    return stack(arrays, rows, bucket(length, 64, 4) if runtime.compiles_searches else length)


def prefix_search(xp: Library, network: Network, settings: None, *arrays: Any) -> Any:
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
    ctc_heads: int
    beam_size: int
    length_bonus: float
    vocabulary_size: int
    is_monotonic: bool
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

    def step(last: Tensor, index: Tensor, *cache: Tensor) -> Sequence[Tensor]:
        log_probs, *next_cache = network.decoder_step(last, index, lengths, *memory, *cache)
        if settings.is_monotonic:  # While attention finds somewhere to stop, the text goes on.
            stopped = xp.reshape(xp.max(next_cache[-1], axis=-1) > 0, (*last.shape, 1))
            is_end = xp.arange(settings.vocabulary_size, dtype="int32") == 0
            log_probs = xp.where(stopped & is_end, _END_WHILE_STOPPING, log_probs)
        return log_probs, *next_cache

    slots = memory[0].shape[1]
    shapes = [[slots if n == SLOTS else n for n in own] for own in settings.cache_shapes]
    decoder = DecoderScorer(xp, step, shapes, longest)
    scorers: list[tuple[Tensor, Scorer]] = []
    if settings.ctc_weight < 1:
        scorers.append((1 - settings.ctc_weight, decoder))
    if settings.ctc_weight > 0 and settings.ctc_heads > 1:
        log_probs, shares = network.ctc_opinions(encoding[0])
        for head in range(settings.ctc_heads):
            weight = settings.ctc_weight * shares[:, head, None, None]
            scorers.append((weight, CTCPrefixScorer(xp, log_probs[:, head], limits)))
    elif settings.ctc_weight > 0:
        scorers.append((settings.ctc_weight, CTCPrefixScorer(xp, *posteriors)))
    scorers += [(1.0, GuideScorer(xp, guide, settings.vocabulary_size)) for guide in guides]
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
