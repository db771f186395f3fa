"""Cutting a recording into passages by its loudness, for a network that has no CTC head."""

from collections.abc import Iterable, Iterator

import numpy as np

from kasr.recognition.prompted import PromptedGeometry
from kasr.recognition.windows import Window, cut

_BREATH_FRAMES = 25
_INAUDIBLE_DB = -85.0
_SPEECH_RANGE_DB = 35.0


def cut_passages(blocks: Iterable[np.ndarray], geometry: PromptedGeometry) -> Iterator[Window]:
    """Each is as long as the encoder hears, less up to a third so that it ends in a pause."""
    size = geometry.frames * geometry.hop

    def at_a_pause(samples: np.ndarray) -> tuple[int, int]:
        frame = quietest_frame(samples[:size], geometry.hop, 2 / 3, 1)
        return frame * geometry.hop, frame

    return cut(blocks, geometry.hop, lambda _: size, at_a_pause)


def quietest_frame(samples: np.ndarray, hop: int, earliest: float, latest: float) -> int:
    """Between those shares of the length. Quiet has to last longer than a stop consonant's does."""
    levels = np.pad(decibels(samples, hop), _BREATH_FRAMES // 2, mode="maximum")
    smooth = np.convolve(levels, np.hanning(_BREATH_FRAMES), "valid")
    first, end = int(earliest * len(smooth)), int(latest * len(smooth))
    return first + int(smooth[first:end].argmin())


def sounding(samples: np.ndarray, hop: int) -> np.ndarray:
    """For each frame, whether it stands out from the background, and so may be speech."""
    if not len(levels := decibels(samples, hop)):
        return np.zeros(0, bool)
    background, peak = np.percentile(levels, 5), levels.max()
    least = max(peak - _SPEECH_RANGE_DB, background + min(6.0, (peak - background) / 2))
    return levels > max(least, _INAUDIBLE_DB)


def decibels(samples: np.ndarray, hop: int) -> np.ndarray:
    frames = samples[: len(samples) // hop * hop].reshape(-1, hop)
    return 10 * np.log10(frames.var(axis=1) + 1e-12)
