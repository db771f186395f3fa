"""`kasr convert`."""

from pathlib import Path

import click


@click.command()
@click.argument("source")
@click.argument("output", type=click.Path(path_type=Path))
def convert(source: str, output: Path) -> None:
    """Turn a WeNet or Whisper checkpoint into a preset.

    SOURCE is a WeNet experiment folder or archive, a Whisper checkpoint in the layout of
    Transformers, or any preset. The folder OUTPUT gets a preset that stands alone.
    """
    from kasr.cli.common import import_keras
    from kasr.hub.preset import Preset
    from kasr.hub.writing import check_writable

    check_writable(output)
    preset = Preset.open(source)
    if preset.reads(output):
        raise click.UsageError(f"{output} holds the source; choose another folder.")
    import_keras()
    from kasr import models

    # By way of the model, which refuses weights that do not fit it.
    models.load(preset).save_to_preset(output)
    click.echo(output)
