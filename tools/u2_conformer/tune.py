"""Chooses a preset's decoding options on development sets. Copy them to `described.json`.

python -m tools.u2_conformer.tune PRESET ISOLATED_WORDS_MANIFEST DEV_MANIFEST...
"""

import itertools
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import jiwer
import numpy as np
from scipy.optimize import minimize

import kasr
from kasr.recognition import modes
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.windows import Window, encode_windows
from kasr.recognition.words import confidence
from kasr.text import error_rates
from kasr.training.manifest import Utterance, read_manifest


@dataclass
class Heard:
    """Development clips, encoded once."""

    recognizer: Recognizer
    references: list[str]
    clips: list[list[Frames]]

    @classmethod
    def of(cls, recognizer: Recognizer, rows: Sequence[Utterance]) -> "Heard":
        heard = cls(recognizer, [recognizer.tokenizer.normalize(row.text) for row in rows], [])

        def encode(row: Utterance) -> Frames:
            return encode_windows(recognizer.runtime, [Window(0, row.read())])[0]

        for frames in ThreadPoolExecutor(recognizer.runtime.workers).map(encode, rows):
            segmenter = heard.decoding().segmenter()
            heard.clips.append([*segmenter.feed(frames), *segmenter.flush()])
        return heard

    def decoding(self, **options: object) -> Decoding:
        chosen = kasr.Options.of(self.recognizer.decoding | options)
        return Decoding(self.recognizer.runtime, self.recognizer.tokenizer, chosen)

    def segments(self, **options: object) -> list[list]:
        decode = self.decoding(**options).decode
        return [[s for frames in clip for s in decode([frames]) if s] for clip in self.clips]

    def texts(self, **options: object) -> list[str]:
        return [" ".join(segment.text for segment in clip) for clip in self.segments(**options)]

    def wer(self, texts: Sequence[str]) -> float:
        return round(error_rates(self.references, texts).words.rate, 2)


def rescoring(heard: Heard, beam_size: int) -> dict[tuple[float, float], float]:
    """The WER for each CTC weight and length bonus. Each hypothesis is scored only once."""
    runtime, decode = heard.recognizer.runtime, heard.recognizer.tokenizer.decode
    options = kasr.Options("rescore", beam_size, ctc_weight=0.0)

    def scored(frames: Frames) -> list[tuple[str, float, float, int]]:
        (first,) = modes.search(runtime, [frames], replace(options, mode="beam"), None)
        second = {tuple(t): score for t, score in modes.search(runtime, [frames], options, None)[0]}
        return [(decode(t), score, second[tuple(t)], len(t)) for t, score in first]

    clips = [list(map(scored, clip)) for clip in heard.clips]

    def wer(weight: float, bonus: float) -> float:
        def best(found: list) -> str:
            return max(found, key=lambda h: weight * h[1] + (1 - weight) * h[2] + bonus * h[3])[0]

        return heard.wer([" ".join(map(best, clip)) for clip in clips])

    grid = itertools.product((0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0), (-0.5, 0.0, 0.5, 1.0))
    return {pair: wer(*pair) for pair in grid}


def word_outcomes(references: Sequence[str], clips: Sequence[Sequence]) -> np.ndarray:
    """A row for each recognised word: its confidence, and whether it is right."""
    rows = []
    for reference, segments in zip(references, clips, strict=True):
        words = [word for segment in segments for word in segment.words]
        (edits,) = jiwer.process_words(reference, " ".join(w.word for w in words)).alignments
        for edit in edits:
            part = words[edit.hyp_start_idx : edit.hyp_end_idx]
            rows += [(word.confidence, edit.type == "equal") for word in part]
    return np.array(rows)


def calibration(heard: Heard) -> np.ndarray:
    gentle = 0.25  # Confidences are rounded, and this slope keeps them clear of 0 and 1.
    sure, right = word_outcomes(heard.references, heard.segments(calibration=(gentle, 0))).T
    doubts = np.log1p((1 / sure - 1) ** (1 / gentle))

    def surprise(scaling: np.ndarray) -> float:
        return -np.log(np.abs(1 - right - confidence(doubts, *scaling)) + 1e-9).mean()

    return minimize(surprise, [gentle, 0.0]).x.round(3)


def word_padding_ms(recognizer: Recognizer, rows: Sequence[Utterance]) -> np.ndarray:
    """How far words reach beyond their tokens, on clips that are one word from edge to edge."""
    decoding, recognizer.decoding = recognizer.decoding, {}
    silence, misses = np.zeros(8000, np.float32), []
    for row in rows:
        samples = np.concatenate([silence, row.read(), silence])
        (word,) = recognizer.align(samples, row.text, sample_rate=16000)
        misses.append((word.start - 0.5, len(samples) / 16000 - 0.5 - word.end))
    recognizer.decoding = decoding
    return np.round(1000 * np.median(misses, axis=0))


def main(preset: str, isolated_words: str, *manifests: str) -> None:
    recognizer = kasr.from_preset(preset, "int8")
    heard = Heard.of(recognizer, [row for path in manifests for row in read_manifest(path)])
    for beam_size in (4, 8, 16):
        print(f"WER by (ctc_weight, length_bonus), beam {beam_size}:", rescoring(heard, beam_size))
    print("calibration:", calibration(heard))
    print("word_padding_ms:", word_padding_ms(recognizer, read_manifest(isolated_words)[::20]))


if __name__ == "__main__":
    main(*sys.argv[1:])
