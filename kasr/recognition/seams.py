"""Where a long recording is cut for the encoder, and where its frames are joined again.

Windows are short and end in pauses. Attention costs the square of their length, and a window that
holds two speakers is normalised for neither.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from kasr.recognition.frames import Frames
from kasr.recognition.network import Geometry
from kasr.recognition.passages import decibels, quietest_frame
from kasr.recognition.windows import Window, cut

_WHOLE_SECONDS, _SHORTEST_SECONDS, _LONGEST_SECONDS = 30, 3, 9
_MARGIN_SECONDS = 1
_BREATH_SECONDS = 0.1
_PAUSE_DB = (12, 22)
"""How far under the speech a cut lies when its margin starts to shrink, and when it is gone."""


def cut_windows(blocks: Iterable[np.ndarray], geometry: Geometry) -> Iterator[Window]:
    """A cut that may lie in a word has a margin on each side, so that both windows hear it."""
    hop, rate = geometry.hop, geometry.sample_rate
    shortest, longest, widest, breath = (
        round(seconds / geometry.frame_seconds)
        for seconds in (_SHORTEST_SECONDS, _LONGEST_SECONDS, _MARGIN_SECONDS, _BREATH_SECONDS)
    )

    def divide(samples: np.ndarray) -> tuple[int, int]:
        frame, margin = longest, widest
        if not geometry.sample_shape:  # Silence says nothing of a video.
            heard = samples[: (longest + widest) * hop]
            levels = decibels(heard, hop)
            frame = quietest_frame(heard, hop, shortest / len(levels), longest / len(levels))
            depth = np.percentile(levels, 90) - levels[frame - breath : frame + breath].max()
            margin = round(np.interp(depth, _PAUSE_DB, (widest, 0)))
        return geometry.sample_count(frame + margin), frame - margin

    def uncut(start: int) -> int:
        return (_LONGEST_SECONDS + _SHORTEST_SECONDS if start else _WHOLE_SECONDS) * rate

    windows = cut(blocks, hop, uncut, divide)
    return (window for window in windows if geometry.frame_count(len(window.samples)))


def seam(earlier: Frames, later: Frames) -> int:
    """The frame at which to pass from one window to the next without losing or doubling a token.

    It is where the two agree for longest, on blanks if possible, in the middle of their overlap.
    """
    margin = (earlier.end - later.start) // 4
    first, last = later.start + margin, earlier.end - margin
    if margin < 1:
        return (first + last) // 2
    ours, theirs = (np.exp(frames.between(first, last).log_probs) for frames in (earlier, later))
    agreement = np.minimum(ours, theirs)
    quality = agreement.sum(axis=-1) + agreement[:, 0]
    return first + int(np.convolve(quality, np.hanning(margin // 2 + 3), "same").argmax())
