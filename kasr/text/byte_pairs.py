"""Byte-level BPE, as GPT-2 and Whisper have it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from kasr.errors import InputError
from kasr.text.normalizers import basic, english
from kasr.text.tokenizer import Tokenizer

# A vocabulary writes each byte as one character: itself if it prints, or else one from U+0100 on.
_PRINTING = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_OTHERS = sorted(set(range(256)).difference(_PRINTING))
_BYTES = {chr(byte): byte for byte in _PRINTING} | {chr(256 + i): b for i, b in enumerate(_OTHERS)}
# A merge never crosses from one match of this to the next.
_PIECE = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class BytePairTokenizer(Tokenizer):
    """Writes any text as it is. The tokens are listed in the order in which they were merged."""

    kind = "byte_pair"

    def __init__(self, tokens: Sequence[str], normalizer: str = "none") -> None:
        super().__init__(tokens, normalizer)
        if not _BYTES.keys() <= self._ids.keys():
            raise InputError("A byte-pair tokenizer needs a token for each of the 256 bytes.")

    def for_scoring(self, text: str, language: str | None = None) -> str:
        return english(text) if language == "en" else basic(text)

    @cached_property
    def _merger(self) -> Any:
        import tiktoken

        ranks = {self._spell(token): i for token, i in self._ids.items() if token}
        return tiktoken.Encoding("", pat_str=_PIECE, mergeable_ranks=ranks, special_tokens={})

    def _split(self, text: str) -> list[str]:
        return [self.tokens[i] for i in self._merger.encode_ordinary(f" {text}")] if text else []

    def _spell(self, token: str) -> bytes:
        return bytes(_BYTES[character] for character in token)
