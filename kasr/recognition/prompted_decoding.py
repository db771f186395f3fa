"""From a passage of audio to its text and words, with a prompted decoder."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.recognition import modes
from kasr.recognition.frames import bucket
from kasr.recognition.modes import Hypothesis
from kasr.recognition.network import Runtime
from kasr.recognition.options import Options
from kasr.recognition.passages import longest_sound, quietest_frame, sounding
from kasr.recognition.prompted import PromptedGeometry, PromptedNetwork, Prompts
from kasr.recognition.transcript import Alternative, Segment, Word
from kasr.recognition.windows import Window
from kasr.recognition.words import confidence
from kasr.search.beams import NEVER, Found, Library
from kasr.search.guides import Guide
from kasr.search.hotwords import Hotwords
from kasr.search.labels import label_beam
from kasr.search.scorers import DecoderScorer, GuideScorer, Scorer
from kasr.search.warping import token_starts
from kasr.text import Tokenizer

_TOKENS_A_SECOND = 15  # Fast speech in a script that takes a token for each byte.
_LOOP_COMPRESSION = 2.4
_SHORTEST_SPLIT_SECONDS, _UNHEARD_SECONDS, _WORD_TAIL_SECONDS = 4, 1.5, 0.2
# Text is invented if silence is likelier than the first, and its tokens score below the second.
_INVENTED = ((0.3, -1.0), (0.7, -0.5))


@dataclass(frozen=True)
class Passage:
    """Audio that has been encoded, and what the decoder's first step makes of it."""

    window: Window
    loud: np.ndarray
    """For each frame, whether there is sound."""
    memory: Sequence[np.ndarray]
    no_speech: float
    languages: dict[str, float]
    """Probabilities, by code."""
    language: str = "en"


