"""The preset's n-gram model."""

import lzma
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import wordfreq

from kasr.text import Tokenizer
from kasr.training.manifest import read_manifest

_SHARED_WORDS = 7


def sentences(
    tokenizer: Tokenizer, corpus: Path, spoken: Sequence[Path], held_out: Sequence[Path]
) -> list[str]:
    """The corpus and the transcripts, less what is, or shares seven words with, a held-out text."""

    def transcripts(manifests: Sequence[Path]) -> Iterator[str]:
        return (row.text for path in manifests for row in read_manifest(path))

    def spans(text: str) -> Iterable[tuple[str, ...]]:
        words = tuple(text.split())
        return (words[i : i + _SHARED_WORDS] for i in range(max(len(words) - _SHARED_WORDS, 0) + 1))

    secret = {span for text in transcripts(held_out) for span in spans(tokenizer.normalize(text))}
    with lzma.open(corpus, "rt", encoding="utf-8") as file:
        written = [line.partition("\t")[2] for line in file]
    texts = dict.fromkeys(map(tokenizer.normalize, [*written, *transcripts(spoken)]))
    letters = set(tokenizer.tokens)
    return [text for text in texts if letters.issuperset(text) and secret.isdisjoint(spans(text))]


def frequencies() -> dict[str, float]:
    """wordfreq's commonest words, for the names and terms that the corpus lacks."""
    listed = wordfreq.get_frequency_dict("en", "large").items()
    return {w: odds for w, odds in listed if odds > 6e-8 and re.fullmatch("[a-z]+('[a-z]+)?", w)}
