"""`kasr export`."""

import dataclasses
import json
import shutil
from pathlib import Path

import click

from kasr import files
from kasr.cli import common


@click.command()
@common.preset_option
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also copy the ONNX files to this new or empty folder.",
)
def export(preset: str, output: Path | None) -> None:
    """Build a preset's int8 runtime now, so that no later start waits for it or the network."""
    from kasr.export.graphs import Graphs
    from kasr.export.runtime import OnnxRuntime
    from kasr.hub.preset import Preset

    if output and output.exists() and any(output.iterdir()):
        raise click.UsageError(f"{output} is not empty.")
    opened = Preset.open(preset)
    runtime = OnnxRuntime(Graphs.of(opened), opened)
    for method in runtime.geometry.signatures():
        path = runtime.model_file(method)
        if output:
            output.mkdir(parents=True, exist_ok=True)
            with files.replacing(output / f"{method}.onnx") as scratch:
                shutil.copyfile(path, scratch)
        click.echo(output / f"{method}.onnx" if output else path)
    if output:
        described = dataclasses.asdict(runtime.geometry) | {"tokens": opened.tokenizer().tokens}
        (output / "geometry.json").write_text(json.dumps(described), "utf-8")
