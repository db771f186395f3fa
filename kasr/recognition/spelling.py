"""Transcribing and aligning with an attention decoder alone, as LAS first did."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kasr.recognition import modes
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames, bucket, stack
from kasr.recognition.modes import Hypothesis
from kasr.recognition.passage_recognizer import PassageRecognizer
from kasr.recognition.passages import decibels, longest_sound, sounding
from kasr.recognition.windows import Window
from kasr.search.warping import warp


class SpellingInterpreter:
    def __init__(self, decoding: Decoding) -> None:
        self.decoding, self.runtime = decoding, decoding.runtime

    def search(self, frames: Frames) -> list[Hypothesis]:
        return modes.search(self.runtime, [frames], self.decoding.options, self.decoding.guides)[0]

    def locate(
        self, window: Window, frames: Frames, tokens: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Times are read off the attention, and then drawn in to where there is sound."""
        if len(tokens) > len(frames):
            return None
        geometry, (time, length) = self.runtime.geometry, (len(frames), len(tokens))
        if self.runtime.static_shapes:
            time = bucket(time, 256, 2)
            length = bucket(length, time // 4, 2)
        encoded, lengths = stack([frames.encoded], 1, time)
        given, _ = stack([np.array(tokens, np.int32)], 1, length)
        log_probs, attention = self.runtime.network.attend(
            encoded, encoded[..., :0], lengths, given
        )
        slots = -(-len(frames) // geometry.stride)
        starts = warp(attention[0, : len(tokens) + 1, :slots]) * geometry.stride

        levels, loud = (f(window.samples, geometry.hop) for f in (decibels, sounding))
        places = [word[1:] for word in self.decoding.tokenizer.words(tokens)]
        # Attention is only as fine as a slot, so two words part at the quietest frame between them.
        quietest = [
            starts[last] + levels[starts[last] : starts[first] + geometry.stride].argmin()
            for (_, last), (first, _) in pairwise(places)
        ]
        borders = np.maximum.accumulate([0, *quietest, len(loud)])
        spans = [longest_sound(loud, start, end) for start, end in pairwise(borders)]
        doubts = [-log_probs[0, first : last + 1].sum() for first, last in places]
        return np.array(spans), np.array(doubts)


class SpellingRecognizer(PassageRecognizer):
    longest_alignment_seconds = 30

    def _interpreter(self, decoding: Decoding) -> SpellingInterpreter:
        return SpellingInterpreter(decoding)
