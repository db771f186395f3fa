"""Phonemes, through a pronunciation lexicon."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from kasr.errors import InputError
from kasr.text.lexicon import Lexicon, read_lexicon
from kasr.text.normalizers import get_normalizer
from kasr.text.tokenizer import BLANK, Tokenizer
from kasr.text.words import join_words, split_words


class PhonemeTokenizer(Tokenizer):
    """One token a phoneme, and a space after every word.

    A word encodes to its first pronunciation. Phonemes decode to the word that sounds nearest;
    among homophones, to the first in the lexicon.

    >>> tokenizer = PhonemeTokenizer({"two": "T UW", "too": "T UW"})
    >>> tokenizer.decode(tokenizer.encode("Too!"))
    'two'
    """

    kind = "phoneme"

    def __init__(self, lexicon: Lexicon, normalizer: str = "basic") -> None:
        normalize = get_normalizer(normalizer)
        self.lexicon: dict[str, list[str]] = {}
        for written, pronunciations in read_lexicon(lexicon).items():
            if not pronunciations or not all(map(str.split, pronunciations)):
                raise InputError(f"The lexicon gives no phonemes for {written!r}.")
            # Entries such as "<UNK>" and "A." never occur in normalised text.
            if (word := normalize(written)) in (written, written.lower()):
                self.lexicon.setdefault(word, []).extend(pronunciations)
        if not self.lexicon:
            raise InputError("The lexicon has no words.")
        self._words: dict[tuple[str, ...], str] = {}
        for word, pronunciations in self.lexicon.items():
            for pronunciation in pronunciations:
                self._words.setdefault(tuple(pronunciation.split()), word)
        self._longest = max(len(split_words(entry)) for entry in self.lexicon)
        super().__init__([BLANK, " ", *sorted(set().union(*self._words))], normalizer)

    def missing(self, text: str) -> set[str]:
        return set(self._entries(self.normalize(text))).difference(self.lexicon)

    def decode(self, ids: Iterable[int]) -> str:
        return join_words(word for word, _, _ in self.words(ids))

    def words(self, ids: Iterable[int]) -> list[tuple[str, int, int]]:
        words = []
        for is_space, run in groupby(self._spoken(ids), key=lambda spoken: spoken[1] == " "):
            if not is_space:
                positions, phonemes = zip(*run, strict=True)
                entry = self._nearest_word(phonemes)
                words += [(word, positions[0], positions[-1]) for word in split_words(entry)]
        return words

    def _arguments(self) -> dict[str, Any]:
        # Pairs, because order settles homophones and a JSON writer may sort keys.
        return {"lexicon": [[word, [*said]] for word, said in self.lexicon.items()]}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Tokenizer:
        return super()._from_arguments(arguments | {"lexicon": dict(arguments["lexicon"])})

    def _split(self, text: str) -> list[str]:
        said = (self.lexicon[entry][0].split() for entry in self._entries(text))
        return [token for phonemes in said for token in (*phonemes, " ")]

    def _entries(self, text: str) -> Iterator[str]:
        """Longest match first: a Chinese character's sound depends on the entry it is in."""
        words = split_words(text)
        while words:
            runs = range(min(self._longest, len(words)), 1, -1)
            length = next((n for n in runs if join_words(words[:n]) in self.lexicon), 1)
            yield join_words(words[:length])
            del words[:length]

    def _nearest_word(self, phonemes: tuple[str, ...]) -> str:
        from rapidfuzz.distance import Levenshtein

        if phonemes not in self._words:
            phonemes = min(self._words, key=lambda known: Levenshtein.distance(known, phonemes))
        return self._words[phonemes]
