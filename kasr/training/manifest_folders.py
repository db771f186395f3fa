"""Corpora laid out as folders: Kaldi's, LibriSpeech's, and plain recordings."""

import re
from pathlib import Path

from kasr.errors import InputError
from kasr.training.manifest_rows import to_utterance
from kasr.training.manifest_tables import read_lines
from kasr.training.utterance import Utterance

_AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".webm"}


def read_folder(folder: Path, need_text: bool) -> list[Utterance]:
    folder = folder.absolute()
    if (folder / "wav.scp").exists():
        return _read_kaldi(folder, need_text)
    if transcripts := sorted(folder.rglob("[!.]*.trans.txt")):
        return [
            Utterance(path.with_name(f"{key}.flac"), text, origin=origin)
            for path in transcripts
            for key, (origin, text) in _read_keyed(path).items()
        ]
    if need_text:
        raise InputError(
            f"{folder}: neither a Kaldi folder (wav.scp) nor a LibriSpeech one (*.trans.txt); "
            "give the path of a manifest file"
        )
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _AUDIO_SUFFIXES)
    return [Utterance(path, "", origin=path.name) for path in paths]


def _read_kaldi(folder: Path, need_text: bool) -> list[Utterance]:
    recordings = _read_keyed(folder / "wav.scp")
    segments = _read_keyed(folder / "segments") if (folder / "segments").exists() else None
    if need_text or (folder / "text").exists():
        texts = _read_keyed(folder / "text")
    else:
        texts = {key: (origin, "") for key, (origin, _) in (segments or recordings).items()}
    utterances = []
    for key, (origin, text) in texts.items():
        start = end = None
        if segments is not None:
            if key not in segments:
                raise InputError(f"{origin}: {key!r} is not in segments")
            origin, segment = segments[key]
            if len(fields := segment.split()) != 3:
                raise InputError(f"{origin}: expected an utterance, a recording, start and end")
            key, start, end = fields
            if re.fullmatch(r"-1(\.0*)?", end):  # Kaldi's "to the end".
                end = None
        if key not in recordings:
            raise InputError(f"{origin}: {key!r} is not in wav.scp")
        entry_origin, entry = recordings[key]
        if entry.endswith("|") or re.search(r"\.ark:\d+$", entry):
            raise InputError(
                f"{entry_origin}: {entry!r} is a command or an archive; commands are never run, "
                "so give the path of the recording, in any common format"
            )
        # Kaldi's paths start from the recipe's folder, where its scripts are run.
        base = folder if (folder / entry).exists() or not Path(entry).exists() else Path.cwd()
        row = {"audio": entry, "text": text, "start": start, "end": end}
        utterances.append(to_utterance(row, origin, base, need_text=True))
    return utterances


def _read_keyed(path: Path) -> dict[str, tuple[str, str]]:
    """Lines of `key rest`, as each key's origin and rest."""
    entries: dict[str, tuple[str, str]] = {}
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            key, *rest = line.strip().split(maxsplit=1)
            origin = f"{path.name}:{number}"
            if key in entries:
                raise InputError(f"{origin}: {key!r} is already on {entries[key][0]}")
            entries[key] = origin, "".join(rest)
    return entries
