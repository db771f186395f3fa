"""Normalisers, by name: each rewrites text the way a model writes it."""

import re
import unicodedata
from collections.abc import Callable

from kasr.errors import InputError
from kasr.text.english import TITLES, spell_out, strip_accents
from kasr.text.words import join_words, split_words

_APOSTROPHES = str.maketrans(dict.fromkeys("‘’ʼ`´", "'"))
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200e\u200f\u2060\ufe0e\ufe0f\ufeff"))
_OUTER_APOSTROPHE = re.compile(r"(?<![^\W\d])'|'(?![^\W\d])")


def none(text: str) -> str:
    """Tidies white space and nothing else."""
    return " ".join(text.split())


def basic(text: str) -> str:
    """Lower case with no punctuation, in any script. "l'eau" keeps its apostrophe."""
    spaced = " ".join(split_words(_strip_punctuation(_fold(text))))
    words = _OUTER_APOSTROPHE.sub(" ", spaced).split()
    # An emoji leaves marks and joiners behind.
    return join_words(word for word in words if any(map(str.isalnum, word)))


def english(text: str) -> str:
    """Spoken English, as LibriSpeech spells it: "Mr. Ng's 2nd" -> "mister ng's second"."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " and ", text)  # Or "2½" would fold to 21 halves.
    words = basic(spell_out(strip_accents(_fold(text)))).split()
    return " ".join(TITLES.get(word, word) for word in words)


NORMALIZERS = {"english": english, "basic": basic, "none": none}


def get_normalizer(name: str) -> Callable[[str], str]:
    if name not in NORMALIZERS:
        raise InputError(f"Unknown normalizer {name!r}. Choose from: {', '.join(NORMALIZERS)}.")
    return NORMALIZERS[name]


def _fold(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES | _INVISIBLE))
    # Lower-casing can leave a letter and a mark that compose.
    return unicodedata.normalize("NFKC", text.lower()).translate(_APOSTROPHES)


def _strip_punctuation(text: str) -> str:
    return "".join(character if _is_spoken(character) else " " for character in text)


def _is_spoken(character: str) -> bool:
    # The two joiners are part of Persian and Indic spelling.
    return unicodedata.category(character)[0] in "LMN" or character in "'\u200c\u200d"
