"""Gathering utterances from whatever a user has."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from kasr.errors import InputError
from kasr.media import AudioSource
from kasr.training.manifest import Utterance, read_manifest

Item: TypeAlias = str | os.PathLike[str] | Utterance | tuple[AudioSource, str | bytes]
Corpus: TypeAlias = Item | Iterable[Item]


def gather(corpus: Corpus, sample_rate: int | None = None) -> list[Utterance]:
    """The utterances of a manifest, or of any mix of manifests, utterances and pairs."""
    items: Any = [corpus] if isinstance(corpus, str | os.PathLike | Utterance) else corpus
    return [
        utterance
        for index, item in enumerate(items)
        for utterance in _expand(item, f"item {index}", sample_rate)
    ]


def _expand(item: Any, origin: str, sample_rate: int | None) -> Iterator[Utterance]:
    if isinstance(item, str | os.PathLike):
        yield from read_manifest(item)
        return
    if isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], str | bytes):
        audio, text = item
        item = Utterance(audio, text.decode() if isinstance(text, bytes) else text)
    if not isinstance(item, Utterance):
        raise InputError(
            f"{origin}: expected a manifest, an Utterance or an (audio, text) pair, "
            f"got {type(item).__name__}"
        )
    # A file object has one position, which threads and epochs cannot share.
    audio = item.audio.read() if hasattr(item.audio, "read") else item.audio
    yield replace(
        item, audio=audio, origin=item.origin or origin, sample_rate=item.sample_rate or sample_rate
    )
