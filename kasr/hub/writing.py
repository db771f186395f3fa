"""Writing a preset, whole or as a delta over another."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from kasr import files
from kasr.errors import PresetError
from kasr.hub import card, catalogue, remote, weights
from kasr.hub.catalogue import CARD, CONFIG, TOKENIZER, WEIGHTS
from kasr.hub.preset import FORMAT, LANGUAGE_MODELS, LanguageModel, Preset, is_preset
from kasr.hub.weights import Weights
from kasr.text import Tokenizer
from kasr.text.recurrent import RecurrentModel


def write_preset(
    folder: str | os.PathLike[str],
    config: dict[str, Any],
    tokenizer: Tokenizer,
    tensors: Weights,
    lm: LanguageModel | None = None,
) -> None:
    """Write a preset's files. None replaces an older one until all are complete."""
    folder, config = Path(folder).expanduser(), {"format": FORMAT, **config}
    if lm:
        config["language_model"] = "recurrent" if isinstance(lm, RecurrentModel) else True
    check_writable(folder)
    if broken := [name for name, value in tensors.items() if not np.isfinite(value).all()]:
        raise PresetError(f"{folder} was not written: {broken[0]} holds NaN or infinity.")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        files.replacing(folder / CONFIG) as config_file,
        files.replacing(folder / TOKENIZER) as tokenizer_file,
        files.replacing(folder / WEIGHTS) as weights_file,
    ):
        for file, content in ((config_file, config), (tokenizer_file, tokenizer.get_config())):
            file.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")
        weights.write(tensors, weights_file)
        weights_file.chmod(config_file.stat().st_mode)  # safetensors makes its files private.
        if lm:
            lm.save(folder / LANGUAGE_MODELS[type(lm)])
    if not (folder / CARD).exists() or card.is_unedited((folder / CARD).read_text("utf-8")):
        (folder / CARD).write_text(card.model_card(config, folder.resolve().name), "utf-8")


def write_delta(
    folder: str | os.PathLike[str],
    config: dict[str, Any],
    tokenizer: Tokenizer,
    tensors: Weights,
    base: str | os.PathLike[str],
    lm: LanguageModel | None = None,
) -> None:
    """Write a preset that holds only the tensors which `base` lacks or has otherwise."""
    parent = Preset.open(base)
    if parent.reads(Path(folder).expanduser()):
        raise PresetError(f"{folder} holds the base, which the new preset needs; choose another.")
    parts, whole = set(map(weights.part, tensors)), parent.weights()
    known = {name: whole[name] for name in whole if weights.part(name) in parts}
    if extra := sorted((known or whole).keys() - tensors.keys()):
        raise PresetError(f"{base} cannot be this model's base: the model has no {extra[0]}.")
    # The name has to mean the same from any working directory, and after the next upload.
    if parent.handle.startswith(remote.SCHEME):
        name = f"{parent.handle.partition('@')[0]}@{parent.folder.name}"
    elif isinstance(base, str) and base in catalogue.folders():
        name = base
    else:
        name = str(parent.folder.resolve())
    pinned: dict[str, Any] = {"preset": name, "fingerprint": parent.fingerprint()}
    if len(known) < len(whole):
        pinned["parts"] = sorted(set(map(weights.part, known)))
    write_preset(folder, config | {"base": pinned}, tokenizer, weights.changed(known, tensors), lm)


def check_writable(folder: Path) -> None:
    """Refuse a folder in which saving would destroy something other than a preset."""
    if folder.exists() and not folder.is_dir():
        raise PresetError(f"{folder} is a file, and a preset is a folder.")
    if (folder / CONFIG).exists() and not is_preset(folder):
        raise PresetError(f"{folder} holds a {CONFIG} that is not a kasr preset's; choose another.")
