"""Builds a tokenizer from transcripts."""

from collections import Counter
from collections.abc import Iterable

from kasr.errors import InputError
from kasr.text.lexicon import Lexicon
from kasr.text.normalizers import get_normalizer
from kasr.text.phonemes import PhonemeTokenizer
from kasr.text.spelling import ByteTokenizer, GraphemeTokenizer, WordTokenizer
from kasr.text.subwords import SubwordTokenizer
from kasr.text.tokenizer import BLANK, Tokenizer, is_special
from kasr.text.words import split_words

DEFAULT_SUBWORDS = 500
_KINDS = ("grapheme", "word", "subword", "byte", "phoneme")  # The others are only ever converted.


def train_tokenizer(
    kind: str,
    texts: Iterable[str],
    *,
    size: int | None = None,
    lexicon: Lexicon | None = None,
    normalizer: str = "basic",
) -> Tokenizer:
    """Builds a "grapheme", "word", "subword", "byte" or "phoneme" tokenizer for `texts`.

    `size` is the most tokens to have, the blank included; the rarest characters or words are
    left out to meet it. `lexicon` is for phonemes, whose homophones `texts` ranks.
    """
    if kind not in _KINDS:
        raise InputError(f"Cannot train a {kind!r} tokenizer. Choose from: {', '.join(_KINDS)}.")
    if (kind == "phoneme") != (lexicon is not None):
        raise InputError("A phoneme tokenizer needs lexicon=, and no other kind takes one.")
    if size is not None and kind in ("byte", "phoneme"):
        raise InputError(f"The size of a {kind} tokenizer cannot be chosen.")
    if size is not None and size < 3:
        raise InputError(f"size={size} leaves no room for a vocabulary.")
    if isinstance(texts, str):
        raise InputError("Give a list of transcripts, not one string.")
    if kind == "byte":
        return ByteTokenizer(normalizer)

    texts = list(filter(None, map(get_normalizer(normalizer), texts)))
    if not texts:
        raise InputError("There is no text to train a tokenizer on.")
    if kind == "subword":
        size = size or DEFAULT_SUBWORDS + len(set("".join(texts)))
        return SubwordTokenizer.train(texts, size, normalizer)
    if kind == "grapheme":
        characters = _by_frequency("".join(texts).replace(" ", ""))
        return GraphemeTokenizer([BLANK, " ", *characters][:size], normalizer)
    words = _by_frequency(word for text in texts for word in split_words(text))
    if lexicon is None:
        return WordTokenizer([BLANK, *words][:size], normalizer)
    entries = PhonemeTokenizer(lexicon, normalizer).lexicon
    commonest_first = {word: entries[word] for word in words if word in entries} | entries
    return PhonemeTokenizer(commonest_first, normalizer)


def _by_frequency(units: Iterable[str]) -> list[str]:
    """Ties are broken by spelling, so that the order of the texts does not matter."""
    counts = Counter(unit for unit in units if not is_special(unit))
    return sorted(counts, key=lambda unit: (-counts[unit], unit))
