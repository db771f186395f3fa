"""What the columns of a manifest mean."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kasr.errors import InputError
from kasr.training.utterance import Utterance

# Each field's own name, then what NeMo, Common Voice, Hugging Face and people call it.
COLUMNS = {
    "audio": "audio audiofilepath audiopath audiofile wav wavpath wavfilename wavfile "
    "path filepath file filename recording video",
    "text": "text transcript transcription sentence txt",
    "start": "start starttime begin offset",
    "end": "end endtime stop",
    "duration": "duration",
    "channel": "channel",
    "cropped": "cropped",
}
_SECONDS_UNIT = re.compile(r"[(\[ _](s|secs?|seconds)[)\]]?$")
_OTHER_UNIT = re.compile(r"(start|begin|offset|end|stop)(time)?(ms|msec|min|samples?|frames?)")


def find_columns(names: Iterable[str], origin: str) -> dict[str, str]:
    """For each field that `names` has, the name that it goes by."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        plain = re.sub(r"[\W_]", "", _SECONDS_UNIT.sub("", name.strip().lower()))
        if _OTHER_UNIT.fullmatch(plain):
            raise InputError(f"{origin}: {name!r} is not in seconds; give start and end in seconds")
        spellings.setdefault(plain, []).append(name)
    columns = {}
    for field, aliases in COLUMNS.items():
        found = next((spellings[alias] for alias in aliases.split() if alias in spellings), [])
        if len(found) > 1:
            raise InputError(f"{origin}: {len(found)} columns are named {found[0]!r}; keep one")
        if found:
            columns[field] = found[0]
    return columns


def to_utterance(row: Mapping[str, Any], origin: str, folder: Path, need_text: bool) -> Utterance:
    """A row whose keys are the fields of `COLUMNS`, with its path taken from `folder`."""
    audio, text = row.get("audio"), row.get("text")
    if not isinstance(audio, str) or not audio.strip():
        raise InputError(f"{origin}: expected the path of a recording in 'audio', got {audio!r}")
    if text is None and need_text:
        raise InputError(f"{origin}: expected a transcript in 'text', but the row has none")
    if isinstance(text, bool | list | dict):
        raise InputError(f"{origin}: expected a transcript in 'text', got {text!r}")
    start, end = (parse_seconds(row.get(field), field, origin) for field in ("start", "end"))
    # Without a start, a duration only describes the file, and is often rounded.
    if start is not None and end is None:
        length = parse_seconds(row.get("duration"), "duration", origin)
        end = None if length is None else start + length
    if end is not None and end <= (start or 0):
        raise InputError(f"{origin}: end ({end}) must come after start ({start or 0})")
    return Utterance(
        audio=folder / Path(audio.strip().replace("\\", "/")).expanduser(),
        text="" if text is None else " ".join(str(text).split()),
        start=start,
        end=end,
        channel=_parse_channel(row.get("channel"), origin),
        origin=origin,
        cropped=_parse_flag(row.get("cropped"), "cropped", origin),
    )


def parse_seconds(value: object, field: str, origin: str) -> float | None:
    """Seconds from `75.5`, `75,5`, `1:15.5` or `0:01:15,500`; None from an empty cell."""
    if value is None or not (written := str(value).strip()):
        return None
    try:
        parts = [float(part) for part in written.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or "-" in written[:1] or not all(0 <= part < math.inf for part in parts):
        raise InputError(f"{origin}: {field} is {written!r}; expected seconds, such as 75.5")
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))


def _parse_flag(value: object, field: str, origin: str) -> bool | None:
    if value is None or not (written := str(value).strip().lower()):
        return None
    if written not in ("true", "false", "1", "0"):
        raise InputError(f"{origin}: {field} is {written!r}; expected true or false")
    return written in ("true", "1")


def _parse_channel(value: object, origin: str) -> int | None:
    if value is None or not (written := str(value).strip()):
        return None
    if not (match := re.fullmatch(r"(\d+)([.,]0+)?", written)):
        raise InputError(f"{origin}: channel is {written!r}; expected a number, counted from 0")
    return int(match[1])
