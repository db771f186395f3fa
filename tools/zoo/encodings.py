"""The frozen encoder's output, recorded once, and batches cropped from it.

A head's cost grows with frames times tokens, so short crops teach it most for the time. They lose
nothing: each frame was encoded within its whole clip.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kasr
from kasr import files
from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.frames import stack
from kasr.search.alignment import best_path, token_runs
from kasr.training.manifest import read_manifest
from kasr.training.ordered_dataset import Batch, OrderedDataset

_LONGEST_SECONDS, _TOKENS_A_FRAME = 20, 0.375


def record(preset: str, manifest: Path, minutes: float, folder: Path) -> list[Path]:
    """A file for each clip of a random part of the manifest. One in five is heard as a stream."""
    recognizer, rows = kasr.from_preset(preset, "int8"), read_manifest(manifest)
    runtime, paths, frames = recognizer.runtime, [], 0
    folder.mkdir(parents=True, exist_ok=True)
    for count, index in enumerate(np.random.default_rng(0).permutation(len(rows))):
        if frames * runtime.geometry.frame_seconds >= 60 * minutes:
            break
        if not (path := folder / f"{index}.npz").exists():
            if len(samples := rows[index].read()) > _LONGEST_SECONDS * recognizer.sample_rate:
                continue
            if count % 5 == 4:
                encoder = ChunkEncoder(runtime, 640)
                chunks = [
                    (c.encoded, c.log_probs) for c in [*encoder.feed(samples), *encoder.flush()]
                ]
                heard = map(np.concatenate, zip(*chunks, strict=True))
            else:
                *whole, (length,) = runtime.network.encode(samples[None], np.int32([len(samples)]))
                heard = (part[0, :length] for part in whole)
            encoded, log_probs = (part.astype(np.float16) for part in heard)
            tokens = np.int32(recognizer.tokenizer.encode(rows[index].text))
            with files.replacing(path) as scratch:
                np.savez(scratch, encoded=encoded, log_probs=log_probs, tokens=tokens)
        paths.append(path)
        frames += len(np.load(path)["log_probs"])
    return paths


class Clip(NamedTuple):
    encoded: np.ndarray
    log_probs: np.ndarray
    tokens: np.ndarray
    onsets: np.ndarray
    """The frame at which CTC begins each token, and then the number of frames."""
    cuts: np.ndarray
    """How many tokens precede each word, and the end."""
    silences: np.ndarray
    """For each cut, the frame after the token before it."""


def aligned(paths: Sequence[Path], space: int) -> list[Clip]:
    clips = []
    for stored in map(np.load, paths):
        tokens = stored["tokens"]
        if (path := best_path(stored["log_probs"].astype(np.float32), tokens)) is not None:
            (onsets, ends), cuts = token_runs(path), np.r_[0, np.flatnonzero(tokens == space) + 1]
            onsets, silences = np.r_[onsets, len(path)], np.r_[0, ends][cuts]
            clips.append(
                Clip(stored["encoded"], stored["log_probs"], tokens, onsets, cuts, silences)
            )
    return clips


class Crops(OrderedDataset):
    """Runs of whole words. Batches take turns through `shapes`, each some rows and frames."""

    def __init__(self, clips: Sequence[Clip], shapes: Sequence[Sequence[int]], steps: int) -> None:
        super().__init__(workers=1)
        self.clips, self.shapes, self.steps = clips, shapes, steps
        self.words = np.cumsum([len(clip.cuts) - 1 for clip in clips])

    def __len__(self) -> int:
        return self.steps

    def batch(self, epoch: int, index: int) -> Batch:
        rng = np.random.default_rng([epoch, index])
        rows, frames = self.shapes[index % len(self.shapes)]
        crops, width = [], int(frames * _TOKENS_A_FRAME)
        while len(crops) < rows:
            clip = self.clips[self.words.searchsorted(rng.integers(self.words[-1]), "right")]
            crops += filter(None, [_crop(clip, frames, width, rng)])
        encoded, log_probs, tokens, onsets = zip(*crops, strict=True)
        batch = dict(zip(("encoded", "lengths"), stack(encoded, rows, frames), strict=True))
        batch["log_probs"], _ = stack(log_probs, rows, frames)
        batch |= zip(("tokens", "token_lengths"), stack(tokens, rows, width), strict=True)
        return (batch | {"onsets": stack(onsets, rows, width + 1)[0].astype(np.int32)},)


def _crop(clip: Clip, frames: int, tokens: int, rng: np.random.Generator) -> tuple | None:
    """The most words that fit, around a random one."""
    places = rng.integers(clip.silences, clip.onsets[clip.cuts] + 1)
    first = last = rng.integers(len(places) - 1)
    for back in rng.random(len(places) * 4) < 0.5:
        a, b = (max(first - 1, 0), last) if back else (first, min(last + 1, len(places) - 1))
        if places[b] - places[a] <= frames and clip.cuts[b] - clip.cuts[a] <= tokens:
            first, last = a, b
    if first == last:
        return None
    words, heard = slice(clip.cuts[first], clip.cuts[last]), slice(places[first], places[last])
    onsets = clip.onsets[words] - heard.start
    return clip.encoded[heard], clip.log_probs[heard], clip.tokens[words], onsets
