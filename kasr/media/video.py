"""The pictures of a media file, upright and at a steady rate."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import av
import numpy as np

from kasr.errors import InputError
from kasr.media.decoder import open_container

PICTURE_RATE = 25
_LONGEST_SIDE = 1280  # More would only cost memory: a mouth is read at 96 pixels.
# Phones slow their frame rate in dim light. A picture that stands longer than this is a gap.
_STALE_SECONDS = 0.5


class Span(NamedTuple):
    """Where a track lies on its file's clock, in seconds."""

    start: float
    end: float


def find_tracks(file: IO[bytes]) -> tuple[Span | None, Span | None]:
    """The sound's span and the picture's; `None` for one that the file lacks."""
    with open_container(file) as container:
        streams = [next(iter(container.streams.audio), None), _moving_picture(container)]
        wanted: Any = [stream for stream in streams if stream is not None]
        starts: dict[int, float] = {}
        ends: dict[int, float] = {}
        packets: Iterable[Any] = container.demux(wanted) if wanted else ()
        for packet in packets:
            index = packet.stream.index
            if packet.pts is not None and packet.time_base:
                end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                ends[index] = max(end, ends.get(index, end))
            # Only decoding tells how much of the first packets is the encoder's padding.
            with suppress(av.InvalidDataError):
                if index not in starts and (frames := packet.decode()):
                    starts[index] = frames[0].time or 0.0
        sound, picture = (
            Span(starts[s.index], ends.get(s.index, 0.0)) if s and s.index in starts else None
            for s in streams
        )
        return sound, picture


def read_pictures(file: IO[bytes], start: float) -> Iterator[np.ndarray | None]:
    """The grey picture nearest each 25th of a second from `start` on the file's clock.

    Before the first picture, and in gaps, there is `None`.
    """
    with open_container(file) as container:
        stream = _moving_picture(container)
        if stream is None:
            return
        tick, step = stream.time_base or 0, 1 / float(stream.guessed_rate or PICTURE_RATE)
        if start > float((stream.start_time or 0) * tick) + 2:
            container.seek(int((start - 1) / tick), stream=stream)
        aspect = float(stream.sample_aspect_ratio or 1)
        count, held, held_time = 0, None, -math.inf

        def until(time: float) -> Iterator[np.ndarray | None]:
            nonlocal count
            picture = None
            while (now := start + count / PICTURE_RATE) < time:
                if held is not None and picture is None:
                    picture = _upright(held, aspect)
                yield picture if abs(now - held_time) < _STALE_SECONDS else None
                count += 1

        for frame in container.decode(stream):
            time = max(held_time + step, 0) if frame.time is None else frame.time
            yield from until(time - step / 2 if held is None else (held_time + time) / 2)
            held, held_time = frame, time
        yield from until(held_time + step - 0.5 / PICTURE_RATE)
        # MP4 says how long each track is, and its index may outlast a download that broke off.
        declared = float(((stream.start_time or 0) + (stream.duration or 0)) * tick)
        if "mp4" in container.format.name and held_time + step < declared - 2 * _STALE_SECONDS:
            raise InputError(f"the file is cut short: its picture should last {declared:.1f} s")


def _moving_picture(container: av.container.InputContainer) -> av.VideoStream | None:
    """An album's cover is a video stream too."""
    cover = av.stream.Disposition.attached_pic
    return next((s for s in container.streams.video if not s.disposition & cover), None)


def _upright(frame: av.VideoFrame, aspect: float) -> np.ndarray:
    """With square pixels, and turned as the file says a player should."""
    scale = min(_LONGEST_SIDE / max(frame.width * aspect, frame.height), 1)
    width, height = round(frame.width * aspect * scale), round(frame.height * scale)
    grey = frame.to_ndarray(width=width, height=height, format="gray", interpolation="AREA")
    return np.ascontiguousarray(np.rot90(grey, round(frame.rotation / 90)))
