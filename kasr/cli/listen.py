"""`kasr listen`."""

import dataclasses
import json
import shutil
import signal
import sys
import threading
from typing import TYPE_CHECKING, Any

import click

from kasr.cli import common

if TYPE_CHECKING:
    from kasr.recognition.transcript import Segment, Transcript


@click.command()
@click.argument("source", type=click.Choice(["-"]), required=False, metavar="[-]")
@common.decoding_options
@click.option("--chunk-ms", type=int, default=640, help="How often the caption is updated.")
@click.option("--pause-ms", type=int, help="The silence that ends a line. [default: the preset's]")
@click.option("--device", help="A microphone's name or number. [default: the system's]")
@click.option("--sample-rate", type=int, default=16000, help="The rate of piped raw PCM.")
@click.option("--channels", type=click.IntRange(1, 64), default=1, help="Its channels.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["text", "json"]),
    default="text",
    help="JSON has word times, and the text before a pause too.",
)
def listen(
    source: str | None,
    preset: str,
    runtime: str | None,
    device: str | None,
    sample_rate: int,
    channels: int,
    kind: str,
    **options: Any,
) -> None:
    """Show live captions from a microphone or a pipe.

    A microphone needs the `microphone` extra. A pipe, which "-" asks for, is 16-bit PCM or WAV.

    A line is printed at each pause. Until then its text is shown on the terminal, or printed as
    JSON with "final": false. Ctrl-C finishes the last line.
    """
    from kasr.media import live

    if source or not (device or sys.stdin.isatty()):
        rate, blocks = live.from_pipe(sys.stdin.buffer, sample_rate, channels)  # type: ignore[arg-type]
    else:
        rate, blocks = live.from_microphone(device)
    stream = common.open_recognizer(preset, runtime).stream(sample_rate=rate, **options)
    captions, stopped = _Captions(kind), threading.Event()

    def stop(*_: object) -> None:
        """Between two blocks, so that the stream's state is whole. A second Ctrl-C is at once."""
        stopped.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, stop)
    for block in blocks:
        captions.show(stream.feed(block))
        if stopped.is_set():
            break
    captions.show(stream.finish())


class _Captions:
    def __init__(self, kind: str) -> None:
        self._kind, self._printed, self._partial = kind, 0, ""

    def show(self, transcript: "Transcript") -> None:
        for segment in transcript.segments[self._printed :]:
            if segment.final or segment.text != self._partial:
                self._write(segment)
            self._printed += segment.final
            self._partial = "" if segment.final else segment.text

    def _write(self, segment: "Segment") -> None:
        if self._kind == "json":
            words = list(map(dataclasses.asdict, segment.words))
            record = {"final": segment.final, "text": segment.text, "words": words}
            click.echo(json.dumps(record, ensure_ascii=False).encode())
            return
        if sys.stderr.isatty():
            tail = "" if segment.final else segment.text[2 - shutil.get_terminal_size().columns :]
            click.echo(f"\r\x1b[K{click.style(tail, dim=True)}", nl=False, err=True)
        if segment.final:
            click.echo(segment.text.encode())
