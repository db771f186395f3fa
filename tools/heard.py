"""Clips encoded once, to be decoded under many options."""

import hashlib
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np

import kasr
from kasr import files
from kasr.export import CachedModels
from kasr.hub.preset import Preset
from kasr.recognition import pipeline
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.transcript import Segment
from kasr.text import error_rates
from kasr.training.manifest import Utterance, read_manifest


@dataclass
class Heard:
    recognizer: Recognizer
    references: list[str]
    clips: list[list[Frames]]
    """The segments of each."""

    @classmethod
    def of(cls, preset: str, manifest: str, chunk_ms: int | None = None, every: int = 1) -> "Heard":
        """Encodings stay in kasr's cache, at 9 MB a minute, and serve every head on them."""
        recognizer, rows = kasr.from_preset(preset, "int8"), read_manifest(manifest)[::every]
        heard = cls(recognizer, [recognizer.tokenizer.normalize(row.text) for row in rows], [])

        # The file's name stands for the weights, the graph and the rounding.
        decoding, encoder = heard.decoding(), CachedModels(Preset.open(preset)).file("encode").name

        def segments(row: Utterance) -> list[Frames]:
            def encode(target: Path) -> None:
                *frames, _ = pipeline.speech(decoding, [row.blocks()], chunk_ms, int)
                target.write_bytes(pickle.dumps(frames))

            key = hashlib.sha256(repr([encoder, row, chunk_ms]).encode()).hexdigest()[:20]
            return pickle.loads(files.cached(f"heard-{key}.pickle", encode).read_bytes())

        with ThreadPoolExecutor(recognizer.runtime.workers) as pool:
            heard.clips = list(pool.map(segments, rows))
        return heard

    def decoding(self, **options: object) -> Decoding:
        own = self.recognizer
        return Decoding(own.runtime, own.tokenizer, kasr.Options.of(own.decoding | options), own.lm)

    def segments(self, **options: object) -> list[list[Segment]]:
        decode = self.decoding(**options).decode
        return [[s for frames in clip for s in decode([frames]) if s] for clip in self.clips]

    def texts(self, **options: object) -> list[str]:
        return [" ".join(segment.text for segment in clip) for clip in self.segments(**options)]

    def wer(self, texts: Sequence[str]) -> float:
        return round(error_rates(self.references, texts).words.rate, 2)

    def word_outcomes(self, **options: object) -> np.ndarray:
        """A row for each recognised word: its confidence, and whether it is right."""
        rows = []
        for reference, segments in zip(self.references, self.segments(**options), strict=True):
            words = [word for segment in segments for word in segment.words]
            (edits,) = jiwer.process_words(reference, " ".join(w.word for w in words)).alignments
            for edit in edits:
                part = words[edit.hyp_start_idx : edit.hyp_end_idx]
                rows += [(word.confidence, edit.type == "equal") for word in part]
        return np.array(rows)
