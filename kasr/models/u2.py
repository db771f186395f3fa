"""U2: one encoder under a CTC head and an attention decoder."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import keras

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import build_all, part_of, reverse_within, serializable
from kasr.models.encoding import EncoderModel, Tensors
from kasr.text import Tokenizer

# At these values they stay out of a config, whose text also names the model's exported graphs.
_UNWRITTEN = {
    "raw_memory": False,
    "reverse_decoder": None,
    "reverse_loss_weight": 0.3,
    "reverse_score_weight": 0.5,
    "label_divergence": False,
}


@serializable
class U2(EncoderModel):
    """A streaming CTC recogniser whose attention decoder gives a second opinion.

    Zhang et al. 2020, "Unified Streaming and Non-streaming Two-pass End-to-end Model for Speech
    Recognition". With no options this is a small untrained model on filterbanks. With a
    `reverse_decoder` it is Wu et al. 2021, "U2++".

    Args:
        decoder: Options of `TransformerDecoder`.
        compress_memory: Let the decoder attend to a slot a token (`CTCCompressor`), not to frames.
        label_smoothing, label_divergence: For the decoder's loss; see `attention_loss`.
        raw_memory: Let the decoder attend to the encoder's output just as it is. The two must have
            the same width, and `compress_memory` does not apply.
        reverse_decoder: Adds a decoder that reads from right to left, for training and rescoring.
            These are the options in which it differs from `decoder`, if any.
        reverse_loss_weight, reverse_score_weight: Its share of the decoders' loss, and of their
            score in rescoring. The other arguments are `EncoderModel`'s.

    Example:
        >>> model = U2(kasr.text.train_tokenizer("grapheme", texts), encoder={"depth": 2})
        >>> model.compile(optimizer="adam")
        >>> model.fit(model.dataset("train.jsonl"), epochs=20)
    """

    family = "u2"
    loss_parts = ("ctc_loss", "attention_loss")
    adjustable = (
        *EncoderModel.adjustable,
        "label_smoothing",
        "label_divergence",
        "reverse_loss_weight",
    )

    def __init__(
        self,
        tokenizer: Tokenizer,
        frontend: Mapping[str, Any] | None = None,
        encoder: Mapping[str, Any] | None = None,
        decoder: Mapping[str, Any] | None = None,
        spec_augment: Mapping[str, Any] | None = None,
        compress_memory: bool = True,
        ctc_weight: float = 0.7,
        label_smoothing: float = 0.1,
        training_chunks: Literal["dynamic"] | int | None = "dynamic",
        raw_memory: bool = False,
        reverse_decoder: Mapping[str, Any] | None = None,
        reverse_loss_weight: float = 0.3,
        reverse_score_weight: float = 0.5,
        label_divergence: bool = False,
        **kwargs: Any,
    ) -> None:
        head = {
            "decoder": dict(decoder or {}),
            "compress_memory": compress_memory,
            "raw_memory": raw_memory,
            "reverse_decoder": reverse_decoder,
            "reverse_score_weight": reverse_score_weight,
        }
        super().__init__(
            tokenizer, head, frontend, encoder, spec_augment, ctc_weight, training_chunks, **kwargs
        )
        self.label_smoothing, self.label_divergence = label_smoothing, label_divergence
        self.reverse_loss_weight = reverse_loss_weight
        self._reverse_score_weight = reverse_score_weight

        raw = {"width": self.frontend.width, "memory_positions": False}
        options = (raw if raw_memory else {"distance_bias": compress_memory}) | dict(decoder or {})
        new_decoder = partial(layers.TransformerDecoder, tokenizer.size, **options)
        self.decoder = new_decoder(**part_of(self, "decoder"))
        self.reverse_decoder = (
            None
            if reverse_decoder is None
            else new_decoder(**reverse_decoder, **part_of(self, "reverse_decoder"))
        )
        bridge = layers.CTCCompressor if compress_memory else layers.Linear
        self.bridge = None if raw_memory else bridge(self.decoder.width, **part_of(self, "bridge"))
        width = self.frontend.width if raw_memory else self.decoder.width
        if any(each.width != width for each in self._decoders()):
            raise ValueError(f"A decoder must have the width of its memory, {width}.")
        self.build(None)

    def build_head(self, frames_shape: Any) -> None:
        build_all(frames_shape, self.bridge, *self._decoders())

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if (k, v) not in _UNWRITTEN.items()}

    def teach(
        self, encoding: Sequence[Tensor], inputs: Tensors, training: bool
    ) -> dict[str, Tensor]:
        memory = self.memory(*encoding)
        outputs = {"decoder_log_probs": self.decoder(inputs["tokens"][:, None], *memory)[:, 0]}
        if self.reverse_decoder is not None and "token_lengths" in inputs:
            tokens = reverse_within(inputs["tokens"], inputs["token_lengths"])
            outputs["reverse_log_probs"] = self.reverse_decoder(tokens[:, None], *memory)[:, 0]
        return outputs

    def head_loss(self, inputs: Tensors, outputs: Tensors) -> Tensor:
        text = inputs["tokens"], inputs["token_lengths"]
        smoothing = self.label_smoothing, self.label_divergence
        loss = losses.attention_loss(outputs["decoder_log_probs"], *text, *smoothing)
        if self.reverse_decoder is not None:
            backwards = reverse_within(*text), text[1]
            reverse = losses.attention_loss(outputs["reverse_log_probs"], *backwards, *smoothing)
            loss = loss + self.reverse_loss_weight * (reverse - loss)
        return loss

    def head_geometry(self) -> dict[str, Any]:
        return {"decoder_cache": self.decoder.cache_shapes()}

    def vocabulary_layers(self) -> list[keras.Layer]:
        ends = [layer for each in self._decoders() for layer in (each.embedding, each.logits)]
        return [self.ctc.logits, *ends]

    def _decoders(self) -> list[layers.TransformerDecoder]:
        return [each for each in (self.decoder, self.reverse_decoder) if each is not None]

    def memory(self, encoded: Tensor, log_probs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.bridge, layers.CTCCompressor):
            return self.bridge(encoded, log_probs, lengths)
        return encoded if self.bridge is None else self.bridge(encoded), lengths

    def score(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, tokens: Tensor, counts: Tensor
    ) -> Sequence[Tensor]:
        memory = self.memory(encoded, log_probs, lengths)
        loss = losses.attention_loss(self.decoder(tokens, *memory), tokens, counts)
        if self.reverse_decoder is not None:
            tokens = reverse_within(tokens, counts)
            reverse = losses.attention_loss(self.reverse_decoder(tokens, *memory), tokens, counts)
            loss = loss + self._reverse_score_weight * (reverse - loss)
        return (-loss,)

    def decoder_start(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor
    ) -> Sequence[Tensor]:
        memory, lengths = self.memory(encoded, log_probs, lengths)
        return lengths, *self.decoder.project(memory)

    def decoder_step(
        self, tokens: Tensor, index: Tensor, lengths: Tensor, *memory_and_cache: Tensor
    ) -> Sequence[Tensor]:
        half = len(memory_and_cache) // 2
        memory, cache = memory_and_cache[:half], memory_and_cache[half:]
        log_probs, next_cache = self.decoder.step(tokens, index, memory, lengths, cache)
        return log_probs, *next_cache
