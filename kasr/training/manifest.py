"""Reading a list of recordings and their transcripts."""

import os
from pathlib import Path

from kasr.errors import InputError
from kasr.training.manifest_folders import read_folder
from kasr.training.manifest_rows import to_utterance
from kasr.training.manifest_tables import read_rows
from kasr.training.utterance import Utterance

__all__ = ["Utterance", "read_manifest"]


def read_manifest(path: str | os.PathLike[str], *, need_text: bool = True) -> list[Utterance]:
    """The utterances of a JSON Lines, CSV or TSV file, or of a LibriSpeech or Kaldi folder.

    No audio is opened. With `need_text=False` rows may lack a transcript, and any folder of
    recordings will do.

    Raises:
        InputError: With the file, the line and the cause.
    """
    path = Path(path).expanduser()
    if path.name == "wav.scp":
        path = path.parent
    if path.is_dir():
        utterances = read_folder(path, need_text)
    else:
        folder = path.absolute().parent
        rows = read_rows(path, need_text)
        utterances = [to_utterance(row, origin, folder, need_text) for origin, row in rows]
    if not utterances:
        raise InputError(f"{path}: it lists no recordings")
    return utterances
