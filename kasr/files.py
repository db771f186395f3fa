"""Writing files so that a crash never leaves half of one, and kasr's cache."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

T = TypeVar("T")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is complete."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kasr"
    return Path(os.environ.get("KASR_CACHE") or default).expanduser()


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """A file in the cache, which `write` makes once however many processes ask for it."""
    path = cache_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{name}.lock")):
            for abandoned in path.parent.glob(f".*.partial.{name}"):
                abandoned.unlink()
            if not path.exists():
                with replacing(path) as scratch:
                    write(scratch)
    return path


def read_cached(name: str, write: Callable[[Path], object], read: Callable[[Path], T]) -> T:
    """What `read` makes of a file in the cache. A damaged one is written again."""
    path = cached(name, write)
    try:
        return read(path)
    except Exception:  # Each format's reader has errors of its own.
        path.unlink(missing_ok=True)
        return read(cached(name, write))
