"""Brute force, and a way to run a search on each array library."""

import itertools
import math
from collections import defaultdict

import keras
import numpy as np

from kasr import backend
from kasr.search import host

LIBRARIES = ["host", "compiled"] if backend.compiles_loops() else ["host"]


def run(library, function, *arrays):
    if library == "host":
        return function(host, *arrays)
    compiled = backend.compile(lambda *given: function(keras.ops, *given), list)
    return keras.tree.map_structure(keras.ops.convert_to_numpy, compiled(*arrays))


def posteriors(seed, *shape, spread=2.0):
    logits = np.random.default_rng(seed).normal(0, spread, shape)
    return (logits - np.logaddexp.reduce(logits, -1, keepdims=True)).astype(np.float32)


def collapse(path):
    return tuple(token for token, _ in itertools.groupby(path) if token)


def all_paths(log_probs):
    time, vocabulary = log_probs.shape
    for path in itertools.product(range(vocabulary), repeat=time):
        yield path, float(log_probs[range(time), path].sum(dtype=np.float64))


def ctc_texts(log_probs):
    """Every text's log-probability, by adding up every path."""
    totals = defaultdict(float)
    for path, score in all_paths(log_probs):
        totals[collapse(path)] += math.exp(score)
    return {text: math.log(total) for text, total in totals.items()}


def all_texts(vocabulary, longest):
    sizes = range(longest + 1)
    return [text for n in sizes for text in itertools.product(range(1, vocabulary), repeat=n)]


def occurrences(text, pattern):
    return sum(text[i : i + len(pattern)] == pattern for i in range(len(text)))


def as_dict(tokens, scores):
    """One row of a search's result. No text may be found twice."""
    pairs = [(tuple(t[t > 0].tolist()), s) for t, s in zip(tokens, scores, strict=True) if s > -1e9]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def listed(model):
    """An n-gram model as a dict, from words to their log-probability and back-off."""
    table, below = {}, [()]
    for level in model.levels:
        below = [(*below[c], model.words[w]) for c, w in zip(*level[:2], strict=True)]
        table |= dict(zip(below, zip(*level[2:], strict=True), strict=True))
    return table


def backed_off(table, words):
    """The log-probability of the last word, by the ARPA format's definition."""
    if words in table:
        return float(table[words][0])
    return float(table.get(words[:-1], (0, 0))[1]) + backed_off(table, words[1:])
