"""Writing a video."""

import os
from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np

from kasr.media.ticks import SOUND_RATE


def write_video(
    path: str | os.PathLike[str],
    pictures: Iterable[np.ndarray],
    sound: np.ndarray | None = None,
    rate: int | Fraction = 25,
    rotation: int = 0,
    picture_delay: float = 0.0,
) -> None:
    """H.264 of grey pictures, which a player turns by `rotation` degrees anticlockwise."""
    with av.open(os.fspath(path), "w") as container:
        video = container.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        video.set_display_rotation(rotation)
        audio = None if sound is None else container.add_stream("flac", SOUND_RATE, layout="mono")
        for index, picture in enumerate(pictures):
            if not index:
                video.codec_context.height, video.codec_context.width = picture.shape
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture, np.uint8), "gray")
            frame.pts = index + round(picture_delay * rate)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
            frame.sample_rate, frame.pts = SOUND_RATE, 0
            container.mux([*audio.encode(frame), *audio.encode()])
