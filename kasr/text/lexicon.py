"""Pronunciation lexicons."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kasr.errors import InputError

# A file, or for each word one pronunciation ("R EH D") or several (["R EH D", "R IY D"]).
Lexicon = Mapping[str, str | Sequence[str]] | str | os.PathLike[str]


def read_lexicon(source: Lexicon) -> dict[str, list[str]]:
    """The pronunciations of each word, from a mapping or a CMUdict or Kaldi file."""
    if isinstance(source, Mapping):
        return {word: [said] if isinstance(said, str) else [*said] for word, said in source.items()}
    try:
        lines = Path(source).expanduser().read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the lexicon {source} as UTF-8 text: {error}") from error
    lexicon: dict[str, list[str]] = {}
    for number, line in enumerate(lines, start=1):
        if not (fields := re.sub(r"^;;;.*|\s#.*", "", line).split()):
            continue
        word, *phonemes = fields
        # Kaldi's lexiconp.txt has a probability before the phonemes.
        phonemes = [phoneme for phoneme in phonemes if not re.fullmatch(r"\d\.\d+", phoneme)]
        if not phonemes:
            raise InputError(f"{source}, line {number}: {word!r} has no phonemes.")
        lexicon.setdefault(re.sub(r"\(\d+\)$", "", word), []).append(" ".join(phonemes))
    return lexicon
