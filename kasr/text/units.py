"""The unit tables of WeNet: characters, word pieces, or both."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kasr.text.subwords import SubwordTokenizer
from kasr.text.tokenizer import Tokenizer

_IDEOGRAPH = re.compile("([\u4e00-\u9fff])")
_SPACE = "▁"


class UnitTokenizer(Tokenizer):
    """A table of units in which "▁" is a space. A table in capitals is written in lower case.

    Each Chinese character is a unit. `model`, the content of a SentencePiece file, splits the text
    between them; its own ids are not used. With no model, the longest unit that fits is taken.

    >>> UnitTokenizer(["<blank>", "▁HI", "▁H", "I", "好"]).encode("Hi 好")
    [1, 4]
    """

    kind = "unit"

    def __init__(
        self, tokens: Sequence[str], model: bytes | None = None, normalizer: str = "basic"
    ) -> None:
        super().__init__(tokens, normalizer)
        self._subwords = None if model is None else SubwordTokenizer(model)
        letters = "".join(self._ids)
        self._capitals = sum(map(str.isupper, letters)) > sum(map(str.islower, letters))
        self._longest = max(map(len, self._ids), default=1)
        self._marks_starts = any(unit[:1] == _SPACE != unit for unit in self._ids)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | (self._subwords._arguments() if self._subwords else {})

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Tokenizer:
        model = {"model": base64.b64decode(arguments["model"])} if "model" in arguments else {}
        return super()._from_arguments(arguments | model)

    def _split(self, text: str) -> list[str]:
        runs = _IDEOGRAPH.split(text.upper() if self._capitals else text)
        return [unit for run in map(str.strip, runs) if run for unit in self._units(run)]

    def _units(self, run: str) -> Iterator[str]:
        if _IDEOGRAPH.match(run):
            pieces = [run]
        elif self._subwords:
            pieces = self._subwords._split(run)
        elif self._marks_starts:
            pieces = [_SPACE + word for word in run.split()]
        else:
            pieces = [run.replace(" ", _SPACE if _SPACE in self._ids else "")]
        for rest in pieces:
            while rest:
                size = next((n for n in range(self._longest, 1, -1) if rest[:n] in self._ids), 1)
                yield rest[:size]
                rest = rest[size:]

    def _spell(self, token: str) -> bytes:
        return (token.lower() if self._capitals else token).replace(_SPACE, " ").encode()
