"""A back-off language model over words, and its files."""

import gzip
import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kasr import files
from kasr.errors import InputError

MARKERS = ("<unk>", "<s>", "</s>")
UNKNOWN, START, END = range(3)
IMPOSSIBLE = -100.0

_STEP = 0.1  # Of a stored logarithm. Finer changes no transcript, and compresses worse.


class Level(NamedTuple):
    """The n-grams of one order, sorted by context and then by word. Logarithms are natural."""

    contexts: np.ndarray
    """The row, in the level below, of each one's first n - 1 words."""
    words: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray

    def find(self, contexts: np.ndarray, words: np.ndarray) -> np.ndarray:
        """The row of each n-gram, or -1."""
        keys, wanted = pair_keys(self.contexts, self.words), pair_keys(contexts, words)
        rows = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, -1)[rows] == wanted, rows, -1)


def pair_keys(contexts: np.ndarray, words: np.ndarray) -> np.ndarray:
    return contexts.astype(np.int64) << 32 | words


class NGramModel:
    """What `lm=` takes. `kasr.text.train_ngrams` makes one from text."""

    def __init__(self, words: Sequence[str], levels: Sequence[Level]) -> None:
        self._unpack: Callable[[], tuple[Sequence[str], Sequence[Level]]] = lambda: (words, levels)
        self._packed: bytes | None = None

    @property
    def words(self) -> Sequence[str]:
        """The vocabulary, which starts with "<unk>", "<s>" and "</s>"."""
        return self._unpack()[0]

    @property
    def levels(self) -> Sequence[Level]:
        """Unigrams, one for each word, then bigrams and so on."""
        return self._unpack()[1]

    def fingerprint(self) -> str:
        """A search whose tables are cached under this never has to unpack an ".npz" file."""
        digest = hashlib.sha256(self._packed or "\n".join(self.words).encode())
        for array in () if self._packed else chain(*self.levels):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "NGramModel":
        """Read an ARPA file, which may end in ".gz", or an ".npz" file that `save` wrote."""
        path = Path(path).expanduser()
        with _reading(path):
            if path.suffix == ".npz":
                model = cls((), ())
                packed = model._packed = path.read_bytes()
                zipfile.ZipFile(BytesIO(packed)).getinfo("words.npy")
                model._unpack = cache(lambda: _unpacked(packed, path))
                return model
            opener = gzip.open if path.suffix == ".gz" else open
            with opener(path, "rt", encoding="utf-8-sig") as lines:
                return cls._parse_arpa(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an ".npz" file, of about two bytes an n-gram."""
        if (path := Path(path).expanduser()).suffix != ".npz":
            raise InputError(f"{path}: the name of a language model must end in .npz")
        with files.replacing(path) as scratch:
            scratch.write_bytes(self._packed or self._pack())

    def _pack(self) -> bytes:
        arrays = {"words": np.frombuffer("\n".join(self.words).encode(), np.uint8)}
        for order, level in enumerate(self.levels):
            moves = np.diff(level.contexts, prepend=0)
            gaps = np.where(moves, level.words, np.diff(level.words, prepend=0))
            steps = [np.round(logs / -_STEP) for logs in (level.log_probs, level.backoffs)]
            # Small numbers, a byte plane at a time: that is what a zip file compresses well.
            planes = np.stack([moves, gaps, *steps]).astype("<i4")[..., None].view(np.uint8)
            arrays[f"level_{order}"] = np.ascontiguousarray(planes.swapaxes(1, 2))
        np.savez_compressed(file := BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def _parse_arpa(cls, lines: Iterable[str]) -> "NGramModel":
        ids = {word: i for i, word in enumerate(MARKERS)}
        sections: list[list[tuple[float, ...]]] = []
        for fields in map(str.split, lines):
            if fields == ["\\end\\"]:
                break
            if fields == [f"\\{len(sections) + 1}-grams:"]:
                sections.append([])
            elif fields and (order := len(sections)):
                names = ("<unk>" if word == "<UNK>" else word for word in fields[1 : order + 1])
                words = [ids.setdefault(w, len(ids)) if order == 1 else ids[w] for w in names]
                backoff = float(fields[order + 1]) if len(fields) > order + 1 else 0.0
                sections[-1].append((float(fields[0]), backoff, *words))
        else:
            raise ValueError("it has no \\end\\ line")

        # A closed vocabulary lists no <unk>: an unknown word is then as rare as the rarest known.
        listed = {row[2] for row in sections[0]}
        rarest = min(row[0] for row in sections[0] if row[2] != START)
        sections[0] += [(rarest, 0.0, marker) for marker in {UNKNOWN, START, END} - listed]
        levels: list[Level] = []
        for order, section in enumerate(sections, 1):
            table = np.array(section).reshape(-1, order + 2)
            logs = np.maximum(table[:, :2].T * np.log(10), IMPOSSIBLE).astype(np.float32)
            *history, last = table[:, 2:].T.astype(np.int32)
            contexts = np.zeros(len(table), np.int32)
            for level, column in zip(levels, history, strict=True):
                contexts = level.find(contexts, column).astype(np.int32)
            rows = np.unique(pair_keys(contexts, last), return_index=True)[1]
            rows = rows[contexts[rows] >= 0]
            levels.append(Level(contexts[rows], last[rows], *logs[:, rows]))
        return cls(list(ids), levels)


def _unpacked(packed: bytes, path: Path) -> tuple[list[str], list[Level]]:
    levels = []
    with _reading(path), np.load(BytesIO(packed)) as stored:
        for order in range(len(stored) - 1):
            planes = stored[f"level_{order}"]
            moves, gaps, *steps = np.stack(list(planes.swapaxes(0, 1)), -1).view("<i4")[..., 0]
            totals = np.cumsum(gaps, dtype=np.int64)
            words = totals - np.maximum.accumulate(np.where(moves, totals - gaps, 0))
            logs = (step.astype(np.float32) * -_STEP for step in steps)
            levels.append(Level(np.cumsum(moves, dtype=np.int32), words.astype(np.int32), *logs))
        return stored["words"].tobytes().decode().split("\n"), levels


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, LookupError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not an ARPA or .npz language model: {error}") from error
