"""What every tokenizer shares."""

import codecs
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from kasr.errors import InputError, PresetError
from kasr.text.normalizers import get_normalizer
from kasr.text.words import WORD

BLANK = "<blank>"
_SPECIAL = re.compile(r"<(?!0x[0-9A-F]{2}>)\S+>")  # "<0x41>" is a byte, not a special token.


def is_special(token: str) -> bool:
    return _SPECIAL.fullmatch(token) is not None


class Tokenizer(ABC):
    """Text to token ids and back.

    Id 0 is always "<blank>": the CTC blank, the padding, and a decoder's start and end symbol.
    Tokens in angle brackets are special: text never encodes to them, and they decode to nothing.

    A subclass says how text splits into tokens (`_split`) and what each token writes (`_spell`).
    """

    kind: ClassVar[str]

    def __init__(self, tokens: Sequence[str], normalizer: str = "basic") -> None:
        self.tokens = list(tokens)
        if self.tokens[:1] != [BLANK]:
            raise InputError(f"The first token must be {BLANK!r}.")
        if repeated := [token for token, count in Counter(self.tokens).items() if count > 1]:
            raise InputError(f"These tokens are listed more than once: {repeated}.")
        self.normalizer = normalizer
        self._normalize = get_normalizer(normalizer)
        self._ids = {token: i for i, token in enumerate(self.tokens) if not is_special(token)}

    @property
    def size(self) -> int:
        return len(self.tokens)

    def normalize(self, text: str) -> str:
        """Writes `text` the way this model does."""
        return self._normalize(text)

    def for_scoring(self, text: str, language: str | None = None) -> str:
        """Writes `text` the way that errors are counted on."""
        return self.normalize(text)

    def missing(self, text: str) -> set[str]:
        """The characters or words of `text` that cannot be written, even after normalising."""
        return set(self._split(self.normalize(text))).difference(self._ids)

    def encode(self, text: str) -> list[int]:
        """Normalises `text` and returns its ids. What cannot be written is an `InputError`."""
        if missing := self.missing(text):
            names = ", ".join(map(repr, sorted(missing)))
            raise InputError(f"The tokenizer cannot write {names} in {text!r}.")
        return [self._ids[token] for token in self._split(self.normalize(text))]

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self._write(ids)[0].split())

    def words(self, ids: Iterable[int]) -> list[tuple[str, int, int]]:
        """Each word, with the positions in `ids` of its first and last token."""
        text, spans = self._write(ids)
        return [(m[0], spans[m.start()][0], spans[m.end() - 1][1]) for m in WORD.finditer(text)]

    def is_silent(self, token: int) -> bool:
        """Whether a token writes nothing, or only a space."""
        name = self.tokens[token]
        return name not in self._ids or not self._spell(name).strip()

    def get_config(self) -> dict[str, Any]:
        """Plain JSON, from which `Tokenizer.from_config` rebuilds this tokenizer."""
        return {"type": self.kind, "normalizer": self.normalizer, **self._arguments()}

    @staticmethod
    def from_config(config: dict[str, Any]) -> "Tokenizer":
        from kasr.text.kinds import KINDS  # Its classes import this module.

        kind = config.get("type") if isinstance(config, dict) else None
        if not isinstance(kind, str) or kind not in KINDS:
            raise PresetError(f"Unknown tokenizer type {kind!r}. Known: {', '.join(KINDS)}.")
        try:
            return KINDS[kind]._from_arguments({k: v for k, v in config.items() if k != "type"})
        except (KeyError, TypeError, ValueError) as error:
            raise PresetError(f"Malformed {kind} tokenizer config: {error}") from error

    def _arguments(self) -> dict[str, Any]:
        return {"tokens": list(self.tokens)}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> "Tokenizer":
        return cls(**arguments)

    @abstractmethod
    def _split(self, text: str) -> list[str]:
        """The tokens of normalised text. What has no token is returned as it is written."""

    def _spell(self, token: str) -> bytes:
        """What a token adds to the text, in UTF-8: it may be only part of a character."""
        return token.encode()

    def _spoken(self, ids: Iterable[int]) -> Iterable[tuple[int, str]]:
        """The position and token of every id that is not special."""
        for position, i in enumerate(ids):
            if not 0 <= i < self.size:
                raise InputError(f"Token id {i} is outside this vocabulary of {self.size}.")
            if self.tokens[i] in self._ids:
                yield position, self.tokens[i]

    def _write(self, ids: Iterable[int]) -> tuple[str, list[tuple[int, int]]]:
        """The text, and for each of its characters the first and last token that wrote it."""
        # A stream may stop inside a character, and a model may emit bytes that form none.
        utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
        text, spans = "", []
        owners: list[int] = []  # The position behind each byte so far.
        for position, token in self._spoken(ids):
            for byte in self._spell(token):
                owners.append(position)
                if character := utf8.decode(bytes([byte])):
                    text += character
                    spans.append((owners[-len(character.encode())], position))
        return text, spans
