"""Chooses a preset's decoding options on development sets. Copy them to `described.json`.

python -m tools.u2_conformer.tune PRESET ISOLATED_WORDS_MANIFEST DEV_MANIFEST...
"""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from kasr.recognition import modes
from kasr.recognition.frames import Frames
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.words import confidence
from kasr.search.guides import text_score
from kasr.training.manifest import Utterance, read_manifest
from tools.heard import Heard


def weights(heard: Heard) -> dict[tuple[float, ...], float]:
    """The WER for each LM weight, CTC weight and length bonus, by reranking one n-best list."""
    decoding = heard.decoding(mode="rescore", length_bonus=0.0)
    options, decode = decoding.options, decoding.tokenizer.decode

    def scored(frames: Frames) -> list[tuple[str, np.ndarray]]:
        def search(**changes: object) -> dict[tuple[int, ...], float]:
            (found,) = modes.search(
                decoding.runtime, [frames], replace(options, **changes), decoding.guides
            )
            return {tuple(tokens): score for tokens, score in found}

        with_ctc, with_decoder = search(mode="beam"), search(ctc_weight=0.0)
        parts = []
        for tokens, score in with_decoder.items():
            lm = text_score(decoding.guides[0], tokens)
            terms = [lm / options.lm_weight, with_ctc[tokens] - lm, score - lm, len(tokens)]
            parts.append((decode(tokens), np.array(terms)))
        return parts

    clips = [list(map(scored, clip)) for clip in heard.clips]

    def wer(lm: float, ctc: float, bonus: float) -> float:
        def best(found: list) -> str:
            return max(found, key=lambda pair: pair[1] @ [lm, ctc, 1 - ctc, bonus])[0]

        return heard.wer([" ".join(map(best, clip)) for clip in clips])

    grid = itertools.product((0.3, 0.4, 0.5, 0.6), (0.5, 0.7, 0.85, 1.0), (-0.3, 0.0, 0.3, 0.6))
    return {choice: wer(*choice) for choice in grid}


def calibration(sets: Sequence[Heard]) -> np.ndarray:
    gentle = 0.25  # Confidences are rounded, and this slope keeps them clear of 0 and 1.
    options = {"calibration": (gentle, 0), "least_confidence": 0}
    sure, right = np.concatenate([heard.word_outcomes(**options) for heard in sets]).T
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
    sets = [Heard.of(preset, manifest) for manifest in manifests]
    grids = list(map(weights, sets))
    print("WER of each set by (lm_weight, ctc_weight, length_bonus), best first:")
    for choice in sorted(grids[0], key=lambda choice: sum(grid[choice] for grid in grids)):
        print(" ", choice, [grid[choice] for grid in grids])
    print("calibration:", calibration(sets))
    words = read_manifest(isolated_words)[::20]
    print("word_padding_ms:", word_padding_ms(sets[0].recognizer, words))


if __name__ == "__main__":
    main(*sys.argv[1:])
