"""Speech recognition in Keras 3, on TensorFlow, JAX and PyTorch.

Importing kasr imports no framework: each part is loaded when it is first used.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any, Literal, overload

from kasr import backend
from kasr.errors import InputError, KasrError, PresetError
from kasr.hub.catalogue import list_presets
from kasr.recognition.options import Options

if TYPE_CHECKING:
    from kasr.models import SpeechModel
    from kasr.recognition.recognizer import Recognizer
    from kasr.recognition.stream import feed_streams

__all__ = [
    "InputError",
    "KasrError",
    "Options",
    "PresetError",
    "feed_streams",
    "from_preset",
    "list_presets",
]

RUNTIMES = ("keras", "int8")

_SUBPACKAGES = (
    "export",
    "layers",
    "losses",
    "media",
    "models",
    "plots",
    "search",
    "text",
    "training",
)

backend.choose()


@overload
def from_preset(
    handle: str | os.PathLike[str], runtime: Literal["keras"] = "keras"
) -> "SpeechModel": ...
@overload
def from_preset(handle: str | os.PathLike[str], runtime: Literal["int8"]) -> "Recognizer": ...
def from_preset(handle: str | os.PathLike[str], runtime: str = "keras") -> Any:
    """Load a trained model: a bundled preset's name, a folder, or "hf://user/repo[@revision]".

    Args:
        runtime: "keras" gives a `keras.Model`. "int8" gives the same model exported for speed on a
            processor: it transcribes and streams, and does not train.
    """
    from kasr.hub.preset import Preset

    if runtime not in RUNTIMES:
        raise InputError(f"There is no runtime {runtime!r}. Choose from {', '.join(RUNTIMES)}.")
    package = importlib.import_module("kasr.export" if runtime == "int8" else "kasr.models")
    return package.load(Preset.open(handle))


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"kasr.{name}")
    if name == "feed_streams":
        return importlib.import_module("kasr.recognition.stream").feed_streams
    raise AttributeError(f"module 'kasr' has no attribute {name!r}")
