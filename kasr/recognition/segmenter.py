"""Cutting an endless run of frames into segments, by what the CTC head hears."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kasr.recognition.frames import Frames
from kasr.recognition.network import Geometry
from kasr.search.alignment import token_runs
from kasr.text import Tokenizer

_LONGEST_SECONDS = 20
_LEAD_SECONDS = 0.2


class Segmenter:
    """Ends a segment at each pause, or between two words if nobody pauses, and drops silence.

    The segments do not depend on how the frames were portioned, so a stream and a file agree.

    Attributes:
        pending: The frames since the last segment's end, if any have come.
    """

    def __init__(self, geometry: Geometry, tokenizer: Tokenizer, pause_ms: float) -> None:
        self._tokenizer = tokenizer
        self._longest = round(_LONGEST_SECONDS / geometry.frame_seconds)
        self._pause = round(min(pause_ms / 1000, _LONGEST_SECONDS) / geometry.frame_seconds)
        self._lead = round(_LEAD_SECONDS / geometry.frame_seconds)
        self.pending: Frames | None = None

    def feed(self, frames: Frames) -> Iterator[Frames]:
        pending = frames if self.pending is None else self.pending.followed_by(frames)
        while True:
            speech = self._speech(pending)
            start = speech[0] if len(speech) else pending.end
            pending = pending.between(start - self._lead, pending.end)
            if not len(speech) or (end := self._end(pending, speech)) is None:
                self.pending = pending
                return
            yield pending.between(pending.start, end)
            pending = pending.between(end, pending.end)

    def flush(self) -> Iterator[Frames]:
        if self.in_speech and self.pending:
            yield self.pending
        self.pending = None

    @property
    def in_speech(self) -> bool:
        return self.pending is not None and len(self._speech(self.pending)) > 0

    def _speech(self, frames: Frames) -> np.ndarray:
        """The frames whose likeliest token is neither a blank nor a space."""
        path = frames.log_probs.argmax(axis=-1)
        silent = [token for token in np.unique(path) if self._tokenizer.is_silent(token)]
        return frames.start + np.flatnonzero(~np.isin(path, silent))

    def _end(self, pending: Frames, speech: np.ndarray) -> int | None:
        limit = pending.start + self._longest
        pauses = np.diff(speech, append=pending.end) > self._pause
        if pauses.any() and (end := int(speech[pauses.argmax()]) + 1 + self._pause) <= limit:
            return end
        if pending.end < limit:
            return None
        return self._widest_gap(pending.between(limit - self._longest // 2, limit))

    def _widest_gap(self, frames: Frames) -> int:
        path = frames.log_probs.argmax(axis=-1)
        starts, ends = token_runs(path)
        words = self._tokenizer.words(path[starts].tolist())
        # Each cut comes after the space, if there is one, which belongs to the word before.
        gaps = [
            (starts[first] - ends[last], (ends[first - 1] + starts[first]) // 2)
            for (_, _, last), (_, first, _) in pairwise(words)
        ]
        return frames.start + int(max(gaps)[1]) if gaps else frames.end
