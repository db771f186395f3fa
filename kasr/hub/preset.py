"""Reading a preset: a folder of data, never code. `docs/presets.md` describes it."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from kasr import files
from kasr.errors import InputError, PresetError
from kasr.hub import catalogue, foreign, remote, wav2vec2, weights
from kasr.hub.catalogue import CONFIG, NGRAMS, RECURRENT_LM, TOKENIZER, WEIGHTS
from kasr.hub.foreign import Checkpoint
from kasr.hub.weights import Weights
from kasr.text import Tokenizer
from kasr.text.ngrams import NGramModel
from kasr.text.recurrent import RecurrentModel

FORMAT = 1

LanguageModel = NGramModel | RecurrentModel
LANGUAGE_MODELS: dict[Any, str] = {NGramModel: NGRAMS, RecurrentModel: RECURRENT_LM}

_MOST_BASES = 8


@dataclass(frozen=True)
class Preset:
    """A preset's folder and its config. Nothing large is read until it is asked for."""

    handle: str
    folder: Path
    config: dict[str, Any]
    base: "Preset | None" = None
    checkpoint: Checkpoint | None = None
    """Set if `folder` is another toolkit's checkpoint, which may be a single file."""

    @classmethod
    def open(cls, handle: str | os.PathLike[str], _depth: int = 0) -> "Preset":
        """Find a bundled preset's name, a folder, a checkpoint, or "hf://user/repo[@revision]"."""
        folder = _find(handle)
        if not is_preset(folder) and (checkpoint := Checkpoint.at(folder)):
            config = {"format": FORMAT, **checkpoint.contents.config}
            if str(handle).startswith(remote.SCHEME):
                repo = str(handle).removeprefix(remote.SCHEME).partition("@")[0]
                config["about"] = config.get("about", {}) | {"base_model": repo}
            return cls(str(handle), folder, config, checkpoint=checkpoint)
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
        if not isinstance(base := config.get("base", {}), dict):
            raise PresetError(f'{folder / CONFIG}: "base" must be a JSON object.')
        if "preset" not in base:
            return cls(str(handle), folder, config)
        try:
            return cls(str(handle), folder, config, cls.open(base["preset"], _depth + 1))
        except PresetError as error:
            if _depth:
                raise
            raise PresetError(f"{handle} needs its base, {base['preset']}. {error}") from error

    def reads(self, folder: Path) -> bool:
        """Whether this preset or one of its bases lives in `folder`."""
        own = folder.exists() and folder.samefile(self.folder)
        return own or (self.base is not None and self.base.reads(folder))

    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        if self.checkpoint:
            return self.checkpoint.contents.tokenizer
        if "checkpoint" not in self.config:
            return _read_tokenizer(self.folder / TOKENIZER)

        def write(target: Path) -> None:
            target.write_text(json.dumps(self._downloaded.contents.tokenizer.get_config()))

        return files.read_cached(f"{self.fingerprint()}.json", write, _read_tokenizer)

    def language_model(self) -> LanguageModel | None:
        """The one that it is, or that its searches use."""
        if self.config["family"] == "rnn_lm":
            return RecurrentModel(self.tokenizer(), self.weights())
        if not (named := self.config.get("language_model")):
            return None
        if named == "base" and self.base:
            return self.base.language_model()
        kind = RecurrentModel if named == "recurrent" else NGramModel
        try:
            return kind.load(self.folder / LANGUAGE_MODELS[kind])
        except InputError as error:
            raise PresetError(str(error)) from error

    def fingerprint(self) -> str:
        """Changes whenever the weights do, those of the base included."""
        if "checkpoint" in self.config:
            digest = hashlib.sha256(json.dumps(self.config["checkpoint"], sort_keys=True).encode())
        elif self.checkpoint:
            digest = hashlib.sha256(b"".join(_digest(f).digest() for f in self.checkpoint.files()))
        else:
            digest = _digest(self.folder / WEIGHTS)
        digest.update(json.dumps(self.config.get("base"), sort_keys=True).encode())
        digest.update(self.base.fingerprint().encode() if self.base else b"")
        return digest.hexdigest()[:20]

    def weights(self) -> Weights:
        """All the weights. A delta is merged, and a download converted, once, into the cache."""
        if self.checkpoint:
            return self.checkpoint.weights()
        if "checkpoint" in self.config:
            return self._cached_weights(lambda: self._downloaded.weights())
        own = self.folder / WEIGHTS
        if "base" not in self.config:
            return weights.read(own)

        def merge() -> Weights:
            base = self.base.weights() if self.base else foreign_weights(self.config["base"])
            if (parts := self.config["base"].get("parts")) is not None:
                base = {name: base[name] for name in base if weights.part(name) in parts}
            return weights.apply_delta(base, weights.read(own), own)

        self.check_base()
        if self.base and not any(name.endswith(weights.LORA_A) for name in weights.names(own)):
            return merge()  # Nothing to compute, so nothing worth a second copy of the base.
        return self._cached_weights(merge)

    def holder_of(self, parts: Sequence[str]) -> "Preset":
        """The furthest base whose weights for these parts are this preset's, or else itself."""
        if not self.base or not set(parts) <= set(self.config["base"].get("parts", parts)):
            return self
        own = set(map(weights.part, weights.names(self.folder / WEIGHTS)))
        return self.base.holder_of(parts) if own.isdisjoint(parts) else self

    def check_recognises(self) -> None:
        if self.config["family"] == "rnn_lm":
            raise PresetError(f"{self.handle} is a language model. Give it as lm=, or --lm.")

    def check_base(self) -> None:
        pinned = self.config.get("base", {}).get("fingerprint")
        if self.base and pinned and pinned != self.base.fingerprint():
            raise PresetError(
                f"{self.handle} holds only its differences from {self.base.handle}, whose "
                "weights have changed since. Put the original back."
            )
        if self.base:
            self.base.check_base()

    def _cached_weights(self, make: Callable[[], Weights]) -> Weights:
        name = f"{self.fingerprint()}.safetensors"
        return files.read_cached(name, lambda target: weights.write(make(), target), weights.read)

    @cached_property
    def _downloaded(self) -> Checkpoint:
        """The checkpoint that the config pins, in place of weights and a tokenizer."""
        match self.config["checkpoint"]:
            case {"converter": name, "repo": repo, "revision": at, "files": dict(pins)} if pins:
                converter = foreign.converter(name)
                paths = [remote.download_file(repo, file, at, pins[file]) for file in pins]
                return Checkpoint(converter, paths[0].parent if paths[1:] else paths[0])
        raise PresetError(f"{self.handle}: a checkpoint needs converter, repo, revision and files.")


