"""Estimating an n-gram model from sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kasr.errors import InputError
from kasr.text.ngrams import END, IMPOSSIBLE, MARKERS, START, Level, NGramModel, pair_keys
from kasr.text.words import split_words

_FREQUENCIES_SHARE = 0.4


def train_ngrams(
    sentences: Iterable[str],
    least_counts: Sequence[int] = (1, 1, 2),
    frequencies: Mapping[str, float] | None = None,
) -> NGramModel:
    """Interpolated modified Kneser-Ney (Chen and Goodman 1998), on text as the model writes it.

    Args:
        least_counts: For each order, how often an n-gram must occur to be kept. It may not fall.
        frequencies: Of words in some larger text. They join the vocabulary, and get 40% of the
            unigrams' probability.

    Example:
        >>> lm = train_ngrams(map(model.tokenizer.normalize, sentences))
        >>> model.transcribe("talk.mp3", lm=lm)
    """
    if not least_counts or sorted(least_counts) != list(least_counts):
        raise InputError(f"least_counts must be counts that never fall, not {least_counts}.")
    texts = [words for words in map(split_words, sentences) if words]
    if not texts:
        raise InputError("There are no words to learn from.")
    seen = Counter(word for words in texts for word in words if word not in MARKERS)
    vocabulary = [*MARKERS, *(word for word, n in seen.most_common() if n >= least_counts[0])]
    vocabulary = list(dict.fromkeys([*vocabulary, *(frequencies or ())]))
    ids = {word: i for i, word in enumerate(vocabulary)}
    text = np.array([i for words in texts for i in (START, *(ids.get(w, 0) for w in words), END)])

    orders = _count(text, len(vocabulary), len(least_counts))
    levels: list[Level] = []
    lower, kept_below = np.array([1 / (len(vocabulary) - 1)]), np.array([True])
    for (keys, suffixes, counts, weights), least in zip(orders, least_counts, strict=True):
        contexts, words = keys >> 32, (keys & 0xFFFFFFFF).astype(np.int32)
        kept = (counts >= least) | (not levels)
        # What is pruned goes to the lower order, along with the discounts.
        totals = np.maximum(np.bincount(contexts, weights, len(kept_below)), 1)
        own = (weights - _discounts(weights)) * kept / totals[contexts]
        left = 1 - np.bincount(contexts, own, len(kept_below))
        lower = own + left[contexts] * lower[suffixes]
        if levels:
            levels[-1].backoffs[:] = np.log(left[kept_below])
        elif frequencies:
            elsewhere = np.array([frequencies.get(word, 0.0) for word in vocabulary])
            lower += _FREQUENCIES_SHARE * (elsewhere / elsewhere.sum() - lower)
        rows = (np.cumsum(kept_below) - 1)[contexts[kept]].astype(np.int32)
        log_probs = np.log(lower[kept]).astype(np.float32)
        levels.append(Level(rows, words[kept], log_probs, np.zeros_like(log_probs)))
        kept_below = kept
    levels[0].log_probs[START] = IMPOSSIBLE
    return NGramModel(vocabulary, levels)


def _count(text: np.ndarray, size: int, order: int) -> list[list[np.ndarray]]:
    """For each order: its n-grams' keys, suffixes, counts, and the counts that Kneser-Ney uses.

    Below the top order, an n-gram counts once for each word that it was seen after.
    """
    counts = np.bincount(text, minlength=size)
    orders = [[np.arange(size), np.zeros(size, int), counts, counts * (np.arange(size) != START)]]
    rows = text  # Of the n-gram that ends at each word, or -1 if the sentence is too young.
    for _ in range(order - 1):
        ends = 1 + np.flatnonzero((rows[:-1] >= 0) & (text[1:] != START))
        keys, first, inverse, counts = np.unique(
            pair_keys(rows[ends - 1], text[ends]), True, True, True
        )
        suffixes, rows = rows[ends[first]], np.full(len(text), -1)
        rows[ends] = inverse
        predecessors = np.bincount(suffixes, minlength=len(orders[-1][0]))
        orders[-1][3] = np.where(predecessors, predecessors, orders[-1][3])
        orders.append([keys, suffixes, counts, counts])
    return orders


def _discounts(counts: np.ndarray) -> np.ndarray:
    n, k = np.bincount(np.minimum(counts, 5), minlength=5)[1:5], np.arange(1, 4)
    amounts = k / 2  # For text too small or too regular to estimate them from.
    if n.all():
        estimate = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
        amounts = estimate if (estimate > 0).all() else amounts
    return np.r_[0, amounts][np.minimum(counts, 3)]
