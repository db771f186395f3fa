"""The preset format: a folder of data, never code. `docs/presets.md` describes it."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from kasr import files
from kasr.errors import PresetError
from kasr.hub import card, catalogue, remote, wav2vec2, weights
from kasr.hub.catalogue import CARD, CONFIG, TOKENIZER, WEIGHTS
from kasr.hub.weights import Weights
from kasr.text import Tokenizer

FORMAT = 1

_CONVERTERS = {"wav2vec2": wav2vec2.convert}
_MOST_BASES = 8


@dataclass(frozen=True)
class Preset:
    """A preset's folder and its config. Nothing large is read until it is asked for."""

    handle: str
    folder: Path
    config: dict[str, Any]
    base: "Preset | None" = None

    @classmethod
    def open(cls, handle: str | os.PathLike[str], _depth: int = 0) -> "Preset":
        """Find a bundled preset's name, a folder, or "hf://user/repo[@revision]"."""
        folder = _find(handle)
        config = _read_json(folder / CONFIG)
        if not {"format", "family", "model"} <= config.keys():
            raise PresetError(f"{folder / CONFIG} is not the config of a kasr preset.")
        if config["format"] != FORMAT:
            raise PresetError(
                f"{handle} has preset format {config['format']}, and this kasr reads format "
                f"{FORMAT}. Upgrade kasr."
            )
        if _depth > _MOST_BASES:
            raise PresetError(f"{handle}: its bases form a loop.")
        base = config.get("base", {}).get("preset")
        return cls(str(handle), folder, config, base and cls.open(base, _depth + 1))

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_config(_read_json(self.folder / TOKENIZER))

    def fingerprint(self) -> str:
        """Changes whenever the weights do, those of the base included."""
        try:
            with (self.folder / WEIGHTS).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise PresetError(
                f"{self.folder / WEIGHTS} cannot be read: {error.strerror}"
            ) from error
        digest.update(json.dumps(self.config.get("base"), sort_keys=True).encode())
        digest.update(self.base.fingerprint().encode() if self.base else b"")
        return digest.hexdigest()[:20]

    def weights(self) -> Weights:
        """All the weights. A delta is merged with its base once, into the cache."""
        if "base" not in self.config:
            return weights.read(self.folder / WEIGHTS)

        def merge(target: Path) -> None:
            delta = weights.read(self.folder / WEIGHTS)
            base = self.base.weights() if self.base else foreign_weights(self.config["base"])
            save_file(weights.apply_delta(base, delta, self.folder / WEIGHTS), target)

        path = files.cached(f"{self.fingerprint()}.safetensors", merge)
        try:
            return weights.read(path)
        except PresetError:
            path.unlink()
            return weights.read(files.cached(path.name, merge))


def foreign_weights(base: dict[str, str]) -> Weights:
    """Download and convert another toolkit's checkpoint, named as a config's "base"."""
    if missing := {"converter", "repo", "file", "revision", "sha256"} - base.keys():
        raise PresetError(f"The preset's base lacks {', '.join(sorted(missing))}.")
    if base["converter"] not in _CONVERTERS:
        raise PresetError(f"This kasr has no converter {base['converter']!r}. Upgrade kasr.")
    path = remote.download_file(base["repo"], base["file"], base["revision"], base["sha256"])
    return _CONVERTERS[base["converter"]](path)


def write_preset(
    folder: str | os.PathLike[str], config: dict[str, Any], tokenizer: Tokenizer, tensors: Weights
) -> None:
    """Write a preset's files. None replaces an older one until all are complete."""
    folder, config = Path(folder).expanduser(), {"format": FORMAT, **config}
    if (folder / CONFIG).exists() and "family" not in _read_json(folder / CONFIG):
        raise PresetError(f"{folder} holds a {CONFIG} that is not a kasr preset's; choose another.")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        files.replacing(folder / CONFIG) as config_file,
        files.replacing(folder / TOKENIZER) as tokenizer_file,
        files.replacing(folder / WEIGHTS) as weights_file,
    ):
        for file, content in ((config_file, config), (tokenizer_file, tokenizer.get_config())):
            file.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")
        save_file(tensors, weights_file)
        weights_file.chmod(config_file.stat().st_mode)  # safetensors makes its files private.
    if not (folder / CARD).exists() or card.is_unedited((folder / CARD).read_text("utf-8")):
        (folder / CARD).write_text(card.model_card(config, folder.resolve().name), "utf-8")


def _find(handle: str | os.PathLike[str]) -> Path:
    if isinstance(handle, str) and handle.startswith(remote.SCHEME):
        return remote.download_preset(handle)
    bundled, folder = catalogue.folders(), Path(handle).expanduser()
    if isinstance(handle, str) and handle in bundled:
        if (folder / CONFIG).exists() and not folder.samefile(bundled[handle]):
            raise PresetError(
                f"{handle!r} is both a bundled preset and a folder here. Write './{handle}' for the "
                "folder, or rename it."
            )
        return bundled[handle]
    if not folder.is_dir():
        raise PresetError(
            f"There is no preset {str(handle)!r}. Give one of {', '.join(bundled)}, a folder made "
            f"by save_to_preset, or {remote.SCHEME}user/repo."
        )
    return folder


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise PresetError(f"{path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise PresetError(f"{path} does not hold a JSON object.")
    return content
