"""What a word is: a run between spaces, or one character of Chinese or Japanese."""

import re
from collections.abc import Iterable

# Ideographs and kana. Korean is written with spaces, so Hangul is not here.
_UNSPACED = (
    r"\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    r"\U00020000-\U0003ffff"
)
_WIDE = rf"{_UNSPACED}\u3001-\u303f\uff01-\uff65"  # With their punctuation.
_INNER_SPACE = re.compile(f"(?<=[{_WIDE}]) (?=[{_WIDE}])")
WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def split_words(text: str) -> list[str]:
    return WORD.findall(text)


def join_words(words: Iterable[str]) -> str:
    """Puts a space between words, except between two Chinese or Japanese characters."""
    return _INNER_SPACE.sub("", " ".join(words))
