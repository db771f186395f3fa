"""Reading any recording as mono float samples at a chosen rate."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager

import av
import numpy as np

from kasr.errors import InputError
from kasr.media.arrays import ArrayTrack
from kasr.media.decoder import FileTrack
from kasr.media.resampler import Resampler
from kasr.media.samples import as_mono
from kasr.media.sources import AudioSource, is_encoded, open_seekable, source_name

# Read before `start`, so that the resampling filter has settled by then.
_LEAD_SECONDS = 0.05


def read_audio(
    source: AudioSource,
    target_rate: int = 16000,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> np.ndarray:
    """A recording as float32 mono samples in [-1, 1].

    Args:
        source: A local path, the bytes of a file, a binary file object, or samples.
        target_rate: The rate of the result, in hertz.
        sample_rate: The rate of `source`, if it is samples. A file knows its own.
        channel: The channel to take, from 0. By default all are mixed.
        start: Where to begin, in seconds. What comes before is not decoded.
        end: Where to stop, in seconds. As in a slice, it may lie past the end.

    Raises:
        InputError: With the name of the source and what is wrong with it.
    """
    blocks = read_blocks(
        source, target_rate, sample_rate=sample_rate, channel=channel, start=start, end=end
    )
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def read_blocks(
    source: AudioSource,
    target_rate: int = 16000,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Iterator[np.ndarray]:
    """The samples of `read_audio` in consecutive blocks, decoded as they are asked for."""
    with _open_track(source, sample_rate) as track:
        check_part(start := start or 0.0, end)
        resampler = Resampler(track.rate, target_rate)
        # Begin on an instant that both rates sample, so that a part lines up with the whole.
        shared_rate = math.gcd(resampler.from_rate, resampler.to_rate)
        instant = int(max(start - _LEAD_SECONDS, 0) * shared_rate)
        position = instant * resampler.to_rate // shared_rate
        first = round(start * target_rate)
        last = None if end is None else round(end * target_rate)

        def resampled() -> Iterator[np.ndarray]:
            for block in track.blocks(instant * track.rate // shared_rate):
                yield resampler.feed(as_mono(block, channel))
            yield resampler.flush()

        for block in resampled():
            wanted = block[max(first - position, 0) : None if last is None else last - position]
            if len(wanted):
                yield wanted
            position += len(block)
            if last is not None and position >= last:
                return
        if first and position <= first:
            raise InputError(f"it ends before start={start}")


def check_part(start: float, end: float | None) -> None:
    if not 0 <= start < math.inf or not (end is None or start <= end < math.inf):
        raise InputError(f"expected 0 <= start <= end, got start={start} and end={end}")


def duration(source: AudioSource, *, sample_rate: int | None = None) -> float:
    """The length in seconds, without decoding. A lossy file's may count a little padding."""
    with _open_track(source, sample_rate) as track:
        return track.duration()


@contextmanager
def _open_track(source: AudioSource, sample_rate: int | None) -> Iterator[ArrayTrack | FileTrack]:
    with naming_errors(source):
        if is_encoded(source):
            with open_seekable(source) as file, closing(FileTrack(file)) as track:
                yield track
        else:
            yield ArrayTrack(source, sample_rate)


@contextmanager
def naming_errors(source: AudioSource, kind: str = "audio") -> Iterator[None]:
    """Puts the name of `source` on whatever goes wrong while it is read."""
    name = source_name(source)
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except av.FFmpegError as error:
        raise InputError(f"{name}: not {kind}, or damaged ({error.strerror})") from error
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except IsADirectoryError:
        raise InputError(f"{name}: a folder, not a recording") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror or error})") from error
