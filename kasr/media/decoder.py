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
# Declared lengths may count the encoder's padding.
_PADDING_SECONDS = 0.3


class FileTrack:
    """The first audio stream of an open file. Sample 0 is the first that a full decode gives."""

    def __init__(self, file: IO[bytes]) -> None:
        _check_size(file)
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
        due = first + self.rate // 2
        for frame in self._frames:
            if frame.sample_rate != self.rate:
                raise InputError(f"its sample rate changes at {position / self.rate:.1f} s")
            skip = max(first - position, 0)
            position += frame.samples
            if position <= first:
                continue
            samples = _to_array(frame)[skip:]
            if pending and (position > due or samples.shape[1] != pending[0].shape[1]):
                yield np.concatenate(pending)
                pending, due = [], position + self.rate // 2
            pending.append(samples)
        if pending:
            yield np.concatenate(pending)
        seconds, declared = position / self.rate, self._declared_seconds
        if declared is not None and seconds < declared - _PADDING_SECONDS:
            raise InputError(f"the file is cut short: {seconds:.1f} s of {declared:.1f} s")

    def _open(self) -> None:
        self._file.seek(0)
        # FFmpeg sees only this file object: with no protocol allowed, a playlist opens nothing.
        self._container = av.open(
            self._file,
            "r",
            container_options={"protocol_whitelist": "none"},
            metadata_errors="ignore",
        )
        if not self._container.streams.audio:
            raise InputError("it has no sound track")
        self._stream = self._container.streams.audio[0]
        self._tick = self._stream.time_base or 0
        frames = self._decode()
        if (frame := next(frames, None)) is None:
            raise InputError("it holds no samples")
        self.rate = check_rate(frame.sample_rate)
        self._origin = frame.pts
        self._frames: Iterator[av.AudioFrame] = chain([frame], frames)

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _decode(self) -> Iterator[av.AudioFrame]:
        """Frames, passing over what is not sound at either edge, such as tags or half a packet."""
        started, damage = False, None
        for packet in self._container.demux(self._stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError as error:
                damage = error if started else None
                continue
            if damage and frames and packet.size:
                raise damage
            started = started or bool(frames)
            yield from frames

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
            position = round((frame.pts - self._origin) * self._tick * self.rate)
            if position <= sample:
                self._frames = chain([frame], self._frames)
                return position
        self._reopen()  # No index, or a coarse one: count from the beginning.
        return 0

    @property
    def _declared_seconds(self) -> float | None:
        name = self._container.format.name
        # For raw streams FFmpeg guesses from the bit rate. An MP3 with a delay has a real header.
        guessed = name in ("aac", "ac3", "amr", "mpeg", "mpegts", "asf", "avi") or (
            name == "mp3" and not self._stream.start_time
        )
        if guessed or not self._stream.duration:
            return None
        return float(self._stream.duration * self._tick)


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
