"""Where each family puts each token of one utterance."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from kasr.recognition import modes
from kasr.recognition.frames import Frames
from kasr.recognition.recognizer import Recognizer
from kasr.search.alignment import token_runs
from kasr.search.scorers import SLOTS

Alignment = tuple[list[str], np.ndarray]
"""The name of each row, and weights, `(rows, frames)`."""


def alignment(recognizer: Recognizer, samples: np.ndarray) -> Alignment:
    """By greedy search."""
    geometry = recognizer.runtime.geometry
    if geometry.decoder == "hmm":
        states = recognizer.states(samples, sample_rate=16_000)
        changes = np.r_[True, [a != b for a, b in pairwise(states)]]
        names = [states[i] for i in np.flatnonzero(changes)]
        return names, np.eye(len(names))[:, changes.cumsum() - 1]
    *heard, (length,) = recognizer.runtime.network.encode(samples[None], np.int32([len(samples)]))
    frames = Frames(0, *(part[0, :length] for part in heard))
    draw = {None: _ctc, "transducer": _transducer}.get(geometry.decoder, _attention)
    tokens, weights = draw(recognizer, frames)
    return [recognizer.tokenizer.tokens[t] for t in tokens], weights.repeat(geometry.stride, axis=1)


def _ctc(recognizer: Recognizer, frames: Frames) -> tuple:
    path, time = frames.log_probs.argmax(axis=1), np.arange(len(frames))
    starts, ends = token_runs(path)
    return path[starts], (time >= starts[:, None]) & (time < ends[:, None])


def _transducer(recognizer: Recognizer, frames: Frames) -> tuple:
    runtime = recognizer.runtime
    _, memory = modes.start_decoder(runtime, [frames], 1)
    moves = modes.transduce(runtime, (), memory, modes.no_texts(runtime, 1, 1, ()))[1][0, 0]
    slots = np.cumsum(moves == 0) if runtime.geometry.tokens_a_step else np.arange(len(moves))
    return moves[moves > 0], np.eye(memory.shape[1])[slots[moves > 0]]


def _attention(recognizer: Recognizer, frames: Frames) -> tuple:
    runtime, tokens, looks = recognizer.runtime, [0], []
    memory = modes.start_decoder(runtime, [frames], 1)
    sizes = (memory[1].shape[1] if n == SLOTS else n for (n,) in runtime.geometry.decoder_cache)
    cache = [np.zeros((1, size), np.float32) for size in sizes]
    for index in range(len(frames)):
        last = np.int32([tokens[-1:]]), np.int32(index)
        log_probs, *cache = runtime.network.decoder_step(*last, *memory, *cache)
        if not log_probs.argmax():
            break
        tokens.append(int(log_probs.argmax()))
        looks.append(cache[-1][0])
    return tokens[1:], np.array(looks)


def draw(alignments: Mapping[str, tuple[Alignment, float]], path: Path) -> None:
    """A panel for each, given with its length in seconds."""
    columns = -(-len(alignments) // 2)
    figure, panels = plt.subplots(2, columns, figsize=(13, 6), layout="constrained")
    style = {"aspect": "auto", "origin": "lower", "interpolation": "none", "vmin": 0, "vmax": 1}
    for panel, name in zip(panels.flat, alignments, strict=False):
        (rows, weights), seconds = alignments[name]
        panel.imshow(weights, "Blues", extent=(0, seconds, -0.5, len(rows) - 0.5), **style)
        panel.set_yticks(range(len(rows)), [row.replace(" ", "␣") for row in rows], size=7)
        panel.set(title=name, xlabel="seconds")
    for panel in panels.flat[len(alignments) :]:
        panel.remove()
    figure.savefig(path, dpi=80)
