"""A Keras model that is also a preset."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import keras

from kasr.hub import remote
from kasr.hub.preset import LANGUAGE_MODELS, LanguageModel
from kasr.hub.writing import write_delta, write_preset
from kasr.models import variables
from kasr.recognition.language import language_model
from kasr.text import Tokenizer

# What stays true of a model that is trained further.
_LASTING_ABOUT = ("language", "license", "base_model", "data")

FAMILIES: dict[str, Any] = {}
"""The classes that presets can name. A subclass with a `family` of its own joins them."""


class PresetModel(keras.Model):
    """Saves and publishes itself with its tokenizer, its options and its card.

    Attributes:
        tokenizer: What the model writes.
        decoding: Its default `kasr.Options`, as a dict.
        lm: The language model that its searches use, or `None`. Set it to what `lm=` takes.
        about: What its model card says; see `docs/presets.md`.
    """

    family: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "family" in vars(cls):
            FAMILIES[cls.family] = cls

    def __init__(
        self,
        tokenizer: Tokenizer,
        architecture: Mapping[str, Any],
        decoding: Mapping[str, Any] | None = None,
        about: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("name", self.family)
        super().__init__(autocast=False, **kwargs)  # Samples stay float32 in mixed precision.
        self.tokenizer = tokenizer
        self._architecture = json.dumps(architecture)
        self.decoding, self.about = dict(decoding or {}), dict(about or {})
        self.lm: LanguageModel | None = None
        self._parent_about = "{}"  # As the preset had it, if there was one.

    def __setattr__(self, name: str, value: Any) -> None:
        # Keras would take a `RecurrentLM` for one of this model's layers.
        is_lm = name == "lm" and value is not None
        super().__setattr__(name, language_model(value) if is_lm else value)

    def make_train_function(self, *args: Any, **kwargs: Any) -> Any:
        # Both `fit` and `train_on_batch` come through here.
        self.about = self.lasting_about()
        return super().make_train_function(*args, **kwargs)

    def lasting_about(self) -> dict[str, Any]:
        """What a card can still claim once the weights change: their origin, not their scores."""
        parent, about = json.loads(self._parent_about), json.loads(json.dumps(self.about))
        return {
            key: value
            for key, value in about.items()
            if key in _LASTING_ABOUT or (key != "results" and value != parent.get(key))
        }

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments besides the tokenizer, as JSON."""
        return json.loads(self._architecture)

    def save_to_preset(
        self, folder: str | os.PathLike[str], *, base: str | os.PathLike[str] | None = None
    ) -> None:
        """Write the model to a folder that `kasr.from_preset` opens on any backend.

        Args:
            base: The preset that this model was loaded from. Only what differs from it is then
                written, which after LoRA is little, and loading needs it unchanged.
        """
        tensors = variables.export(self, merge_lora=base is None)
        if base is None:
            write_preset(folder, self.preset_config(), self.tokenizer, tensors, self.lm)
        else:
            write_delta(folder, self.preset_config(), self.tokenizer, tensors, base, self.lm)

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Publish the model with a card, and return the "hf://" handle of that revision."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_to_preset(folder)
            return remote.publish_folder(folder, repo_id, private=private, token=token)

    def preset_config(self) -> dict[str, Any]:
        config = {"model": self.settings(), "decoding": self.decoding, "about": self.about}
        return {"family": self.family, **json.loads(json.dumps(config))}

    def save_assets(self, folder: str) -> None:
        """Keras calls this for a ".keras" file."""
        if self.lm:
            self.lm.save(Path(folder) / LANGUAGE_MODELS[type(self.lm)])

    def load_assets(self, folder: str | None) -> None:
        for kind, name in LANGUAGE_MODELS.items():
            if folder and (Path(folder) / name).exists():
                self.lm = kind.load(Path(folder) / name)

    def get_config(self) -> dict[str, Any]:
        return self.preset_config() | {
            "tokenizer": self.tokenizer.get_config(),
            "parent_about": json.loads(self._parent_about),
            "precision": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        tokenizer = Tokenizer.from_config(config["tokenizer"])
        described: dict[str, Any] = {key: config.get(key) for key in ("decoding", "about")}
        with precision(config.get("precision")):
            model = cls(tokenizer, **config["model"], **described)
        model._parent_about = json.dumps(config.get("parent_about", model.about))
        return model


@contextlib.contextmanager
def precision(policy: str | None) -> Iterator[None]:
    """Layers take their precision from the global policy as they are made."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy or before)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
