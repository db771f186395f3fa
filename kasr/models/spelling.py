"""What the families with a recurrent attention decoder share."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import part_of
from kasr.models.encoding import EncoderModel, Tensors
from kasr.text import Tokenizer


class SpellingModel(EncoderModel):
    """A `Speller` over a memory of the encoder's frames."""

    loss_parts = ("ctc_loss", "attention_loss")
    adjustable = (*EncoderModel.adjustable, "label_smoothing")

    def __init__(
        self,
        tokenizer: Tokenizer,
        head: Mapping[str, Any],
        label_smoothing: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(tokenizer, head, **kwargs)
        self.label_smoothing = label_smoothing
        self.speller = layers.Speller(tokenizer.size, **head["speller"], **part_of(self, "speller"))

    def memory(self, encoded: Tensor, lengths: Tensor, training: bool = False) -> Sequence[Tensor]:
        """What the speller attends to, and its lengths."""
        raise NotImplementedError

    def teach(
        self, encoding: Sequence[Tensor], inputs: Tensors, training: bool
    ) -> dict[str, Tensor]:
        memory = self.memory(encoding[0], encoding[2], training)
        log_probs, alignments = self.speller(inputs["tokens"][:, None], *memory, training=training)
        return {"decoder_log_probs": log_probs[:, 0], "alignments": alignments[:, 0]}

    def head_loss(self, inputs: Tensors, outputs: Tensors) -> Tensor:
        text = inputs["tokens"], inputs["token_lengths"]
        return losses.attention_loss(outputs["decoder_log_probs"], *text, self.label_smoothing)

    def head_geometry(self) -> dict[str, Any]:
        return {
            "decoder": "monotonic" if self.speller.is_monotonic else "speller",
            "decoder_cache": self.speller.cache_shapes(),
            "decoder_memory": self.speller.memory_shapes(),
        }

    def vocabulary_layers(self) -> list[keras.Layer]:
        return [*super().vocabulary_layers(), self.speller.embedding, self.speller.logits]

    def score(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, tokens: Tensor, counts: Tensor
    ) -> Sequence[Tensor]:
        predicted, _ = self.speller(tokens, *self.memory(encoded, lengths))
        return (-losses.attention_loss(predicted, tokens, counts),)

    def attend(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, tokens: Tensor
    ) -> Sequence[Tensor]:
        predicted, alignments = self.speller(tokens[:, None], *self.memory(encoded, lengths))
        ended = ops.pad(tokens, [[0, 0], [0, 1]])[..., None]
        return ops.take_along_axis(predicted[:, 0], ended, axis=-1)[..., 0], alignments[:, 0]

    def decoder_start(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor
    ) -> Sequence[Tensor]:
        memory, lengths = self.memory(encoded, lengths)
        return lengths, *self.speller.project(memory)

    def decoder_step(
        self, tokens: Tensor, index: Tensor, lengths: Tensor, *memory_and_cache: Tensor
    ) -> Sequence[Tensor]:
        keys, values, *cache = memory_and_cache
        log_probs, next_cache = self.speller.step(tokens, index, [keys, values], lengths, cache)
        return log_probs, *next_cache
