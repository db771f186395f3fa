"""What a recording can be given as."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any, TypeAlias

from numpy.typing import ArrayLike

from kasr.errors import InputError

AudioSource: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | ArrayLike

_PATHS = (str, os.PathLike)
_BYTES = (bytes, bytearray, memoryview)


def is_encoded(source: object) -> bool:
    """Whether `source` is a file in some form, as opposed to samples."""
    return isinstance(source, _PATHS + _BYTES) or hasattr(source, "read")


def source_name(source: AudioSource) -> str:
    """What to call `source` in a message."""
    if isinstance(source, _PATHS):
        return os.fspath(source)
    if isinstance(source, _BYTES):
        return getattr(source, "name", "<bytes>")
    if not is_encoded(source):
        return "<array>"
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "<file>"


@contextmanager
def open_seekable(source: Any) -> Iterator[IO[bytes]]:
    """An encoded source as a binary file at its first byte. A caller's file is left open."""
    if isinstance(source, _PATHS):
        if "://" in os.fspath(source):
            raise InputError("only local files are read; download it first")
        with Path(source).expanduser().open("rb") as file, open_seekable(file) as seekable:
            yield seekable
    elif isinstance(source, _BYTES):
        yield BytesIO(source)
    elif not isinstance(source.read(0), bytes):
        raise InputError("the file is open as text; open it with 'rb'")
    elif hasattr(source, "seekable") and source.seekable():
        source.seek(0)
        yield source
    else:
        # MP4 keeps its index at the end, so a pipe cannot be decoded as it comes.
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(source, spool)
            spool.seek(0)
            yield spool


class _Named(bytes):
    """The contents of a file object, under its name."""

    name: str


def reopenable(source: AudioSource) -> AudioSource:
    """A source that several readers can share. A file object has only one position."""
    if not hasattr(source, "read"):
        return source
    try:
        with open_seekable(source) as file:
            contents = _Named(file.read())
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None
    contents.name = source_name(source)
    return contents