class PromptedDecoding:
    """A runtime and a tokenizer under one choice of options."""

    def __init__(self, runtime: Runtime, tokenizer: Tokenizer, options: Options) -> None:
        self.runtime, self.tokenizer, self.options = runtime, tokenizer, options
        self.geometry = cast(PromptedGeometry, runtime.geometry)
        self._network = cast(PromptedNetwork, runtime.network)
        self.prompts = Prompts.of(tokenizer.tokens, self.geometry.multilingual)
        self.prompts.check(options.language)
        if options.mode in ("rescore", "joint"):
            raise InputError(f"{options.mode!r} needs a CTC head. Whisper has 'greedy' and 'beam'.")
        if options.lm:
            raise InputError("Whisper writes case and punctuation, and takes no model of words.")
        self._forbidden = np.zeros(tokenizer.size, np.float32)
        self._forbidden[[*self.geometry.suppressed]] = self._forbidden[self.prompts.start :] = NEVER
        self._guides: tuple[Guide, ...] = ()
        if options.hotwords:
            self._guides = (Hotwords.of(options.hotwords, tokenizer, options.hotword_weight),)

    def hear(self, window: Window) -> Passage | None:
        """`None` if there is no sound."""
        if not (loud := sounding(window.samples, self.geometry.hop)).any():
            return None
        samples = np.zeros((1, self.geometry.frames * self.geometry.hop), np.float32)
        samples[0, : len(window.samples)] = window.samples
        memory = self._network.encode(samples, np.array([len(window.samples)], np.int32))
        cache = [np.zeros((1, h or 0, 1, w or 0), "f4") for h, _, w in self.geometry.decoder_cache]
        start = np.zeros((1, 1), np.int32), np.array(0, np.int32)
        odds = np.exp(self._network.decoder_step(*start, *memory, *cache)[0][0, 0]).tolist()
        languages = {code: odds[token] for code, token in self.prompts.languages.items()}
        return Passage(window, loud, memory, odds[self.prompts.no_speech], languages)

    def decode(self, passage: Passage) -> list[Segment]:
        hypotheses: dict[str, Hypothesis] = {}
        for hypothesis in self.search(passage):
            hypotheses.setdefault(self.tokenizer.decode(hypothesis.tokens), hypothesis)
        text, best = next(iter(hypotheses.items()))
        if _loops(text):
            return self._in_halves(passage)
        invented = any(passage.no_speech > odds and best.score < s for odds, s in _INVENTED)
        if invented or not any(map(str.isalnum, text)):
            return []
        scored = tuple(Alternative(text, found.score) for text, found in hypotheses.items())
        segment = Segment(text, self.words(passage, best.tokens), scored, language=passage.language)
        return [segment, *self._rest(passage, segment.end)]

    def _in_halves(self, passage: Passage) -> list[Segment]:
        """A decoder that goes round in circles usually finds its way in a shorter passage."""
        samples = passage.window.samples
        is_short = len(samples) < _SHORTEST_SPLIT_SECONDS * self.geometry.sample_rate
        if is_short or passage.no_speech > _INVENTED[0][0]:
            return []
        cut = quietest_frame(samples, self.geometry.hop, 1 / 3, 2 / 3)
        return self._part(passage, 0, cut) + self._part(passage, cut, self.geometry.frames)

    def _rest(self, passage: Passage, heard_seconds: float) -> list[Segment]:
        """A decoder may take the end of a sentence for the end of the audio."""
        seconds = self.geometry.frame_seconds
        first = round((heard_seconds + _WORD_TAIL_SECONDS) / seconds) - passage.window.start
        left = passage.loud[first:].sum() * seconds
        return self._part(passage, first, self.geometry.frames) if left > _UNHEARD_SECONDS else []

    def _part(self, passage: Passage, first: int, end: int) -> list[Segment]:
        (start, samples), hop = passage.window, self.geometry.hop
        part = self.hear(Window(start + first, samples[first * hop : end * hop]))
        return self.decode(replace(part, language=passage.language)) if part else []

    def search(self, passage: Passage) -> list[Hypothesis]:
        """Ranked by the score of an average token, since every token costs something."""
        prompt, most = self._prompt(passage), self.geometry.longest_text - 2
        seconds = len(passage.window.samples) / self.geometry.sample_rate
        limit = min(len(prompt) + int(_TOKENS_A_SECOND * (seconds + 1)), most)
        settings = _Search(
            self.options.beams,
            min(bucket(limit, 96, 2.2), most) if self.runtime.compiles_searches else limit,
            tuple(map(tuple, self.geometry.decoder_cache)),
        )
        forced, limits = np.array(prompt, np.int32), np.array([limit], np.int32)
        arrays = passage.memory, forced, self._forbidden, limits, self._guides
        tokens, scores = self.runtime.search(_prompted_search, settings, *arrays)
        counts = np.count_nonzero(tokens[0], axis=1) - len(prompt) + 1
        return modes.ranked(tokens[0, :, len(prompt) :], scores[0] / np.maximum(counts, 1))

    def _prompt(self, passage: Passage) -> list[int]:
        return self.prompts.asking_for(passage.language, self.options.translate)

    def words(self, passage: Passage, tokens: Sequence[int]) -> tuple[Word, ...]:
        """Times are read off the decoder's attention, and then drawn in to where there is sound."""
        prompt, first_frame, loud = self._prompt(passage), passage.window.start, passage.loud
        size = len(prompt) + len(tokens) + 1
        padded = min(bucket(size, 64, 2), self.geometry.longest_text - 1)
        given = np.zeros((1, padded if self.runtime.static_shapes else size), np.int32)
        given[0, : size - 1] = [*prompt, *tokens]
        log_probs, attention = self._network.attend(given, *passage.memory)
        # The prompt's last token takes the time before the first word, and the end the time after.
        starts = token_starts(attention[0, :, len(prompt) - 1 : size, : len(loud)])[1:]
        log_probs = log_probs[0, len(prompt) :]

        words = []
        for word, first, last in self.tokenizer.words(tokens):
            while last > first and not any(map(str.isalnum, self.tokenizer.decode([tokens[last]]))):
                last -= 1  # Punctuation stands for the pause after the word.
            span = longest_sound(loud, starts[first], starts[last + 1])
            start, end = np.round((first_frame + span) * self.geometry.frame_seconds, 3).tolist()
            sure = confidence(-log_probs[first : last + 1].sum(), *self.options.calibration)
            words.append(Word(word, start, end, round(float(sure), 4)))
        return tuple(words)


def _loops(text: str) -> bool:
    return len(text.encode()) > _LOOP_COMPRESSION * len(zlib.compress(text.encode()))


class _Search(NamedTuple):
    beam_size: int
    longest: int
    cache_shapes: tuple[tuple[int | None, ...], ...]


def _prompted_search(
    xp: Library,
    network: PromptedNetwork,
    settings: _Search,
    memory: Sequence[Tensor],
    prompt: Tensor,
    forbidden: Tensor,
    limits: Tensor,
    guides: Sequence[Guide],
) -> Found:
    size, prompted = forbidden.shape[0], prompt.shape[0]
    vocabulary = xp.arange(size, dtype="int32")

    def step(last: Tensor, index: Tensor, *cache: Tensor) -> Sequence[Any]:
        log_probs, *next_cache = network.decoder_step(last, index, *memory, *cache)
        is_asked = vocabulary == xp.take(prompt, xp.minimum(index, prompted - 1))
        forced = xp.cast(xp.where(is_asked, 0.0, NEVER), "float32")
        return xp.where(index < prompted, forced, log_probs + forbidden), *next_cache

    scorers: list[Scorer] = [DecoderScorer(xp, step, settings.cache_shapes, settings.longest)]
    scorers += [GuideScorer(xp, guide, size) for guide in guides]
    weighted = [(1.0, scorer) for scorer in scorers]
    return label_beam(
        xp, weighted, limits, settings.longest, settings.beam_size, 0.0, modes.END_MARGIN
    )
