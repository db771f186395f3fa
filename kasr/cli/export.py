"""`kasr export`."""

from pathlib import Path

import click

from kasr.cli import common


@click.command()
@common.preset_option
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write a bundle, which runs without Keras, to this new or empty folder.",
)
def export(preset: str, output: Path | None) -> None:
    """Build a preset's int8 runtime ahead of time.

    No later start then waits for it, or for the network. Its files are printed.
    """
    from kasr.export import CachedModels, write_bundle
    from kasr.hub.preset import Preset

    opened = Preset.open(preset)
    opened.check_recognises()
    if output:
        write_bundle(opened, output)
        paths = sorted(output.glob("*.onnx"))
    else:
        models = CachedModels(opened)
        paths = [models.file(method) for method in models.graphs.geometry.signatures()]
    for path in paths:
        click.echo(path)
