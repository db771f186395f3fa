"""The weights of a recurrent language model, apart from any framework."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from kasr import files
from kasr.errors import InputError
from kasr.text.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class RecurrentModel:
    """What a search keeps of a `kasr.models.RecurrentLM`: its tokens, and its weights by name."""

    tokenizer: Tokenizer
    weights: Mapping[str, np.ndarray]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "RecurrentModel":
        try:
            with safe_open(Path(path).expanduser(), "numpy") as file:
                tokenizer = Tokenizer.from_config(json.loads(file.metadata()["tokenizer"]))
                return cls(tokenizer, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        except (OSError, LookupError, TypeError, ValueError, SafetensorError) as error:
            raise InputError(f"{path} is not a recurrent language model: {error}") from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ".safetensors" file, which `lm=` takes."""
        halved = {name: value.astype(np.float16) for name, value in self.weights.items()}
        with files.replacing(Path(path).expanduser()) as scratch:
            scratch.write_bytes(
                save(halved, {"tokenizer": json.dumps(self.tokenizer.get_config())})
            )
