"""Compares whole faces with their ready-made crops: as they are, at 30 fps, and on their side.

FACES and CROPS are manifests. A crop belongs to the face with the same text.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import kasr
from kasr.media.video import PICTURE_RATE, read_pictures
from kasr.recognition.evaluation import evaluate
from kasr.training.manifest import Utterance, read_manifest
from tools.audio_visual.videos import write_video

PRESETS = "lipreading", "av_early_fusion", "av_late_fusion"
# Pictures a second, quarter turns of the stored pictures, and whether the file says so.
VERSIONS = {
    "30 fps": (30, 0, False),
    "30 fps, on its side": (30, 1, True),
    "30 fps, on its side, unmarked": (30, 3, False),
    "30 fps, upside down, unmarked": (30, 2, False),
}


@click.command(help=__doc__)
@click.argument("faces", type=Path)
@click.argument("crops", type=Path)
def main(faces, crops):
    faces, by_text = read_manifest(faces), {row.text: row for row in read_manifest(crops)}
    recognizers = [kasr.from_preset(name, "int8") for name in PRESETS]
    click.echo(f"| Wrong words (times real time) | {' | '.join(PRESETS)} |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        sets = {"Crops": [by_text[row.text] for row in faces], "Whole faces": faces}
        for name, how in VERSIONS.items():
            paths = (Path(folder) / f"{name} {i}.mp4" for i in range(len(faces)))
            sets[name] = [reencoded(*pair, *how) for pair in zip(faces, paths, strict=True)]
        for name, rows in sets.items():
            results = (evaluate(recognizer, rows) for recognizer in recognizers)
            cells = (f"{r.words.errors} ({r.rtfx:.1f})" for r in results)
            click.echo(f"| {name} | {' | '.join(cells)} |")


def reencoded(row: Utterance, path: Path, rate: int, turns: int, marked: bool) -> Utterance:
    with row.audio.open("rb") as file:
        pictures = [picture for picture in read_pictures(file, 0) if picture is not None]
    shown = np.arange(0.5, len(pictures), PICTURE_RATE / rate).astype(int)
    turned = (np.rot90(pictures[i], turns) for i in shown)
    write_video(path, turned, row.read(), rate, rotation=-90 * turns * marked)
    return replace(row, audio=path)


if __name__ == "__main__":
    main()
