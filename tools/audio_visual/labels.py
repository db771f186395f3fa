"""When each word and phoneme of a GRID sentence is said, found from its sound.

A Gaussian for each half of each phoneme of each word, trained by Viterbi from an even split, is
enough for two speakers in a studio, and takes seconds.
"""

from collections.abc import Sequence

import keras
import numpy as np
from scipy import fft

from kasr.layers import Filterbank

_SAID = """bin b ih n, lay l ey, place p l ey s, set s eh t, blue b l uw, green g r iy n,
red r eh d, white w ay t, at ae t, by b ay, in ih n, with w ih dh, a ey, b b iy, c s iy, d d iy,
e iy, f eh f, g jh iy, h ey ch, i ay, j jh ey, k k ey, l eh l, m eh m, n eh n, o ow, p p iy,
q k y uw, r aa, s eh s, t t iy, u y uw, v v iy, x eh k s, y w ay, z z eh d, zero z iy r ow,
one w ah n, two t uw, three th r iy, four f ao, five f ay v, six s ih k s, seven s eh v ah n,
eight ey t, nine n ay n, again ah g eh n, now n aw, please p l iy z, soon s uw n"""
LEXICON = {word: said for word, *said in map(str.split, _SAID.split(","))}
WORDS = ["", *LEXICON]
PHONEMES = ["", *sorted(set().union(*LEXICON.values()))]
# Each state's word and phoneme. The first is silence.
STATES = np.array(
    [(0, 0)]
    + [(WORDS.index(w), PHONEMES.index(p)) for w in LEXICON for p in LEXICON[w] for _ in range(2)]
)


def log_mels(sound: np.ndarray) -> np.ndarray:
    """`(4 * pictures, 24)` from `(pictures, 640)`, less the mean."""
    samples = np.pad(sound.ravel(), 120)[None]
    mels = keras.ops.convert_to_numpy(_FILTERBANK(samples, np.array([0]))[0])[0]
    return mels - mels.mean(axis=0)


_FILTERBANK = Filterbank(24)


def align(mels: Sequence[np.ndarray], texts: Sequence[str], rounds: int = 6) -> list[np.ndarray]:
    """The state of every 10 ms of each clip."""
    cepstra = [fft.dct(each, norm="ortho")[:, :13] for each in mels]
    features = [np.hstack([each, np.gradient(each, axis=0)]) for each in cepstra]
    chains = [_chain(text) for text in texts]
    paths = [_even_split(each, chain) for each, chain in zip(mels, chains, strict=True)]
    everything = np.concatenate(features)
    for _ in range(rounds):
        states = np.concatenate(paths)
        groups = [everything[states == state] for state in range(len(STATES))]
        # Silence gets several more, or the first word would take in the breath before it.
        quiet = groups[0][np.argsort(groups[0][:, 0])]
        groups += np.split(quiet, (len(quiet) * np.array([0.3, 0.6, 0.8, 0.9, 0.96])).astype(int))
        groups = [group if len(group) else everything for group in groups]
        means = np.array([group.mean(axis=0) for group in groups])
        spreads = np.array([group.var(axis=0) for group in groups]) + 0.05 * everything.var(axis=0)
        paths = []
        for x, chain in zip(features, chains, strict=True):
            used = np.r_[chain, len(STATES) : len(groups)]
            terms = (x[:, None] - means[used]) ** 2 / spreads[used] + np.log(spreads[used])
            costs, silences = np.split(terms.sum(axis=-1), [len(chain)], axis=1)
            costs[:, chain == 0] = silences.min(axis=1, keepdims=True)
            paths.append(chain[_cheapest_walk(costs)])
    return paths


def _chain(text: str) -> np.ndarray:
    spoken = (np.flatnonzero(STATES[:, 0] == WORDS.index(word)) for word in text.split())
    return np.concatenate([[0], *spoken, [0]])


def _even_split(mels: np.ndarray, chain: np.ndarray) -> np.ndarray:
    level = np.convolve(mels.mean(axis=1), np.ones(9) / 9, "same")
    first, last = np.flatnonzero(level > 0.65 * level.max() + 0.35 * level.min())[[0, -1]]
    return chain[
        np.interp(np.arange(len(mels)), [first - 1, last], [0.99, len(chain) - 1]).astype(int)
    ]


def _cheapest_walk(costs: np.ndarray) -> np.ndarray:
    """For `(time, states)` costs, the state at each time, visiting all of them in order."""
    # Staying in a state from s to t costs a difference of running sums, so time needs no loop.
    sums = np.cumsum(costs, axis=0)
    best, entries = sums[:, 0], []
    for column in sums.T[1:]:
        entries.append(np.concatenate([[np.inf], (best - column)[:-1]]))
        best = np.minimum.accumulate(entries[-1]) + column
    walk, end = np.zeros(len(costs), int), len(costs)
    for state, entry in reversed(list(enumerate(entries, start=1))):
        start = int(entry[:end].argmin())
        walk[start:end], end = state, start
    return walk
