"""From a segment's frames to its text and words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kasr.errors import InputError
from kasr.recognition import language, modes
from kasr.recognition.frames import Frames
from kasr.recognition.modes import Hypothesis
from kasr.recognition.network import Runtime
from kasr.recognition.options import Options
from kasr.recognition.segmenter import Segmenter
from kasr.recognition.transcript import Alternative, Segment, Word
from kasr.recognition.words import confidence, locate
from kasr.search.alignment import best_path, token_runs
from kasr.search.guides import Guide
from kasr.search.hotwords import Hotwords
from kasr.text import Tokenizer


class Decoding:
    """A runtime and a tokenizer under one choice of options."""

    def __init__(
        self, runtime: Runtime, tokenizer: Tokenizer, options: Options, lm: Any = None
    ) -> None:
        self.runtime, self.tokenizer, self.geometry = runtime, tokenizer, runtime.geometry
        self.options = options = replace(options, mode=options.mode or self.geometry.modes[0])
        if options.mode not in self.geometry.modes:
            known = ", ".join(self.geometry.modes)
            raise InputError(f"This model has no mode {options.mode!r}. Choose from {known}.")
        if options.language or options.translate:
            raise InputError("This model knows one language. To choose or translate, use Whisper.")
        self.guides: tuple[Guide, ...] = ()
        if options.hotwords:
            self.guides += (Hotwords.of(options.hotwords, tokenizer, options.hotword_weight),)
        if (chosen := options.lm or lm) and options.lm_weight and options.mode != "greedy":
            weights = options.lm_weight, options.lm_bonus, options.lm_word_penalty
            self.guides += (language.guide(chosen, tokenizer, *weights),)

    def segmenter(self) -> Segmenter:
        return Segmenter(self.geometry, self.tokenizer, self.options.pause_ms)

    def decode(self, segments: Sequence[Frames]) -> list[Segment | None]:
        """`None` where the search finds no word after all."""
        speech = {i: frames for i, frames in enumerate(segments) if not self.is_noise(frames)}
        heard = list(speech.values())
        found = modes.search(self.runtime, heard, self.options, self.guides) if heard else []
        described = dict(zip(speech, map(self.describe, heard, found), strict=True))
        return [described.get(i) for i in range(len(segments))]

    def describe(
        self, frames: Frames, hypotheses: Sequence[Hypothesis], final: bool = True
    ) -> Segment | None:
        alternatives = self.alternatives(hypotheses)
        if not alternatives or not alternatives[0].text:
            return None
        tokens = hypotheses[0].tokens
        words = self.words(
            tokens, best_path(frames.log_probs, tokens), frames.log_probs, frames.start
        )
        return Segment(alternatives[0].text, words, alternatives, final)

    def alternatives(self, hypotheses: Sequence[Hypothesis]) -> tuple[Alternative, ...]:
        scores: dict[str, float] = {}
        for tokens, score in hypotheses:  # Several token sequences may write one text.
            scores.setdefault(self.tokenizer.decode(tokens), score)
        return tuple(map(Alternative._make, scores.items()))

    def is_noise(self, frames: Frames) -> bool:
        """Judged on the likeliest path, so that no mode or hotword makes words of a dog's bark."""
        if not self.options.least_confidence:
            return False
        path = frames.log_probs.argmax(axis=-1)
        words = self.words(path[token_runs(path)[0]].tolist(), path, frames.log_probs, frames.start)
        return all(word.confidence < self.options.least_confidence for word in words)

    def words(
        self,
        tokens: Sequence[int],
        path: np.ndarray | None,
        log_probs: np.ndarray,
        first_frame: int,
    ) -> tuple[Word, ...]:
        """Times and confidences are read off a CTC path, whichever search found the tokens."""
        words, seconds = self.tokenizer.words(tokens), self.geometry.frame_seconds
        padding = [ms / 1000 / seconds for ms in self.options.word_padding_ms]
        spans, doubts = locate([word[1:] for word in words], len(tokens), path, log_probs, padding)
        return self.timed(words, first_frame + spans, doubts)

    def timed(
        self, words: Sequence[tuple[str, int, int]], spans: np.ndarray, doubts: np.ndarray
    ) -> tuple[Word, ...]:
        """`Tokenizer.words`, with spans in frames of the recording and doubts in nats."""
        times = np.round(spans.astype(float) * self.geometry.frame_seconds, 3).tolist()
        confidences = confidence(doubts.astype(float), *self.options.calibration).round(4).tolist()
        return tuple(
            Word(word, start, end, sure)
            for (word, _, _), (start, end), sure in zip(words, times, confidences, strict=True)
        )
