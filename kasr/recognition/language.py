"""From whatever `lm=` is given to a guide for the searches."""

import functools
import os
from pathlib import Path
from typing import Any

from kasr.errors import InputError
from kasr.hub import catalogue
from kasr.hub.preset import LanguageModel, Preset
from kasr.search.guides import Guide
from kasr.search.ngrams import NGramGuide
from kasr.search.recurrent import RecurrentGuide
from kasr.text import Tokenizer
from kasr.text.ngrams import NGramModel
from kasr.text.recurrent import RecurrentModel


def language_model(source: Any) -> LanguageModel:
    """From itself, a Keras `RecurrentLM`, a file, or a preset that is or has one."""
    if isinstance(source, LanguageModel):
        return source
    if hasattr(source, "snapshot"):
        return source.snapshot()
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a language model.")
    if str(source).startswith("hf://") or source in catalogue.folders():
        return _load(str(source), 0)
    path = Path(source).expanduser().resolve()
    parts = path.iterdir() if path.is_dir() else filter(Path.exists, [path])
    return _load(path, max((part.stat().st_mtime_ns for part in parts), default=0))


@functools.lru_cache(maxsize=2)
def _load(source: str | Path, modified: int) -> LanguageModel:
    if isinstance(source, Path) and not source.is_dir():
        return (RecurrentModel if source.suffix == ".safetensors" else NGramModel).load(source)
    if model := Preset.open(source).language_model():
        return model
    raise InputError(f"{source} is not a language model, and has none.")


def guide(
    source: Any, tokenizer: Tokenizer, weight: float, bonus: float, word_penalty: float = 0.0
) -> Guide:
    if isinstance(model := language_model(source), NGramModel):
        return NGramGuide.of(model, tokenizer, weight, bonus, word_penalty)
    return RecurrentGuide.of(model, tokenizer, weight, bonus)
