"""`kasr publish`."""

import click


@click.command()
@click.argument("preset", required=False)
@click.argument("repo", required=False)
@click.option("--all", "everything", is_flag=True, help="Publish every bundled preset.")
@click.option("--owner", help="A user or organisation. [default: whoever is logged in]")
@click.option("--public", is_flag=True, help="Make new repositories public instead of private.")
def publish(
    preset: str | None, repo: str | None, everything: bool, owner: str | None, public: bool
) -> None:
    """Upload a preset to the Hugging Face Hub, and print its handle.

    PRESET is a name or a folder. REPO is "user/name"; by default, the preset's name under your
    account. Log in first with `hf auth login`, or set HF_TOKEN.
    """
    from kasr.hub import catalogue, remote
    from kasr.hub.preset import Preset

    if everything == (preset is not None):
        raise click.UsageError("Give either one preset or --all.")
    if preset and preset.startswith(remote.SCHEME) and not repo:
        raise click.UsageError("To copy a preset that is on the Hub, name the new REPO.")
    repo = repo and repo.removeprefix(remote.SCHEME)
    if repo and "/" in repo and owner:
        raise click.UsageError("REPO already names its owner; leave out --owner.")
    folders = [Preset.open(preset).folder] if preset else list(catalogue.folders().values())
    if not folders:
        raise click.ClickException("This installation has no bundled presets.")
    for folder in folders:
        name = repo or folder.resolve().name
        if "/" not in name:
            owner = owner or remote.account()
            name = f"{owner}/{name}"
        click.echo(remote.publish_folder(folder, name, private=not public))
