"""Reads a WeNet U2 or U2++ experiment: a folder, one `.pt` file in it, or an archive of it."""

import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from kasr.errors import PresetError
from kasr.hub import torch_file, wenet_config, wenet_tensors
from kasr.hub.foreign import Contents
from kasr.text import UnitTokenizer

FILES = _YAML, _UNITS, _TENSORS = "train.yaml", "units.txt", "final.pt"

_END = "<sos/eos>"


def recognises(path: Path) -> bool:
    if path.is_dir():
        return (path / _YAML).exists() and not (path / "config.json").exists()
    return path.is_file() and path.name.endswith((".pt", ".tar.gz", ".tgz", ".tar"))


def read(path: Path) -> Contents:
    """All at once: an archive has to be unpacked to its end for any one file."""
    found = _files(path)
    recipe, units = yaml.safe_load(found.pop(_YAML)), _units(found.pop(_UNITS))
    if not isinstance(recipe, dict):
        raise ValueError(f"its {_YAML} is not a mapping.")
    end = _end_token(units, recipe)
    wenet_config.check(recipe)
    tensors = torch_file.read(found.pop(_TENSORS))
    config = wenet_config.describe(recipe, tensors)
    has_cmvn = bool(recipe.get("cmvn") or recipe.get("cmvn_file"))
    weights = wenet_tensors.convert(tensors, config["model"], len(units), end, has_cmvn, path)
    return Contents(config, _tokenizer(units, found), weights.copy)


def _tokenizer(units: list[str], models: dict[str, bytes]) -> UnitTokenizer:
    if len(models) > 1:
        raise ValueError(f"it has several SentencePiece models; keep one of {', '.join(models)}.")
    # English spelling would be wrong for most other languages that have word pieces.
    english = "▁THE" in units and "".join(units).replace("▁", "").isascii()
    return UnitTokenizer(
        units, next(iter(models.values()), None), "english" if english else "basic"
    )


def _end_token(units: list[str], recipe: dict[str, Any]) -> int:
    """The last unit until December 2023, and number 2 since."""
    if _END not in units:
        raise ValueError(f"its {_UNITS} has no {_END}.")
    end = units.index(_END)
    special = (recipe.get("tokenizer_conf") or {}).get("special_tokens") or {}
    for name in ("<sos>", "<eos>"):
        if special.get(name, end) != end:
            raise ValueError(f"{_YAML} has {name} at {special[name]}, but {_UNITS} at {end}.")
    return end


def _units(table: bytes) -> list[str]:
    rows = [line.split() for line in table.decode("utf-8-sig").split("\n") if line.strip()]
    units = {row[1]: row[0] for row in rows if len(row) == 2}
    if units.keys() != set(map(str, range(len(rows)))):
        raise ValueError(f"each line of its {_UNITS} must be a unit and an id, from 0 with no gap.")
    return [units[str(i)] for i in range(len(rows))]


def _files(path: Path) -> dict[str, bytes]:
    """`FILES` and any SentencePiece models. An archive is read in memory, and never extracted."""

    def wanted(name: str) -> bool:
        return name in FILES or (name.endswith(".model") and not name.startswith("."))

    found: dict[str, bytes] = {}
    if path.is_dir() or path.suffix == ".pt":
        files = {file.name: file for file in (path if path.is_dir() else path.parent).iterdir()}
        files |= {} if path.is_dir() else {_TENSORS: path}
        found = {name: file.read_bytes() for name, file in files.items() if wanted(name)}
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                # A link is followed within the archive only.
                if wanted(name) and (file := archive.extractfile(member)):
                    if name in found:
                        raise ValueError(f"it holds more than one {name}.")
                    found[name] = file.read()
    if absent := [name for name in FILES if name not in found]:
        raise PresetError(
            f"{path} is not a whole WeNet experiment: it has no {' or '.join(absent)}. "
            f"Put {', '.join(FILES)} and any SentencePiece model in one folder."
        )
    return found
