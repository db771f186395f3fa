"""What every family of recognisers can do."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.layers.basic import Linear
from kasr.models import variables
from kasr.models.saving import PresetModel, precision
from kasr.recognition.keras_runtime import KerasRuntime
from kasr.recognition.kinds import recognizer_of
from kasr.recognition.recognizer import Recognizer
from kasr.recognition.stream import Stream
from kasr.recognition.transcript import Word
from kasr.text import Tokenizer
from kasr.text.ngrams import NGramModel
from kasr.text.words import split_words
from kasr.training.corpus import Corpus
from kasr.training.dataset import SpeechDataset
from kasr.training.devices import sum_over_replicas

# What stays true of a model that writes other tokens.
_LASTING_DECODING = ("mode", "beam_size", "ctc_weight", "pause_ms")
# Of a dataset's words. Jargon stays far below this share, and another language far above.
_MOST_UNKNOWN = 0.25


class SpeechModel(PresetModel):
    """A Keras model that transcribes, streams, trains on manifests and saves itself as a preset.

    A family adds its layers, `row_losses`, and the methods of `kasr.recognition.network.Network`.
    """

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
        super().__init__(tokenizer, architecture, decoding, about, **kwargs)
        self.part_trackers = [keras.metrics.Mean(name=name) for name in self.loss_parts]
        self.skipped_tracker = keras.metrics.Sum(name="skipped")
        self._recognizer: Recognizer | None = None

    @property
    def geometry(self) -> Any:
        raise NotImplementedError

    def row_losses(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Each row's "loss" and `loss_parts`, and whether the row can be learned from."""
        raise NotImplementedError

    def vocabulary_layers(self) -> list[keras.Layer]:
        """The layers that have a row or a column for each token."""
        raise NotImplementedError

    def pretrained_layers(self) -> list[keras.Layer]:
        """What `enable_lora` freezes. All but the first, the front end, get updates."""
        return [self.frontend, self.encoder]

    # Recognising

    @property
    def recognizer(self) -> Recognizer:
        """Decodes with this model's current weights, and keeps what it has compiled."""
        if self._recognizer is None:
            self._recognizer = recognizer_of(KerasRuntime(self), self.tokenizer)
        self._recognizer.decoding, self._recognizer.lm = self.decoding, self.lm
        return self._recognizer

    def transcribe(self, audio: Any, **options: Any) -> Any:
        """The `Transcript` of a path, bytes, file or array; a list of those gives a list.

        See `Recognizer.transcribe` for the arguments.
        """
        return self.recognizer.transcribe(audio, **options)

    def stream(self, chunk_ms: int = 640, **options: Any) -> Stream:
        """Start recognising live audio. See `Recognizer.stream`."""
        return self.recognizer.stream(chunk_ms, **options)

    def align(self, audio: Any, text: str, **options: Any) -> list[Word]:
        """The times of the words of a known transcript. See `Recognizer.align`."""
        return self.recognizer.align(audio, text, **options)

    # Training

    def dataset(self, source: Corpus, **options: Any) -> SpeechDataset:
        """Checked and bucketed batches for `fit`. See `SpeechDataset` for the options."""
        strategy = getattr(self, "distribute_strategy", None)
        if strategy and strategy.num_replicas_in_sync > 1:
            options.setdefault("batch_multiple", strategy.num_replicas_in_sync)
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
        """The family's loss per token. Rows whose text cannot fit their audio are `skipped`."""
        rows, usable = self.row_losses(x, y_pred)
        tokens = ops.sum(ops.where(usable, ops.cast(x["token_lengths"] + 1, "float32"), 0.0))
        sums = {name: ops.sum(ops.where(usable, values, 0.0)) for name, values in rows.items()}
        for tracker in self.part_trackers:
            mean = sums[tracker.name] / ops.maximum(tokens, 1.0)
            tracker.update_state(ops.stop_gradient(mean), sample_weight=tokens)
        skipped = ops.logical_not(usable) & (x["sample_lengths"] > 0)
        self.skipped_tracker.update_state(ops.cast(skipped, "float32"))
        loss = sums["loss"] / ops.maximum(sum_over_replicas(tokens), 1.0)
        return sum((ops.sum(extra) / sum_over_replicas(1.0) for extra in self.losses), loss)

    @property
    def lora_rank(self) -> int:
        """0 unless LoRA is enabled."""
        return max((layer.lora_rank or 0 for layer in variables.layers_of(self, Linear)), default=0)

    def enable_lora(self, rank: int = 16) -> None:
        """Freeze `pretrained_layers`, and train low-rank updates to their large matrices.

        The heads stay as they are. Call it before `compile`. A preset has the updates merged in.
        """
        if self.lora_rank:
            raise InputError("LoRA is already enabled on this model.")
        if not isinstance(rank, int) or rank < 1:
            raise InputError(f"The rank must be a whole number above 0, not {rank!r}.")
        frontend, *stacks = self.pretrained_layers()
        body = (variables.name_of(v) for layer in (frontend, *stacks) for v in layer.weights)
        frozen = variables.frozen(self).union(body)
        for layer in (layer for stack in stacks for layer in variables.layers_of(stack, Linear)):
            if min(layer.kernel.shape) >= stacks[0].width:
                layer.enable_lora(rank)
        variables.freeze_only(self, frozen)
        self._recognizer = None

    def with_tokenizer(self, tokenizer: Tokenizer, blocks: int | None = None) -> Self:
        """A copy that writes another vocabulary, and needs training before it is of use.

        Tokens that both vocabularies have keep their weights; the others start at random. LoRA and
        freezing carry over, but the layers that hold the vocabulary always train.

        Args:
            blocks: Keep only this many of the encoder's first blocks. The last ones have learned to
                spell the old language, and the rest train faster without them.
        """
        settings = self.settings()
        if blocks is not None:
            depth = len(getattr(getattr(self, "encoder", None), "blocks", ()))
            if not 1 <= blocks <= depth:
                raise InputError(f"The encoder has {depth} blocks, so {blocks} cannot be kept.")
            settings["encoder"]["depth"] = blocks
        decoding = {key: self.decoding[key] for key in _LASTING_DECODING if key in self.decoding}
        about = {key: value for key, value in self.lasting_about().items() if key != "language"}
        with precision(self.dtype_policy.name):
            model = type(self)(tokenizer, **settings, decoding=decoding, about=about)
        variables.transplant(self, model)
        if self.lora_rank:
            model.enable_lora(self.lora_rank)
        new = {variables.name_of(v) for layer in model.vocabulary_layers() for v in layer.weights}
        variables.freeze_only(model, variables.frozen(self) - new)
        return model

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. An n-gram model that does not know the dataset's language is dropped."""
        if isinstance(self.lm, NGramModel) and isinstance(x, SpeechDataset):
            known = set(map(str.lower, self.lm.words))
            said = [
                w for row in x.utterances for w in split_words(self.tokenizer.normalize(row.text))
            ]
            if sum(word.lower() not in known for word in said) > _MOST_UNKNOWN * len(said):
                warnings.warn(
                    "Dropped the language model: it lacks too many of the transcripts' words.",
                    stacklevel=2,
                )
                self.lm = None
        return super().fit(x, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        # A saved optimizer fits only a model that trains the same weights in the same way.
        frozen = sorted(variables.frozen(self))
        return super().get_config() | {"lora_rank": self.lora_rank, "frozen": frozen}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        model = super().from_config(config)
        if config.get("lora_rank"):
            model.enable_lora(config["lora_rank"])
        if "frozen" in config:
            variables.freeze_only(model, set(config["frozen"]))
        return model
