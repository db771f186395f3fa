"""Encoding audio as it arrives."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain

import numpy as np

from kasr.errors import InputError
from kasr.recognition.frames import Frames
from kasr.recognition.network import Runtime, Shapes

_LONGEST_CHUNK_MS = 30_000
# An encoder's positions stop advancing here, or at the length of its cache if that is more.
_LAST_POSITION = 1024
_GROWTH = 64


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
        self._cache = _zeros(self._geometry.cache_of(0))
        self._samples = np.zeros(0, np.float32)
        self._ahead = np.zeros((1, 0, self._geometry.frame_width), np.float32)
        self._position = self._received = 0
        self._last = max([_LAST_POSITION, *(n or 0 for n in chain(*self._geometry.encoder_cache))])
        self._room, self._growth = 0, self._last if runtime.static_shapes else _GROWTH

    def feed(self, samples: np.ndarray) -> Iterator[Frames]:
        self.take(samples)
        while self.is_ready:
            yield from self.step([self])

    def flush(self) -> Iterator[Frames]:
        """The chunks whose look-ahead will never come."""
        while self._frames_left() > 0:
            yield from self.step([self])

    def take(self, samples: np.ndarray) -> None:
        self._samples = np.concatenate([self._samples, samples])
        self._received += len(samples)

    @property
    def is_ready(self) -> bool:
        return self._frames_left() >= self._span

    @property
    def phase(self) -> Hashable:
        """Equal for encoders that can step as one batch: of one age, or past the last position."""
        return id(self._network), self._size, min(self._position, self._last)

    @staticmethod
    def step(encoders: Sequence["ChunkEncoder"]) -> list[Frames]:
        """The next chunk of each. They must be in one `phase`."""
        first = encoders[0]
        network, size = first._network, first._size
        heard = _batched([own._next_samples() + own._frontend_state for own in encoders])
        frames, *states = network.frontend_step(*heard)
        frames = np.concatenate([np.concatenate([own._ahead for own in encoders]), frames], axis=1)
        counts = np.array([min(own._frames_left(), first._span) for own in encoders], np.int32)
        place = (np.array(n, np.int32) for n in (min(first._position, first._last), size))
        encoded, log_probs, *caches = network.encoder_step(
            frames, counts, *place, *_batched([own._roomy_cache() for own in encoders])
        )
        chunks = []
        for row, (own, count) in enumerate(zip(encoders, np.minimum(counts, size), strict=True)):
            chunks.append(Frames(own._position, encoded[row, :count], log_probs[row, :count]))
            own._frontend_state, own._cache = (
                [x[row : row + 1] for x in parts] for parts in (states, caches)
            )
            own._ahead, own._position = frames[row : row + 1, size:], own._position + size
        return chunks

    def _frames_left(self) -> int:
        return self._geometry.frame_count(self._received) - self._position

    def _roomy_cache(self) -> list[np.ndarray]:
        """A young stream has little past, and attending to a full cache would be mostly waste."""
        needed = min(self._position + self._size, self._last)
        if needed <= self._room:
            return self._cache
        self._room = math.ceil(needed / self._growth) * self._growth
        grown = _zeros(self._geometry.cache_of(self._room))
        for new, old in zip(grown, self._cache, strict=True):
            new[..., new.shape[-2] - old.shape[-2] :, :] = old
        return grown

    def _next_samples(self) -> list[np.ndarray]:
        new = self._span - self._ahead.shape[1]
        wanted = self._geometry.sample_count(new)
        heard, self._samples = self._samples[:wanted], self._samples[new * self._geometry.hop :]
        return [np.pad(heard, (0, wanted - len(heard)))[None], np.array([len(heard)], np.int32)]


def _batched(rows: Sequence[list[np.ndarray]]) -> list[np.ndarray]:
    return list(map(np.concatenate, zip(*rows, strict=True))) if rows[1:] else rows[0]


def _zeros(shapes: Shapes) -> list[np.ndarray]:
    return [np.zeros((1, *(size or 0 for size in shape)), np.float32) for shape in shapes]
