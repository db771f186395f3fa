"""The text of the preset's n-gram model, and that model."""

import json
import lzma
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import wordfreq
from huggingface_hub import hf_hub_download

from kasr.text import Tokenizer
from kasr.text.kneser_ney import train_ngrams
from kasr.text.ngrams import NGramModel
from kasr.training.manifest import read_manifest

_SHARED_BY_A_SENTENCE, _SHARED_BY_A_BOOK = 7, 10  # Words in a row.
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\bSt)(?<!\b[A-Z])[.!?]['\"’”]?\s")


def sentences(
    tokenizer: Tokenizer,
    corpus: Path,
    novels: Sequence[Path],
    spoken: Sequence[Path],
    held_out: Sequence[Path],
) -> list[str]:
    """The corpus, the novels and the transcripts, less whatever gives a held-out text away.

    A novel that a held-out clip was read from goes whole, since it would teach that clip's names.
    """

    def transcripts(manifests: Sequence[Path]) -> Iterator[str]:
        return (tokenizer.normalize(row.text) for path in manifests for row in read_manifest(path))

    def spans(texts: Iterable[str], size: int) -> Iterator[tuple[str, ...]]:
        for words in map(str.split, texts):
            yield from zip(*(words[i:] for i in range(size)), strict=False)

    with lzma.open(corpus, "rt", encoding="utf-8") as file:
        texts = [tokenizer.normalize(line.partition("\t")[2]) for line in file]
    texts += transcripts(spoken)
    secret = set(transcripts(held_out))
    passages = set(spans(secret, _SHARED_BY_A_BOOK))
    for path in novels:
        book = list(map(tokenizer.normalize, _SENTENCE_END.split(path.read_text("utf-8-sig"))))
        if passages.isdisjoint(spans([" ".join(book)], _SHARED_BY_A_BOOK)):
            texts += book
        else:
            print(f"Left out {path.name}")
    letters, phrases = set(tokenizer.tokens), set(spans(secret, _SHARED_BY_A_SENTENCE))
    return [
        text
        for text in dict.fromkeys(texts)
        if text and text not in secret and letters.issuperset(text)
        if phrases.isdisjoint(spans([text], _SHARED_BY_A_SENTENCE))
    ]


def mostly_american(texts: Sequence[str]) -> list[str]:
    """The novels are British, and most transcripts are not. Whisper's list has both spellings."""
    spellings = json.loads(
        Path(hf_hub_download("openai/whisper-base", "normalizer.json")).read_bytes()
    )
    respelled = (" ".join(spellings.get(word, word) for word in text.split()) for text in texts)
    return [
        new if i % 5 else old for i, (old, new) in enumerate(zip(texts, respelled, strict=True))
    ]


def ngrams(texts: Sequence[str], least_counts: Sequence[int] = (1, 1, 3)) -> NGramModel:
    """wordfreq's commonest words supply the names and terms that the texts lack."""
    listed = wordfreq.get_frequency_dict("en", "large").items()
    common = {w: odds for w, odds in listed if odds > 6e-8 and re.fullmatch("[a-z]+('[a-z]+)?", w)}
    return train_ngrams(mostly_american(texts), least_counts, common)
