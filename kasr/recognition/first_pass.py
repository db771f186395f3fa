"""The text of a segment that is still growing. Each kind of search takes up where it left off."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kasr.recognition import modes
from kasr.recognition.decoding import Decoding
from kasr.recognition.frames import Frames
from kasr.recognition.modes import Hypothesis
from kasr.search import host
from kasr.search.ctc import Prefixes
from kasr.search.scorers import SLOTS


def first_pass(decoding: Decoding) -> Callable[[Frames], Hypothesis]:
    """Call it with the whole segment so far, whenever that has grown."""
    if decoding.options.mode in ("rescore", "joint"):
        return _CTC(decoding)
    kinds: dict[str | None, Any] = {"transducer": _Transducer, "monotonic": _Monotonic}
    return kinds.get(decoding.geometry.decoder, _CTC)(decoding)


class _Beams:
    """A search that goes through time, and reads each frame once."""

    def __init__(self, decoding: Decoding) -> None:
        self._decoding, self._position = decoding, 0
        self._texts: list[list[int]] = [[]] * decoding.options.beams

    def _best(self, scores: np.ndarray, gained: np.ndarray, origins: np.ndarray) -> Hypothesis:
        self._texts = [
            self._texts[origin] + tokens[tokens > 0].tolist()
            for origin, tokens in zip(origins[0], gained[0], strict=True)
        ]
        return Hypothesis(self._texts[0], float(scores[0, 0]))


class _CTC(_Beams):
    def __init__(self, decoding: Decoding) -> None:
        super().__init__(decoding)
        self._prefixes = Prefixes.empty(host, 1, len(self._texts), decoding.guides)

    def __call__(self, segment: Frames) -> Hypothesis:
        runtime, new = self._decoding.runtime, segment.between(self._position, segment.end)
        posteriors = modes.pad_steps(runtime, [new.essential()], rows=1)
        self._prefixes, *written = runtime.search(
            modes.prefix_search, None, *posteriors, self._prefixes, self._decoding.guides
        )
        self._position = segment.end
        return self._best(np.logaddexp(self._prefixes.blank, self._prefixes.label), *written)


class _Transducer(_Beams):
    def __init__(self, decoding: Decoding) -> None:
        super().__init__(decoding)
        runtime, guides = decoding.runtime, decoding.guides
        self._beams = modes.no_texts(runtime, 1, len(self._texts), guides)
        self._search = partial(modes.transduce, runtime, guides)

    def __call__(self, segment: Frames) -> Hypothesis:
        _, memory = modes.start_decoder(self._decoding.runtime, [segment], rows=1)
        complete = len(segment) // self._decoding.geometry.stride
        new, self._position = memory[0, self._position : complete], complete
        self._beams, *written = self._search([new], self._beams)
        return self._best(self._beams.scores, *written)


class _Monotonic:
    """Greedy. A token whose attention finds nowhere to stop is tried again with more frames."""

    def __init__(self, decoding: Decoding) -> None:
        self._runtime, self._best = decoding.runtime, Hypothesis([], 0.0)
        shapes = decoding.geometry.decoder_cache
        self._cache = [np.zeros((1, 0 if n == SLOTS else n or 0), np.float32) for (n,) in shapes]

    def __call__(self, segment: Frames) -> Hypothesis:
        memory = modes.start_decoder(self._runtime, [segment], rows=1)
        *cache, alignment = self._cache
        self._cache = [
            *cache,
            np.pad(alignment, [(0, 0), (0, memory[1].shape[1] - alignment.size)]),
        ]
        while len(tokens := self._best.tokens) < len(segment):
            last = np.array([tokens[-1:] or [0]], np.int32), np.array(len(tokens), np.int32)
            log_probs, *cache = self._runtime.network.decoder_step(*last, *memory, *self._cache)
            if not cache[-1].any():
                break
            self._cache, token = cache, 1 + int(log_probs[..., 1:].argmax())
            self._best = Hypothesis([*tokens, token], self._best.score + log_probs.item(token))
        return self._best
