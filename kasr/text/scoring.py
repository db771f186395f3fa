"""Word and character error rates."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kasr.errors import InputError
from kasr.text.words import split_words


@dataclass(frozen=True)
class ErrorCounts:
    """The edits that turn references, `length` units in all, into hypotheses."""

    substitutions: int
    insertions: int
    deletions: int
    length: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def rate(self) -> float:
        """In percent. With nothing to recognise, each insertion counts as 100."""
        return 100 * self.errors / max(self.length, 1)


@dataclass(frozen=True)
class ErrorRates:
    words: ErrorCounts
    characters: ErrorCounts


def error_rates(references: str | Iterable[str], hypotheses: str | Iterable[str]) -> ErrorRates:
    """Errors summed over a corpus. Normalise both sides first: case and punctuation count."""
    import jiwer

    references, hypotheses = _as_list(references), _as_list(hypotheses)
    if len(references) != len(hypotheses):
        raise InputError(f"{len(references)} references, but {len(hypotheses)} hypotheses.")
    words = jiwer.process_words(_respace(references), _respace(hypotheses))
    characters = jiwer.process_characters(references, hypotheses)
    return ErrorRates(_counts(words), _counts(characters))


def _counts(edits: Any) -> ErrorCounts:
    length = edits.hits + edits.substitutions + edits.deletions
    return ErrorCounts(edits.substitutions, edits.insertions, edits.deletions, length)


def _as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _respace(texts: list[str]) -> list[str]:
    return [" ".join(split_words(text)) for text in texts]
