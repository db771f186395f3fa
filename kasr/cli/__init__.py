"""The `kasr` command. Results go to standard output, and everything else to standard error."""

import importlib
from typing import Any

import click

from kasr.errors import KasrError

# Each is the function of that name in the module of that name, imported only when it runs.
_COMMANDS = ("transcribe", "listen", "evaluate", "presets", "train", "convert", "export", "publish")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"kasr.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (KasrError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"max_content_width": 100, "show_default": True})
@click.version_option(package_name="kasr")
def main() -> None:
    """Speech recognition: transcribe, listen, fine-tune and publish."""
