"""Pictures of what a model hears. Each returns a Matplotlib figure; install the `plots` extra."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kasr.errors import InputError
from kasr.layers import ChunkMask, Filterbank
from kasr.media import AudioSource, Reader, source_name
from kasr.models import SpeechModel
from kasr.recognition.pipeline import posteriors as ctc_posteriors
from kasr.recognition.transcript import Word
from kasr.search.alignment import token_runs

_LONGEST_SECONDS = 30


def spectrogram(audio: AudioSource, words: Sequence[Word] = (), **reading: Any) -> Figure:
    """Log-mel energies, under the words of `transcript.words` or `model.align`.

    `reading` takes the options of `kasr.media.read_audio`, such as `start` and `end`.
    """
    start, samples = _read(reader := Reader(), audio, reading)
    energies, _ = Filterbank()(samples[None], np.array([len(samples)]))
    figure, axes = _figure("Seconds", "Mel band")
    end = start + len(samples) / reader.rate
    image = keras.ops.convert_to_numpy(energies)[0].T
    axes.imshow(image, "magma", aspect="auto", origin="lower", extent=(start, end, 0, len(image)))
    for i, word in enumerate(word for word in words if start <= word.start < end):
        axes.axvspan(word.start, word.end, ymin=0.97, color=("cyan", "white")[i % 2], linewidth=0)
        _label(axes, (word.start + word.end) / 2, word.word, row=i % 2)
    return figure


def posteriors(model: Any, audio: AudioSource, **reading: Any) -> Figure:
    """The CTC head's probability of each token over time. The blank is grey."""
    recognizer = getattr(model, "recognizer", model)
    if not getattr(geometry := recognizer.runtime.geometry, "ctc_heads", 0):
        raise InputError("This model has no CTC head.")
    start, samples = _read(recognizer.reader, audio, reading)
    probs = np.exp(ctc_posteriors(recognizer.runtime, [samples]))
    times = start + np.arange(len(probs)) * geometry.frame_seconds
    figure, axes = _figure("Seconds", "Probability")
    axes.plot(times, probs[:, 0], color="0.85")
    axes.plot(times, probs[:, 1:][:, probs[:, 1:].max(axis=0) > 0.01], linewidth=1)
    path = probs.argmax(axis=-1)
    for frame in token_runs(path)[0]:
        _label(axes, float(times[frame]), recognizer.tokenizer.tokens[path[frame]])
    return figure


def attention(model: SpeechModel, audio: AudioSource, block: int = -1, **reading: Any) -> Figure:
    """Which frames each frame attends to in one encoder block, averaged over the heads."""
    blocks = getattr(getattr(model, "encoder", None), "blocks", ())
    if not -len(blocks) <= block < len(blocks) or not hasattr(blocks[block], "attention"):
        raise InputError(f"This model has no encoder block {block} with attention to show.")
    start, samples = _read(Reader.of(model), audio, reading)
    with blocks[block].attention.recording() as maps:
        model.encode(samples[None], np.array([len(samples)], np.int32))
    frames = model.geometry.frame_count(len(samples))
    weights = keras.ops.convert_to_numpy(keras.ops.cast(maps[0], "float32"))[0].mean(axis=0)
    figure, axes = _figure("Attended to, in seconds", "Attending, in seconds", (5, 5))
    end = start + frames * model.geometry.frame_seconds
    axes.imshow(np.sqrt(weights[:frames, :frames]), "magma", extent=(start, end, end, start))
    return figure


def chunk_mask(mask: ChunkMask, frames: int, chunk_size: int) -> Figure:
    """The frames that each frame may see, look-ahead included."""
    lengths = keras.ops.array([frames], "int32")
    _, timeline = mask.arrange(keras.ops.zeros((1, frames, 1)), lengths, chunk_size)
    visible, positions = map(keras.ops.convert_to_numpy, (timeline.visible, timeline.positions))
    figure, axes = _figure("Frame seen", "Frame", (5, 5))
    axes.imshow(visible[0, :frames] @ (positions[:, None] == np.arange(frames)), "Blues")
    return figure


def _read(reader: Reader, audio: AudioSource, reading: dict[str, Any]) -> tuple[float, np.ndarray]:
    """The time at which the part starts, and the part."""
    start = reading.get("start") or 0.0
    limit = start + _LONGEST_SECONDS + 1
    part: dict[str, Any] = reading | {"end": min(reading.get("end") or limit, limit)}
    samples = reader.join(reader.blocks(audio, **part))
    if not 0.1 <= len(samples) / reader.rate <= _LONGEST_SECONDS:
        raise InputError(f"{source_name(audio)}: a picture holds 0.1 to 30 s; pass start and end")
    return start, samples


def _figure(x: str, y: str, size: tuple[float, float] = (11, 2.6)) -> tuple[Figure, Axes]:
    figure = Figure(size, layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _label(axes: Axes, x: float, text: str, row: int = 0) -> None:
    above = axes.get_xaxis_transform()
    axes.text(x, 1.03 + 0.09 * row, text, transform=above, ha="center", size=9, parse_math=False)
