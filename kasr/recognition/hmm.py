"""Transcribing and aligning with a hidden Markov model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.media import AudioSource
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames, bucket, stack
from kasr.recognition.modes import Hypothesis
from kasr.recognition.network import Geometry, Network
from kasr.recognition.passage_recognizer import PassageRecognizer
from kasr.recognition.passages import longest_sound, sounding
from kasr.recognition.windows import Window
from kasr.search.beams import Library
from kasr.search.guides import Guide, text_score
from kasr.search.viterbi import Graph, best_path, viterbi

# Frames overlap, so their scores count the same evidence many times. This is the customary cure.
_ACOUSTIC_SCALE = 0.1
_MOST_GUIDED_WORDS = 100
_MOST_DRAWN_IN = 8  # Frames. Any more quiet than this is part of the word, as a weak "s" is.


@dataclass(frozen=True)
class HMMGeometry(Geometry):
    """`encode` gives a score for each state in place of an encoder's output."""

    state_names: Sequence[str] = ()
    word_states: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The states that each word of the lexicon passes through."""

    def states_of(self, words: Iterable[str]) -> list[Sequence[int]]:
        return [self.word_states[word] for word in words]


class HMMInterpreter:
    """Viterbi's search over a loop of the tokenizer's words."""

    def __init__(self, decoding: Decoding) -> None:
        self.runtime, self.tokenizer = decoding.runtime, decoding.tokenizer
        self.geometry = cast(HMMGeometry, decoding.geometry)
        self._words = self.geometry.states_of(self.tokenizer.tokens[1:])
        grammar = _grammar(decoding.guides, len(self._words)) + decoding.options.length_bonus
        self._loop = Graph.loop(self._words, grammar)

    def search(self, frames: Frames) -> list[Hypothesis]:
        time = bucket(len(frames), 512, 4) if self.runtime.compiles_searches else len(frames)
        scores, lengths = stack([_ACOUSTIC_SCALE * _normalized(frames.encoded)], 1, time)
        path, score = self.runtime.search(_search, None, scores[0], lengths[0], self._loop)
        tokens = [place + 1 for place, _, _ in self._loop.spans(path[: len(frames)])]
        return [Hypothesis(tokens, float(score))]

    def chain(self, tokens: Sequence[int]) -> Graph:
        return Graph.chain([self._words[token - 1] for token in tokens])

    def locate(
        self, window: Window, frames: Frames, tokens: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """A word's doubt is how far its states score below the best, in an average frame.

        That is Witt and Young's "goodness of pronunciation" (2000).
        """
        graph, scores = self.chain(tokens), _normalized(frames.encoded)
        if (path := best_path(scores, graph)) is None:
            return None
        runs, spans, doubts = graph.spans(path), [], []
        for _, first, last in self.tokenizer.words(tokens):
            start, end = runs[first][1], runs[last][2]
            spans.append((start, end))
            doubts.append(-scores[range(start, end), graph.states[path[start:end]]].mean())
        return self._drawn_in(np.array(spans), window), np.array(doubts)

    def _drawn_in(self, spans: np.ndarray, window: Window) -> np.ndarray:
        """The network hears a word coming, so its first and last states reach into the pauses."""
        hop = self.geometry.hop
        spans = spans + self.geometry.window // 2 // hop  # A frame stands for its window's middle.
        loud = sounding(window.samples, hop)
        sounds = [longest_sound(loud, start, end, pause=end - start) for start, end in spans]
        return np.clip(sounds, spans - _MOST_DRAWN_IN, spans + _MOST_DRAWN_IN)


class HMMRecognizer(PassageRecognizer):
    longest_alignment_seconds = 120  # The lattice grows with the square of time.

    def _interpreter(self, decoding: Decoding) -> HMMInterpreter:
        return HMMInterpreter(decoding)

    def states(
        self,
        audio: AudioSource,
        text: str | None = None,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
    ) -> list[str]:
        """The name of each frame's state on the best path: "silence", or "S.1" to "S.3" for "S".

        The path is that through `text`, or else through the words that are recognised.
        """
        window, frames = self._hear_whole(audio, sample_rate, channel)
        interpreter = self._interpreter(self._decoding({}))
        tokens = (
            interpreter.search(frames)[0].tokens if text is None else self.tokenizer.encode(text)
        )
        graph = interpreter.chain(tokens)
        if (path := best_path(_normalized(frames.encoded), graph)) is None:
            raise self._too_much_text(audio, window)
        return [interpreter.geometry.state_names[state] for state in graph.states[path]]


def _search(xp: Library, network: Network, settings: None, *arrays: Tensor) -> Sequence[Tensor]:
    return viterbi(xp, *arrays)


def _normalized(scores: np.ndarray) -> np.ndarray:
    """Relative to each frame's best. No path gains by it, and long sums keep their precision."""
    return scores - scores.max(axis=1, keepdims=True)


def _grammar(guides: Sequence[Guide], words: int) -> np.ndarray:
    """What the guides add for each word after each other, which is all that a loop remembers.

    It is the gain of a two-word text over its first word alone. For a bigram model those gains add
    up to a text's whole score, its end included, less a constant.
    """
    if not guides:
        return np.zeros((words + 1, words))
    if words > _MOST_GUIDED_WORDS:
        raise InputError(
            f"An HMM takes a language model or hotwords for up to {_MOST_GUIDED_WORDS} words, and "
            f"this one has {words}."
        )

    def score(*tokens: int) -> float:
        return sum(text_score(guide, filter(None, tokens)) for guide in guides)

    tokens = range(words + 1)
    totals = np.array([[score(first, second) for second in tokens] for first in tokens])
    return totals[:, 1:] - totals[:, :1]
