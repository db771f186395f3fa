"""Other toolkits' checkpoints, read as if they were presets. A converter is one module."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from kasr.errors import PresetError
from kasr.hub.weights import Weights
from kasr.text import Tokenizer

# Modules of this package. The table is fixed, so a preset cannot choose what is imported.
CONVERTERS: tuple[str, ...] = ("wenet", "whisper")


class Contents(NamedTuple):
    config: dict[str, Any]
    """A preset's "family", "model", "decoding" and "about"."""
    tokenizer: Tokenizer
    weights: Callable[[], Weights]
    """Gives them under kasr's names, in float32."""


class Converter(Protocol):
    """`path` is a checkpoint's folder, or its file if it is a single one."""

    FILES: tuple[str, ...]
    """What it reads in a folder. Only these are downloaded, and they make the fingerprint."""

    def recognises(self, path: Path) -> bool:
        """A quick look. Of a Hub repository, only config.json is there yet."""

    def read(self, path: Path) -> Contents: ...


@dataclass(frozen=True)
class Checkpoint:
    """A path and its converter. Whatever is wrong with the files becomes a `PresetError`."""

    converter: Converter
    path: Path

    @classmethod
    def at(cls, path: Path) -> "Checkpoint | None":
        converters = map(converter, CONVERTERS)
        return next((cls(each, path) for each in converters if each.recognises(path)), None)

    def files(self) -> list[Path]:
        paths = [self.path, *(self.path / name for name in self.converter.FILES)]
        return [path for path in paths if path.is_file()]

    @cached_property
    def contents(self) -> Contents:
        with self._explained():
            return self.converter.read(self.path)

    def weights(self) -> Weights:
        with self._explained():
            return self.contents.weights()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PresetError:
            raise
        except Exception as error:  # Each format's parser fails in ways of its own.
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise PresetError(f"{self.path} cannot be converted: {reason}") from error


def converter(name: str) -> Converter:
    if name not in CONVERTERS:
        raise PresetError(f"This kasr has no converter {name!r}. Upgrade kasr.")
    return cast(Converter, importlib.import_module(f"kasr.hub.{name}"))
