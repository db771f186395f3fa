"""Files, bytes and arrays to mono float samples, and videos to ticks of sound and lips."""

from kasr.media.audio import duration, read_audio, read_blocks
from kasr.media.reader import Reader
from kasr.media.resampler import Resampler
from kasr.media.samples import as_mono
from kasr.media.sources import AudioSource, source_name

__all__ = [
    "AudioSource",
    "Reader",
    "Resampler",
    "as_mono",
    "duration",
    "read_audio",
    "read_blocks",
    "source_name",
]
