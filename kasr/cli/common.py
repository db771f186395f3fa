"""The options that the recognising commands share."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import kasr
from kasr.hub.catalogue import DEFAULT
from kasr.recognition.options import MODES

if TYPE_CHECKING:
    from kasr.recognition.recognizer import Recognizer

preset_option = click.option(
    "--preset", default=DEFAULT, help="A name from `kasr presets`, a folder, or hf://user/repo."
)


def decoding_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        preset_option,
        click.option(
            "--runtime",
            type=click.Choice([*kasr.RUNTIMES, "bundle"]),
            help="int8 is the fastest on a processor; keras runs on its backend, and on a GPU; "
            "bundle takes --preset for a folder that `kasr export` wrote. "
            "[default: int8, if the preset can be exported]",
        ),
        click.option(
            "--mode",
            type=click.Choice(MODES),
            help="The search. greedy is the quickest, and takes no language model or hotwords. "
            "[default: the preset's]",
        ),
        click.option("--beam-size", type=int, help="Hypotheses kept. [default: the preset's]"),
        click.option("--language", help="For Whisper, a code such as fr. [default: detected]"),
        click.option("--translate", is_flag=True, help="Have Whisper write English."),
        click.option("--lm", help="A language model's file or preset. [default: the preset's]"),
        click.option(
            "--lm-weight", type=float, help="Its weight; 0 leaves it out. [default: the preset's]"
        ),
        click.option(
            "--hotword",
            "hotwords",
            multiple=True,
            callback=_with_listed_hotwords,
            help="A word or phrase to favour. May be repeated.",
        ),
        click.option(
            "--hotword-file",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            is_eager=True,
            expose_value=False,
            callback=lambda context, option, path: context.meta.update(hotword_file=path),
            help="A UTF-8 file with a hotword on each line.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _with_listed_hotwords(
    context: click.Context, option: click.Parameter, words: tuple[str, ...]
) -> tuple[str, ...] | None:
    if path := context.meta.get("hotword_file"):
        try:
            words += tuple(filter(str.strip, path.read_text("utf-8-sig").splitlines()))
        except UnicodeDecodeError as error:
            raise click.ClickException(f"{path} is not UTF-8 text; save it as that.") from error
    return words or None


def open_recognizer(handle: str, runtime: str | None) -> "Recognizer":
    from kasr import export
    from kasr.hub.preset import Preset

    if runtime == "bundle":
        return export.open_bundle(handle)
    preset = Preset.open(handle)
    preset.check_recognises()
    if runtime == "int8" or (runtime is None and export.graphs.available(preset)):
        return export.load(preset)
    import_keras()
    return kasr.models.load(preset).recognizer


def import_keras() -> None:
    """TensorFlow greets from C++ as it loads, before any setting can stop it."""
    from kasr import files

    # A parent process that has imported TensorFlow or JAX hands down a 1 that nobody chose.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # JAX compiles for up to a minute for each shape, which a later run can be spared.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(files.cache_folder() / "jax"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2 << 30))
    with _native_errors_discarded():
        import keras  # noqa: F401


@contextlib.contextmanager
def _native_errors_discarded() -> Iterator[None]:
    sys.stderr.flush()
    original = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
