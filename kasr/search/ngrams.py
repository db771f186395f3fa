"""A language model over words, read by a search that writes them a token at a time."""

import functools
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from kasr import files
from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.search.beams import Library
from kasr.search.pairs import PairTable
from kasr.text import Tokenizer
from kasr.text.ngrams import END, MARKERS, START, UNKNOWN, NGramModel

# Two nodes of the tree of spellings. The first stands for all that no known word starts with.
_LOST, _ROOT = 0, 1
_LETTER_COST = 1.5
"""Of each letter of an unknown word, in nats. At more, names are split into known words."""
_REVISION = 2  # Of the cached tables.


class NGramGuide(NamedTuple):
    """A `Guide`. A state is a node of the tree of spellings, then the last 1, 2, ... words.

    An unfinished word is lent the probability of all the words that it may become (Steinbiss et al.
    1994, "Improvements in Beam Search"), and its true one is settled when it ends. A word that the
    model does not know costs "<unk>" and its letters. N-grams count from 1, and 0 is none.
    """

    start: Tensor
    branches: PairTable
    """From a node and a token to the next node."""
    ngrams: PairTable
    """From an n-gram and a word to the longer n-gram."""
    log_probs: Tensor
    backoffs: Tensor
    node_words: Tensor
    node_loans: Tensor
    node_letters: Tensor
    token_letters: Tensor
    token_opens: Tensor
    """Whether a token ends the word before it."""
    weight: Tensor
    bonus: Tensor
    """For each letter. Without it the model would rather have nothing said."""
    word_bonus: Tensor

    @classmethod
    def of(
        cls,
        model: NGramModel,
        tokenizer: Tokenizer,
        weight: float,
        bonus: float,
        word_penalty: float = 0.0,
    ) -> "NGramGuide":
        tables = dict(_cached_tables(model, tokenizer))
        branches, ngrams = (
            PairTable(*(tables.pop(f"{name}_{part}") for part in PairTable._fields))
            for name in ("branches", "ngrams")
        )
        scalars = {"weight": np.float32(weight), "bonus": np.float32(bonus)}
        scalars["word_bonus"] = np.float32(bonus - word_penalty)
        return cls(branches=branches, ngrams=ngrams, **tables, **scalars)

    def extend(self, xp: Library, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        settled, contexts = self._end_word(xp, states)
        opens = xp.take(self.token_opens, tokens, axis=0)
        nodes = xp.where(opens, _ROOT, states[..., :1])
        children = self.branches.get(xp, nodes, tokens)
        lent = xp.take(self.node_loans, children, axis=0) - xp.take(self.node_loans, nodes, axis=0)
        letters = xp.take(self.token_letters, tokens, axis=0)
        spelling = _LETTER_COST * (xp.take(self.node_letters, nodes, axis=0) + letters)
        gains = xp.where(children == _LOST, lent - spelling, lent) + self.bonus * letters
        contexts = xp.where(opens[..., None], contexts[:, :, None], states[:, :, None, 1:])
        return (
            self.weight * xp.where(opens, gains + settled[..., None], gains),
            xp.concatenate([children[..., None], contexts], axis=-1),
        )

    def advance(self, xp: Library, states: Tensor, outcomes: Tensor) -> Tensor:
        return outcomes

    def finish(self, xp: Library, states: Tensor) -> Tensor:
        settled, contexts = self._end_word(xp, states)
        ending, _ = self._follow(xp, contexts, states[..., 0] * 0 + END + 1)
        return self.weight * (settled + ending)

    def _end_word(self, xp: Library, states: Tensor) -> tuple[Tensor, Tensor]:
        nodes, before = states[..., 0], states[..., 1:]
        words = xp.take(self.node_words, nodes, axis=0)
        score, after = self._follow(xp, before, words)
        letters = xp.where(words == UNKNOWN + 1, xp.take(self.node_letters, nodes, axis=0), 0.0)
        score = score - _LETTER_COST * letters - xp.take(self.node_loans, nodes, axis=0)
        empty = nodes == _ROOT
        return xp.where(empty, 0.0, score + self.word_bonus), xp.where(
            empty[..., None], before, after
        )

    def _follow(self, xp: Library, contexts: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each word after its contexts, and the contexts after it."""
        ngrams = self.ngrams.get(xp, contexts, words[..., None])
        ngrams = xp.concatenate([words[..., None], ngrams], axis=-1)
        log_probs = xp.take(self.log_probs, ngrams, axis=0)
        backoffs, score = xp.take(self.backoffs, contexts, axis=0), log_probs[..., 0]
        for i in range(1, ngrams.shape[-1]):
            score = xp.where(ngrams[..., i] > 0, log_probs[..., i], score + backoffs[..., i - 1])
        return score, ngrams[..., :-1]


@functools.lru_cache(maxsize=4)
def _cached_tables(model: NGramModel, tokenizer: Tokenizer) -> dict[str, np.ndarray]:
    """Spelling a whole vocabulary takes seconds, so it is done once for a model and a tokenizer."""
    digest = hashlib.sha256(
        json.dumps([_REVISION, tokenizer.get_config(), model.fingerprint()]).encode()
    )

    def write(target: Path) -> None:
        save_file(_ngram_tables(model) | _spelling_tables(model, tokenizer), target)

    return files.read_cached(f"ngrams-{digest.hexdigest()[:20]}.safetensors", write, load_file)


def _ngram_tables(model: NGramModel) -> dict[str, np.ndarray]:
    firsts = np.cumsum([1, *(len(level.words) for level in model.levels)])
    longer = list(zip(firsts, model.levels[1:], strict=False))
    none = np.zeros(0, np.int32)
    contexts = np.concatenate([none, *(first + level.contexts for first, level in longer)])
    words = np.concatenate([none, *(level.words + 1 for _, level in longer)])
    start = np.zeros(max(len(model.levels), 2), np.int32)
    start[:2] = _ROOT, START + 1
    tables = _named("ngrams", PairTable.of(contexts, words, np.arange(firsts[1], firsts[-1])))
    for name in ("log_probs", "backoffs"):
        parts = [[0], *(getattr(level, name) for level in model.levels)]
        tables[name] = np.concatenate(parts).astype(np.float32)
    return tables | {"start": start}


def _spelling_tables(model: NGramModel, tokenizer: Tokenizer) -> dict[str, np.ndarray]:
    every = range(tokenizer.size)
    letters = [len(tokenizer.decode([token])) for token in every]
    opens = [len(tokenizer.words([token, token])) != 1 for token in every]
    gaps = {token for token in every if tokenizer.is_silent(token)}
    branches = {(_ROOT, token): _ROOT for token in gaps}
    words, masses, lengths = [UNKNOWN, UNKNOWN], [0.0, 0.0], [0, 0]
    unigrams = np.exp(model.levels[0].log_probs, dtype=np.float64)
    for word in np.argsort(unigrams).tolist():  # The likeliest of equal spellings comes last.
        if model.words[word] in MARKERS or tokenizer.missing(model.words[word]):
            continue
        tokens = tokenizer.encode(model.words[word])
        if len(tokenizer.words(tokens)) != 1:
            continue
        node = _ROOT
        for token in (token for token in tokens if token not in gaps):
            if (child := branches.setdefault((node, token), len(words))) == len(words):
                words.append(UNKNOWN)
                masses.append(0.0)
                lengths.append(lengths[node] + letters[token])
            masses[node := child] += unigrams[word]
        words[node] = word
    if len(words) == 2:
        raise InputError("The recogniser can write none of the language model's words.")

    loans = np.log(masses + unigrams[UNKNOWN] * np.exp(-_LETTER_COST * np.array(lengths)))
    loans[_ROOT] = 0.0
    nodes, tokens = np.array(list(branches)).T
    return _named("branches", PairTable.of(nodes, tokens, np.array(list(branches.values())))) | {
        "node_words": np.array(words, np.int32) + 1,
        "node_loans": loans.astype(np.float32),
        "node_letters": np.array(lengths, np.float32),
        "token_letters": np.array(letters, np.float32),
        "token_opens": np.array(opens),
    }


def _named(name: str, table: PairTable) -> dict[str, np.ndarray]:
    return {f"{name}_{part}": array for part, array in table._asdict().items()}
