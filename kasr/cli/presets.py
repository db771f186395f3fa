"""`kasr presets`."""

import json

import click

import kasr


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with measured results.")
def presets(as_json: bool) -> None:
    """List the presets that come with kasr."""
    if as_json:
        click.echo(json.dumps(kasr.list_presets()))
        return
    for preset in kasr.list_presets():
        click.echo(f"{preset['name']}  {preset['description']}")
