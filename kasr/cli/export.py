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
    """Build a preset's int8 runtime now, so that no later start waits for it or the network."""
    from kasr.export import CachedModels, write_bundle
    from kasr.hub.preset import Preset

    opened = Preset.open(preset)
    opened.check_recognises()
    if output:
        write_bundle(opened, output)
    models = CachedModels(opened)
    for method in models.graphs.geometry.signatures():
        click.echo(output / f"{method}.onnx" if output else models.file(method))
