"""Audio that arrives while it is being recorded."""

import io
import queue
import wave
from collections.abc import Iterator

import numpy as np

from kasr.errors import InputError, KasrError

_BLOCK_SECONDS = 0.02
_CONTAINERS = (b"fLaC", b"OggS", b"ID3\x03", b"ID3\x04", b"\x1aE\xdf\xa3")

Live = tuple[int, Iterator[np.ndarray]]
"""A sample rate, and blocks of `(n, channels)` samples."""


def from_pipe(pipe: io.BufferedReader, rate: int, channels: int) -> Live:
    """16-bit little-endian PCM. A WAV header, if there is one, gives the rate and the channels."""
    start = pipe.peek(8)[:8]
    if start.startswith(_CONTAINERS) or start.endswith(b"ftyp"):
        raise InputError("<stdin>: expected PCM or WAV; `kasr transcribe -` reads other formats")
    if start.startswith(b"RIFF"):
        try:
            with wave.open(pipe) as header:  # Leaves the pipe open, at its first sample.
                channels, width, rate, *_ = header.getparams()
        except (wave.Error, EOFError) as error:
            raise InputError(f"<stdin>: expected a 16-bit PCM WAV ({error})") from error
        if width != 2:
            raise InputError(f"<stdin>: expected a 16-bit PCM WAV, not {8 * width}-bit")

    def blocks() -> Iterator[np.ndarray]:
        while data := pipe.read(2 * channels * max(round(rate * _BLOCK_SECONDS), 1)):
            count = len(data) // (2 * channels)
            yield np.frombuffer(data, "<i2", count * channels).reshape(count, channels)

    return rate, blocks()


def from_microphone(device: str | None = None) -> Live:
    """Blocks queue up while the caller is busy, so none is lost."""
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise KasrError(
            "A microphone needs the sounddevice package (the `microphone` extra) and PortAudio. "
            f"Without them, pipe PCM in. ({error})"
        ) from error
    heard: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
    try:
        microphone = sounddevice.InputStream(
            device=int(device) if device and device.isdigit() else device,
            channels=1,
            callback=lambda samples, *_: heard.put(samples.copy()),
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        raise KasrError(f"The microphone cannot be opened: {error}") from error

    def blocks() -> Iterator[np.ndarray]:
        with microphone:
            while True:
                yield heard.get()

    return round(microphone.samplerate), blocks()
