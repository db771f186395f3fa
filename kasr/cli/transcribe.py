"""`kasr transcribe`."""

import dataclasses
import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kasr.cli import common

if TYPE_CHECKING:
    from kasr.recognition.transcript import Transcript

_SUFFIXES = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@common.decoding_options
@click.option("--chunk-ms", type=int, help="Hear the audio in chunks, as a stream would.")
@click.option("--channel", type=int, help="The channel to take, from 0. [default: all, mixed]")
@click.option(
    "--cropped/--full-face",
    default=None,
    help="Whether a video shows only a mouth. [default: if it is at most 128 pixels]",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(_SUFFIXES)),
    default="text",
    help="JSON has word times and confidences; srt and vtt are subtitles.",
)
@click.option(
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write a file here for each recording, instead of printing.",
)
@click.option("--overwrite", is_flag=True, help="Replace files in the output folder.")
def transcribe(
    paths: tuple[str, ...],
    preset: str,
    runtime: str | None,
    channel: int | None,
    cropped: bool | None,
    kind: str,
    output_dir: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Print what is said in each FILE, a line each. "-" is standard input.

    A file that cannot be read is named, the others are finished, and the exit status is 1.
    """
    from kasr import files
    from kasr.recognition.recognizer import audio_bar

    if output_dir is None and kind in ("srt", "vtt") and len(paths) > 1:
        raise click.UsageError("Subtitles for several recordings need --output-dir.")
    targets = output_dir and _targets(paths, output_dir, _SUFFIXES[kind], overwrite)
    recognizer, failed = common.open_recognizer(preset, runtime), False
    recordings = (
        recognizer.reader.blocks(
            sys.stdin.buffer if path == "-" else path, channel=channel, cropped=cropped
        )
        for path in paths
    )
    with audio_bar(None) as bar:
        results = recognizer.transcribe_each(recordings, bar=bar, **options)
        for index, (transcript, error) in enumerate(results):
            bar.clear()
            if error:
                click.echo(f"Error: {error}", err=True)
                failed = True
            elif transcript.warning:
                click.echo(f"{paths[index]}: {transcript.warning}", err=True)
            output = _render(transcript, paths[index], kind, error)
            if error and not transcript.text and (targets or kind != "text" or len(paths) == 1):
                continue  # Among lines of text, an empty one keeps the others in their places.
            if targets:
                with files.replacing(targets[index]) as scratch:
                    scratch.write_text(output, "utf-8")
            else:
                click.echo(output.encode(errors="backslashreplace"), nl=False)
    if failed:
        sys.exit(1)


def _targets(paths: tuple[str, ...], folder: Path, suffix: str, overwrite: bool) -> list[Path]:
    targets = [folder / f"{'stdin' if path == '-' else Path(path).stem}{suffix}" for path in paths]
    counts = Counter(target.name.casefold() for target in targets)
    for target in targets:
        if counts[target.name.casefold()] > 1:
            raise click.UsageError(f"Two recordings would both be written to {target}.")
        if target.exists() and not overwrite:
            raise click.UsageError(f"{target} exists. Pass --overwrite to replace it.")
    folder.mkdir(parents=True, exist_ok=True)
    return targets


def _render(transcript: "Transcript", path: str, kind: str, error: Exception | None) -> str:
    if kind == "json":
        words = list(map(dataclasses.asdict, transcript.words))
        record: dict[str, Any] = {"file": path, "text": transcript.text, "words": words}
        record |= {"language": transcript.language} if transcript.language else {}
        if transcript.streams:
            record["streams"] = {name: round(s, 3) for name, s in transcript.streams.items()}
        return (
            json.dumps(record | ({"error": str(error)} if error else {}), ensure_ascii=False) + "\n"
        )
    return transcript.text + "\n" if kind == "text" else getattr(transcript, kind)()