def is_preset(folder: Path) -> bool:
    """Asked first, since looking for other toolkits' files imports their converters."""
    return (folder / CONFIG).exists() and "family" in _read_json(folder / CONFIG)


def foreign_weights(base: dict[str, str]) -> Weights:
    """Download and convert the wav2vec 2.0 checkpoint that is a config's "base"."""
    if missing := {"converter", "repo", "file", "revision", "sha256"} - base.keys():
        raise PresetError(f"The preset's base lacks {', '.join(sorted(missing))}.")
    if base["converter"] != "wav2vec2":
        raise PresetError(f"This kasr has no converter {base['converter']!r}. Upgrade kasr.")
    path = remote.download_file(base["repo"], base["file"], base["revision"], base["sha256"])
    return wav2vec2.convert(path)


def _find(handle: str | os.PathLike[str]) -> Path:
    if isinstance(handle, str) and handle.startswith(remote.SCHEME):
        return remote.download_preset(handle)
    bundled, folder = catalogue.folders(), Path(handle).expanduser()
    if isinstance(handle, str) and handle in bundled:
        if (folder / CONFIG).exists() and not folder.samefile(bundled[handle]):
            raise PresetError(
                f"{handle!r} is both a bundled preset and a folder here. Write './{handle}' for "
                "the folder, or rename it."
            )
        return bundled[handle]
    if not folder.is_dir() and not Checkpoint.at(folder):
        raise PresetError(
            f"There is no preset {str(handle)!r}. Give one of {', '.join(bundled)}, a folder made "
            f"by save_to_preset, a WeNet or Whisper checkpoint, or {remote.SCHEME}user/repo."
        )
    return folder


def _digest(path: Path) -> Any:
    """A load asks several times, so a file is read again only once it has changed."""
    try:
        status = path.stat()
        return _digest_of_version(path, status.st_ino, status.st_size, status.st_mtime_ns).copy()
    except OSError as error:
        raise PresetError(f"{path} cannot be read: {error.strerror}") from error


@lru_cache
def _digest_of_version(path: Path, *version: int) -> Any:
    return weights.digest(path)


def _read_tokenizer(path: Path) -> Tokenizer:
    return Tokenizer.from_config(_read_json(path))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise PresetError(f"{path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise PresetError(f"{path} does not hold a JSON object.")
    return content
