"""Videos made on the spot."""

import numpy as np

from tools.audio_visual.videos import write_video


def tone(seconds):
    return 0.3 * np.sin(np.arange(round(16000 * seconds)) / 5, dtype=np.float32)


def clock(seconds, rate=25):
    """Mouth-sized pictures whose top left corner brightens by 50 levels a second from 20."""
    pictures = np.full((round(seconds * rate), 96, 96), 250, np.uint8)
    pictures[:, :48, :48] = (20 + 50 * np.arange(len(pictures)) / rate).round()[:, None, None]
    return pictures


def time_shown(mouths):
    return (mouths[:, 8:40, 8:40].mean(axis=(1, 2)) - 20) / 50


def portrait():
    """The photograph of Grace Hopper that comes with Matplotlib, 200 by 170 pixels."""
    from matplotlib import cbook
    from PIL import Image

    with cbook.get_sample_data("grace_hopper.jpg") as file:
        return np.asarray(Image.open(file).convert("L").resize((170, 200)))


def film(path, *arguments, **options):
    write_video(path, *arguments, **options)
    return path
