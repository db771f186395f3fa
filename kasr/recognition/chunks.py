"""Encoding audio as it arrives."""

import math
from collections.abc import Iterator

import numpy as np

from kasr.errors import InputError
from kasr.recognition.frames import Frames
from kasr.recognition.network import Runtime, Shapes

_LONGEST_CHUNK_MS = 30_000
# Keeps the offset within int32. An encoder's own positions stop advancing long before.
_GREATEST_OFFSET = 1 << 16


class ChunkEncoder:
    """Runs the encoder on each chunk once its look-ahead is there. Its memory is constant."""

    def __init__(self, runtime: Runtime, chunk_ms: float) -> None:
        self._network, self._geometry = runtime.network, runtime.geometry
        frame_ms = 1000 * self._geometry.frame_seconds
        if not frame_ms <= chunk_ms <= _LONGEST_CHUNK_MS:
            raise InputError(
                f"chunk_ms must be from {frame_ms:g} to {_LONGEST_CHUNK_MS}, not {chunk_ms}."
            )
        self._size = math.floor(chunk_ms / frame_ms + 1e-6)
        self._span = self._size + self._geometry.lookahead(self._size)
        self._frontend_state = _zeros(self._geometry.frontend_state)
        self._cache = _zeros(self._geometry.encoder_cache)
        self._samples = np.zeros(0, np.float32)
        self._ahead = np.zeros((1, 0, self._geometry.frame_width), np.float32)
        self._position = self._received = 0

    def feed(self, samples: np.ndarray) -> Iterator[Frames]:
        self._samples = np.concatenate([self._samples, samples])
        self._received += len(samples)
        while self._frames_left() >= self._span:
            yield self._step()

    def flush(self) -> Iterator[Frames]:
        """The chunks whose look-ahead will never come."""
        while self._frames_left() > 0:
            yield self._step()

    def _frames_left(self) -> int:
        return self._geometry.frame_count(self._received) - self._position

    def _step(self) -> Frames:
        new = self._span - self._ahead.shape[1]
        wanted = self._geometry.sample_count(new)
        heard, self._samples = self._samples[:wanted], self._samples[new * self._geometry.hop :]
        frames, *self._frontend_state = self._network.frontend_step(
            np.pad(heard, (0, wanted - len(heard)))[None],
            np.array([len(heard)], np.int32),
            *self._frontend_state,
        )
        frames = np.concatenate([self._ahead, frames], axis=1)
        start, count = self._position, min(self._frames_left(), self._span)
        encoded, log_probs, *self._cache = self._network.encoder_step(
            frames,
            np.array([count], np.int32),
            np.array(min(start, _GREATEST_OFFSET), np.int32),
            np.array(self._size, np.int32),
            *self._cache,
        )
        self._ahead, self._position = frames[:, self._size :], start + self._size
        count = min(count, self._size)
        return Frames(start, encoded[0, :count], log_probs[0, :count])


def _zeros(shapes: Shapes) -> list[np.ndarray]:
    return [np.zeros((1, *(size or 0 for size in shape)), np.float32) for shape in shapes]
