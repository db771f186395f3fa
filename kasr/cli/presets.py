"""`kasr presets`."""

import json

import click

import kasr

_WORST_CER = 20  # Percent. A word may be misheard; a wrong conversion gets nearly all wrong.


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with error rates.")
@click.option(
    "--check",
    metavar="PRESET",
    help="Download this preset of a WeNet checkpoint, and fail unless it hears a known clip.",
)
def presets(as_json: bool, check: str | None) -> None:
    """List the presets that come with kasr."""
    if check:
        _check(check)
    elif as_json:
        click.echo(json.dumps(kasr.list_presets()))
    else:
        listed = kasr.list_presets()
        width = max((len(preset["name"]) for preset in listed), default=0)
        for preset in listed:
            click.echo(f"{preset['name']:{width}}  {preset['description']}")


def _check(handle: str) -> None:
    from kasr.cli.common import open_recognizer
    from kasr.hub import remote
    from kasr.hub.preset import Preset

    config = Preset.open(handle).config
    if not {"check", "checkpoint"} <= config.keys():
        raise click.UsageError(f"{handle} names no clip to check. Use `kasr evaluate`.")
    recognizer, source = open_recognizer(handle, "keras"), config["checkpoint"]
    clip = remote.download_clip(source["repo"], config["check"]["audio"], source["revision"])
    said, heard = config["check"]["text"], recognizer.transcribe(clip).text
    cer = kasr.text.error_rates(said, heard).characters.rate
    click.echo(f"said:  {said}\nheard: {heard}\nCER:   {cer:.1f}%")
    if cer > _WORST_CER:
        raise click.ClickException(f"{handle} fails the check: its CER is above {_WORST_CER}%.")
