"""A folder with all that recognition needs: no Keras, no cache and no network."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kasr import files
from kasr.errors import InputError, PresetError
from kasr.export.cache import CachedModels
from kasr.export.runtime import OnnxRuntime
from kasr.hub.preset import LANGUAGE_MODELS, Preset
from kasr.recognition.kinds import geometry_of, recognizer_of
from kasr.recognition.recognizer import Recognizer
from kasr.text import Tokenizer

FORMAT = 1
INDEX, _GEOMETRY = "bundle.json", "geometry.json"


def write_bundle(preset: Preset, folder: Path) -> None:
    """The index is written last, so a folder that has one is whole."""
    preset.check_recognises()
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty.")
    models, tokenizer = CachedModels(preset), preset.tokenizer()
    geometry = models.graphs.geometry
    sources = {method: models.file(method) for method in geometry.signatures()}
    folder.mkdir(parents=True, exist_ok=True)
    for method, source in sources.items():
        shutil.copyfile(source, folder / f"{method}.onnx")
    if lm := preset.language_model():
        lm.save(folder / LANGUAGE_MODELS[type(lm)])
    described = dataclasses.asdict(geometry) | {"tokens": tokenizer.tokens}
    (folder / _GEOMETRY).write_text(json.dumps(described), "utf-8")
    index = {"format": FORMAT, "tokenizer": tokenizer.get_config()}
    index |= {key: preset.config.get(key, {}) for key in ("decoding", "about")}
    with files.replacing(folder / INDEX) as scratch:
        scratch.write_text(json.dumps(index, indent=2, ensure_ascii=False), "utf-8")


def open_bundle(folder: str | os.PathLike[str]) -> Recognizer:
    """Load what `kasr export --output` wrote. Its graphs are programs, so it has to be trusted."""
    path = Path(folder).expanduser()
    try:
        index, fields = (json.loads((path / name).read_bytes()) for name in (INDEX, _GEOMETRY))
        if index["format"] != FORMAT:
            raise ValueError(f"its format is {index['format']}, and this kasr reads {FORMAT}")
        geometry = geometry_of({key: value for key, value in fields.items() if key != "tokens"})
        tokenizer = Tokenizer.from_config(index["tokenizer"])
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise PresetError(f"{path} is not a whole bundle: {error}") from error

    def read(method: str, load: Callable[[Path], Any]) -> Any:
        try:
            return load(path / f"{method}.onnx")
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise PresetError(f"{path / method}.onnx cannot be loaded: {error}") from error

    found = (
        kind.load(path / name) for kind, name in LANGUAGE_MODELS.items() if (path / name).exists()
    )
    return recognizer_of(
        OnnxRuntime(geometry, read), tokenizer, index["decoding"], next(found, None)
    )
