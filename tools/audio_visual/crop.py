"""Cuts the mouth out of each video of MANIFEST once, so that training need not in every epoch.

Writes the clips and `manifest.jsonl` to FOLDER. Clips that are already there are kept.
"""

import json
from pathlib import Path

import click

from kasr import files
from kasr.errors import InputError
from kasr.media import Reader
from kasr.media.ticks import TICK_RATE, Clip, Layout
from kasr.training.manifest import read_manifest
from tools.audio_visual.videos import write_video


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("folder", type=Path)
def main(manifest, folder):
    folder.mkdir(parents=True, exist_ok=True)
    reader, lines = Reader(TICK_RATE, (Layout().width,)), []
    for number, row in enumerate(read_manifest(manifest)):
        if not (path := folder / f"{number}_{row.audio.stem}.mp4").exists():
            try:
                clip = Clip.of(row.read(reader))
            except InputError as error:
                click.echo(f"Left out {row.origin}: {error}", err=True)
                continue
            with files.replacing(path) as scratch:
                write_video(scratch, clip.mouths, clip.sound.ravel())
        lines.append(json.dumps({"video": path.name, "text": row.text}) + "\n")
    (folder / "manifest.jsonl").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
