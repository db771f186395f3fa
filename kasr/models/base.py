"""What every family of recognisers can do."""

import json
import os
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.hub import remote
from kasr.hub.preset import write_preset
from kasr.layers.basic import Linear
from kasr.models import variables
from kasr.recognition.network import Geometry
from kasr.text import Tokenizer
from kasr.training.dataset import SpeechDataset

if TYPE_CHECKING:
    from kasr.recognition.recognizer import Recognizer
    from kasr.recognition.stream import Stream
    from kasr.training.corpus import Corpus


class SpeechModel(keras.Model):
    """A Keras model that transcribes, streams, trains on manifests and saves itself as a preset.

    A family adds its layers, `row_losses`, and the methods of `kasr.recognition.network.Network`.

    Attributes:
        tokenizer: What the model writes.
        decoding: Its default `kasr.Options`, as a dict.
        about: What its model card says; see `docs/presets.md`.
    """

    family: ClassVar[str]
    loss_parts: ClassVar[tuple[str, ...]]
    sample_rate = 16_000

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
        self.part_trackers = [keras.metrics.Mean(name=name) for name in self.loss_parts]
        self.skipped_tracker = keras.metrics.Sum(name="skipped")
        self._recognizer: Recognizer | None = None

    @property
    def geometry(self) -> Geometry:
        raise NotImplementedError

    def row_losses(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Each row's "loss" and `loss_parts`, and whether the row can be learned from."""
        raise NotImplementedError

    def vocabulary_layers(self) -> list[keras.Layer]:
        """The layers that have a row or a column for each token."""
        raise NotImplementedError

    # Recognising

    @property
    def recognizer(self) -> "Recognizer":
        """Decodes with this model's current weights, and keeps what it has compiled."""
        from kasr.recognition.keras_runtime import KerasRuntime
        from kasr.recognition.recognizer import Recognizer

        if self._recognizer is None:
            self._recognizer = Recognizer(KerasRuntime(self), self.tokenizer)
        self._recognizer.decoding = self.decoding
        return self._recognizer

    def transcribe(self, audio: Any, **options: Any) -> Any:
        """The `Transcript` of a path, bytes, file or array; a list of those gives a list.

        See `Recognizer.transcribe` for the arguments.
        """
        return self.recognizer.transcribe(audio, **options)

    def stream(self, chunk_ms: int = 640, **options: Any) -> "Stream":
        """Start recognising live audio. See `Recognizer.stream`."""
        return self.recognizer.stream(chunk_ms, **options)

    # Training

    def dataset(self, source: "Corpus", **options: Any) -> SpeechDataset:
        """Checked and bucketed batches for `fit`. See `SpeechDataset` for the options."""
        return SpeechDataset(source, self, **options)

    def frame_count(self, num_samples: int) -> int:
        return self.geometry.frame_count(num_samples)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The family's loss per token. Rows whose text cannot fit their audio count as `skipped`."""
        rows, usable = self.row_losses(x, y_pred)
        tokens = ops.sum(ops.where(usable, ops.cast(x["token_lengths"] + 1, "float32"), 0.0))
        means = {
            name: ops.sum(ops.where(usable, values, 0.0)) / ops.maximum(tokens, 1.0)
            for name, values in rows.items()
        }
        for tracker in self.part_trackers:
            tracker.update_state(ops.stop_gradient(means[tracker.name]), sample_weight=tokens)
        skipped = ops.logical_not(usable) & (x["sample_lengths"] > 0)
        self.skipped_tracker.update_state(ops.cast(skipped, "float32"))
        return sum(self.losses, means["loss"])

    def enable_lora(self, rank: int = 16) -> None:
        """Freeze the front end and the encoder, and train low-rank updates to its large matrices.

        The heads stay trainable. Call it before `compile`. Saving merges the updates in.
        """
        if any(layer.lora_enabled for layer in variables.layers_of(self, Linear)):
            raise InputError("LoRA is already enabled on this model.")
        self.frontend.trainable = False
        for variable in self.encoder.weights:
            variable.trainable = False
        for layer in variables.layers_of(self.encoder, Linear):
            if min(layer.kernel.shape) >= self.encoder.width:
                layer.enable_lora(rank)
        self._recognizer = None

    def with_tokenizer(self, tokenizer: Tokenizer) -> Self:
        """A copy that writes another vocabulary, and needs training before it is of use.

        Tokens that both vocabularies have keep their weights; the others start at random.
        """
        model = type(self)(tokenizer, **self.settings(), decoding=self.decoding)
        model.about = self._inherited_about()
        model.about.pop("language", None)
        variables.transplant(self, model)
        return model

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        self.about = self._inherited_about()
        return super().fit(*args, **kwargs)

    def _inherited_about(self) -> dict[str, Any]:
        """What a card can still claim once the weights change: their origin, not their scores."""
        if "results" not in self.about:
            return dict(self.about)
        kept = ("language", "license", "base_model", "data")
        return {key: value for key, value in self.about.items() if key in kept}

    # Saving

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments besides the tokenizer, as JSON."""
        return json.loads(self._architecture)

    def save_to_preset(self, folder: str | os.PathLike[str]) -> None:
        """Write the whole model to a folder that `kasr.from_preset` opens on any backend."""
        write_preset(folder, self.preset_config(), self.tokenizer, variables.export(self))

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Publish the model with a card, and return the "hf://" handle of that revision."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_to_preset(folder)
            return remote.publish_folder(folder, repo_id, private=private, token=token)

    def preset_config(self) -> dict[str, Any]:
        config = {"model": self.settings(), "decoding": self.decoding, "about": self.about}
        return {"family": self.family, **json.loads(json.dumps(config))}

    def get_config(self) -> dict[str, Any]:
        config = self.preset_config()
        ranks = {layer.lora_rank for layer in variables.layers_of(self, Linear)} - {None}
        return config | {
            "tokenizer": self.tokenizer.get_config(),
            "lora_rank": max(ranks, default=0),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        tokenizer = Tokenizer.from_config(config["tokenizer"])
        described = {key: config.get(key) for key in ("decoding", "about")}
        model = cls(tokenizer, **config["model"], **described)
        if config.get("lora_rank"):
            model.enable_lora(config["lora_rank"])
        return model
