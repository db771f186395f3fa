"""Reading any recording as ticks of sound and picture."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from kasr.errors import InputError
from kasr.media.audio import check_part, duration, naming_errors, read_blocks
from kasr.media.mouth import MOUTH_SIDE, Picture, mouths
from kasr.media.sources import AudioSource, is_encoded, open_seekable, reopenable, source_name
from kasr.media.ticks import PICTURE_SAMPLES, SOUND_RATE, Clip, Layout
from kasr.media.video import PICTURE_RATE, Span, find_tracks, read_pictures

_MUTE = 2**-15  # A second in which no sample passes one step of 16 bits is a muted track.


def read_ticks(
    source: AudioSource,
    layout: Layout,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    start: float | None = None,
    end: float | None = None,
    cropped: bool | None = None,
) -> Iterator[np.ndarray]:
    """The ticks of a video or of sound alone, a second at a time, until both tracks have ended.

    The arguments are those of `read_audio`, and `cropped` is that of `mouths`.

    Raises:
        InputError: Also if the recording has none of the streams that `layout` asks for.
    """
    source, start = reopenable(source), start or 0.0
    with naming_errors(source):
        check_part(start, end)
    sound_span, picture_span = _tracks(source, sample_rate)
    spans = [span for span in (sound_span, picture_span) if span]
    zero = min((span.start for span in spans), default=0.0) + start
    sound: Iterator[np.ndarray] = iter(())
    pictures: Iterator[Picture] = iter(())
    has_sound = has_face = False
    if layout.audio and sound_span and zero < sound_span.end:
        has_sound, late = True, sound_span.start - zero
        blocks = read_blocks(
            source, SOUND_RATE, sample_rate=sample_rate, channel=channel, start=max(-late, 0)
        )
        sound = _seconds(blocks, delay=max(round(late * SOUND_RATE), 0))
    if layout.video and picture_span:
        pictures = _mouths(source, zero, cropped)

    left = np.inf if end is None else round(end * PICTURE_RATE) - round(start * PICTURE_RATE)
    for second in count():
        most = int(min(PICTURE_RATE, left - second * PICTURE_RATE))
        if most <= 0:
            break
        samples = next(sound, np.zeros(0, np.float32))[: most * PICTURE_SAMPLES]
        clip = _side_by_side(samples, list(islice(pictures, most)), layout)
        if not len(clip.present):
            if start and not second:
                raise InputError(f"{source_name(source)}: it ends before start={start}")
            break
        has_face = has_face or bool(clip.present[:, 1].any())
        yield clip.ticks()
    if not has_sound and not has_face:
        raise _nothing_to_read(source, layout, picture_span is not None)


def tick_duration(source: AudioSource, layout: Layout, *, sample_rate: int | None = None) -> float:
    """About the seconds that `read_ticks` gives, without decoding."""
    spans = _tracks(source, sample_rate)
    ends = [span.end for span, wanted in zip(spans, layout, strict=True) if span and wanted]
    if not ends:
        raise _nothing_to_read(source, layout, has_picture=False)
    return max(ends) - min(span.start for span in spans if span)


def _nothing_to_read(source: AudioSource, layout: Layout, has_picture: bool) -> InputError:
    unseen = "no face was found in it" if has_picture else "it has no picture"
    reason = {
        Layout(): f"it has no sound, and {unseen}",
        Layout(video=False): "it has no sound, and this model only listens",
        Layout(audio=False): f"{unseen}, and this model only reads lips",
    }
    return InputError(f"{source_name(source)}: {reason[layout]}")


def _tracks(source: AudioSource, sample_rate: int | None) -> tuple[Span | None, Span | None]:
    if is_encoded(source):
        with naming_errors(source, "video"), open_seekable(source) as file:
            sound, picture = find_tracks(file)
        if picture or not sound:
            return sound, picture
    return Span(0.0, duration(source, sample_rate=sample_rate)), None


def _mouths(source: Any, start: float, cropped: bool | None) -> Iterator[Picture]:
    with naming_errors(source, "video"), open_seekable(source) as file:
        yield from mouths(read_pictures(file, start), cropped)


def _seconds(blocks: Iterable[np.ndarray], delay: int) -> Iterator[np.ndarray]:
    """The samples behind `delay` zeros, in whole seconds and then what is left."""
    held = np.zeros(delay % SOUND_RATE, np.float32)
    silence = (np.zeros(SOUND_RATE, np.float32) for _ in range(delay // SOUND_RATE))
    for block in chain(silence, blocks):
        held = np.concatenate([held, block])
        while len(held) >= SOUND_RATE:
            yield held[:SOUND_RATE]
            held = held[SOUND_RATE:]
    yield held


def _side_by_side(samples: np.ndarray, pictures: list[Picture], layout: Layout) -> Clip:
    heard = round(len(samples) / PICTURE_SAMPLES)
    length = max(heard, len(pictures))
    present = np.zeros((length, 2), bool)
    present[:heard, 0] = np.abs(samples).max(initial=0) > _MUTE
    sound = np.zeros((length, PICTURE_SAMPLES), np.float32)
    sound.flat[: len(samples)] = samples[: sound.size]
    seen = np.zeros((length, MOUTH_SIDE, MOUTH_SIDE), np.uint8)
    for row, picture in enumerate(pictures):
        if picture is not None:
            seen[row], present[row, 1] = picture, True
    return Clip(present, sound if layout.audio else None, seen if layout.video else None)
