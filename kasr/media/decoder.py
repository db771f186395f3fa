"""The sound of a media file, decoded by FFmpeg."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import IO

import av
import numpy as np

from kasr.errors import InputError
from kasr.media.resampler import check_rate

# Lossy decoders need some history after a seek: Opus's state, MP3's bit reservoir.
_WARM_UP_SECONDS = 0.5
# So much may be missing from a good file: declared lengths count the encoder's padding.
_PADDING_SECONDS = 0.3


class FileTrack:
    """The first audio stream of an open file. Sample 0 is the first that a full decode gives."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._open()

    def close(self) -> None:
        self._container.close()

    def duration(self) -> float:
        """Seconds of sound: from the header if that can be trusted, else by adding up packets."""
        if self._declared_seconds is not None:
            return self._declared_seconds
        packets = self._container.demux(self._stream)
        ends = (packet.pts + (packet.duration or 0) for packet in packets if packet.pts is not None)
        if (last := max(ends, default=None)) is None or self._origin is None:
            self._reopen()
            return sum(frame.samples for frame in self._frames) / self.rate
        return float((last - self._origin) * self._tick)

    def blocks(self, first: int) -> Iterator[np.ndarray]:
        """`(n, channels)` samples, about half a second at a time, from sample `first` on."""
        position = self._seek(first)
        pending: list[np.ndarray] = []
        due, clock = first + self.rate // 2, 0
        for frame in self._frames:
            if frame.sample_rate != self.rate:
                raise InputError(f"its sample rate changes at {position / self.rate:.1f} s")
            skip = max(first - position, 0)
            position, clock = position + frame.samples, frame.pts or 0
            if position <= first:
                continue
            samples = _to_array(frame)[skip:]
            if pending and (position > due or samples.shape[1] != pending[0].shape[1]):
                yield np.concatenate(pending)
                pending, due = [], position + self.rate // 2
            pending.append(samples)
        if pending:
            yield np.concatenate(pending)
        # A call's recording has gaps, so its clock runs ahead of its samples.
        seconds = max(position / self.rate, float(clock * self._tick))
        declared = self._declared_seconds
        if declared is not None and seconds < declared - _PADDING_SECONDS:
            raise InputError(f"the file is cut short: {seconds:.1f} s of {declared:.1f} s")

    def _open(self) -> None:
        self._container = open_container(self._file)
        if not self._container.streams.audio:
            raise InputError("it has no sound track")
        self._stream = self._container.streams.audio[0]
        self._tick = self._stream.time_base or 0
        frames = self._decode()
        if (frame := next(frames, None)) is None:
            raise InputError("it holds no samples")
        self.rate = check_rate(frame.sample_rate)
        self._origin, self._first_length = frame.pts, frame.samples
        self._frames: Iterator[av.AudioFrame] = chain([frame], frames)

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _decode(self) -> Iterator[av.AudioFrame]:
        """Frames, passing over the odd packet that is not sound, such as a tag in a joined MP3."""
        lost = 0.0
        for packet in self._container.demux(self._stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                lost += (packet.duration or 0) * self._tick
                if lost > _PADDING_SECONDS:
                    raise

    def _seek(self, sample: int) -> int:
        """Moves to a frame at or before `sample`, and returns that frame's position."""
        seconds = sample / self.rate - _WARM_UP_SECONDS
        if seconds <= 0 or self._origin is None:
            return 0
        try:
            self._container.seek(self._origin + int(seconds / self._tick), stream=self._stream)
            self._frames = self._decode()
            next(self._frames, None)  # The first frame after a seek can be short or mistimed.
            frame = next(self._frames, None)
        except av.FFmpegError:
            frame = None
        if frame is not None and frame.pts is not None:
            position = self._position(frame.pts - self._origin, frame.samples)
            if position <= sample:
                self._frames = chain([frame], self._frames)
                return position
        self._reopen()  # No index, or a coarse one: count from the beginning.
        return 0

    def _position(self, ticks: int, frame_length: int) -> int:
        """The sample that a frame starts on. WebM's clock only counts milliseconds."""
        tick_samples = self._tick * self.rate
        by_clock = round(ticks * tick_samples)
        frames = round((by_clock - self._first_length) / frame_length)
        by_count = self._first_length + frames * frame_length
        return by_count if abs(by_count - by_clock) < tick_samples else by_clock

    @property
    def _declared_seconds(self) -> float | None:
        """The length in the header, for formats where FFmpeg does not guess it by the bit rate."""
        container, stream = self._container, self._stream
        name = container.format.name.split(",")[0]
        if name == "matroska" and len(container.streams) == 1 and container.duration:
            return container.duration / av.time_base
        # An MP3 that states its encoder's delay also states its length.
        stated = name in ("wav", "flac", "ogg", "mov") or (name == "mp3" and stream.start_time)
        return float(stream.duration * self._tick) if stated and stream.duration else None


def open_container(file: IO[bytes]) -> av.container.InputContainer:
    file.seek(0)
    _check_size(file)
    file.seek(0)
    # FFmpeg sees only this file object: with no protocol allowed, a playlist opens nothing.
    return av.open(file, "r", container_options={"protocol_whitelist": "none"})


def _to_array(frame: av.AudioFrame) -> np.ndarray:
    samples = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)


def _check_size(file: IO[bytes]) -> None:
    """Finds empty files, and cut WAV files, which FFmpeg takes for shorter recordings."""
    header = file.read(8)
    if not header:
        raise InputError("the file is empty")
    declared, size = int.from_bytes(header[4:], "little"), file.seek(0, os.SEEK_END)
    # Writers to a pipe cannot know the size and put a huge one; others miscount the header.
    if header.startswith(b"RIFF") and size + 64 < declared < 0x7FFF0000:
        raise InputError(f"the file is cut short: {size} bytes of {declared + 8}")
