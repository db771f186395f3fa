"""Tokenizers that need nothing but a list: characters, whole words and bytes."""

from collections.abc import Iterable, Sequence
from typing import Any

from kasr.errors import InputError
from kasr.text.tokenizer import BLANK, Tokenizer
from kasr.text.words import join_words, split_words


class GraphemeTokenizer(Tokenizer):
    """One token a character. A space ends every word, the last too, as wav2vec 2.0 was trained.

    >>> GraphemeTokenizer(["<blank>", " ", "a", "b"]).encode("Ab, a!")
    [2, 3, 1, 2, 1]
    """

    kind = "grapheme"

    def __init__(self, tokens: Sequence[str], normalizer: str = "basic") -> None:
        super().__init__(tokens, normalizer)
        if " " not in self._ids:
            raise InputError("A grapheme tokenizer needs ' ' among its tokens.")
        if long := [token for token in self._ids if len(token) != 1]:
            raise InputError(f"A grapheme is one character, and these are not: {long}.")

    def _split(self, text: str) -> list[str]:
        return [*text, " "] if text else []


class WordTokenizer(Tokenizer):
    """One token a word, for commands, digits and other closed vocabularies."""

    kind = "word"

    def decode(self, ids: Iterable[int]) -> str:
        return join_words(super().decode(ids).split())

    def _split(self, text: str) -> list[str]:
        return split_words(text)

    def _spell(self, token: str) -> bytes:
        return f"{token} ".encode()


class ByteTokenizer(Tokenizer):
    """One token a UTF-8 byte: 257 tokens write any language (Li et al., 2019)."""

    kind = "byte"

    def __init__(self, normalizer: str = "basic") -> None:
        super().__init__([BLANK, *map(_byte_token, range(256))], normalizer)

    def _arguments(self) -> dict[str, Any]:
        return {}

    def _split(self, text: str) -> list[str]:
        return [_byte_token(byte) for byte in text.encode()]

    def _spell(self, token: str) -> bytes:
        return bytes.fromhex(token[3:5])


def _byte_token(byte: int) -> str:
    return f"<0x{byte:02X}>"
