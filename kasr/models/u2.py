"""U2: one encoder under a CTC head and an attention decoder."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import keras
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import build_all, part_of, reverse_within, serializable
from kasr.models.base import SpeechModel
from kasr.recognition.network import Geometry
from kasr.text import Tokenizer

_FRONT_ENDS = {"filterbank": layers.FilterbankFrontEnd, "waveform": layers.WaveformFrontEnd}
# At these values they stay out of a config, whose text also names the model's exported graphs.
_UNWRITTEN = {
    "raw_memory": False,
    "reverse_decoder": None,
    "reverse_loss_weight": 0.3,
    "reverse_score_weight": 0.5,
    "label_divergence": False,
}


@serializable
class U2(SpeechModel):
    """A streaming CTC recogniser whose attention decoder gives a second opinion.

    Zhang et al. 2020, "Unified Streaming and Non-streaming Two-pass End-to-end Model for Speech
    Recognition". With no options this is a small untrained model on filterbanks. With a
    `reverse_decoder` it is Wu et al. 2021, "U2++".

    Args:
        tokenizer: What the model writes.
        frontend: "type", either "filterbank" or "waveform", and that front end's options.
        encoder, decoder, spec_augment: Options of `ConformerEncoder`, `TransformerDecoder` and
            `SpecAugment`.
        compress_memory: Let the decoder attend to a slot a token (`CTCCompressor`), not to frames.
        ctc_weight: The CTC loss's share of the training loss; the decoder's has the rest.
        label_smoothing, label_divergence: For the decoder's loss; see `attention_loss`.
        training_chunks: "dynamic" draws a chunk size for each step, so that one model serves every
            latency. An int is a static size in frames, and `None` is full context.
        raw_memory: Let the decoder attend to the encoder's output just as it is. The two must have
            the same width, and `compress_memory` does not apply.
        reverse_decoder: Adds a decoder that reads from right to left, for training and rescoring.
            These are the options in which it differs from `decoder`, if any.
        reverse_loss_weight, reverse_score_weight: Its share of the decoders' loss, and of their
            score in rescoring.

    Example:
        >>> model = U2(kasr.text.train_tokenizer("grapheme", texts), encoder={"depth": 2})
        >>> model.compile(optimizer="adam")
        >>> model.fit(model.dataset("train.jsonl"), epochs=20)
    """

    family = "u2"
    loss_parts = ("ctc_loss", "attention_loss")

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
        parts = {"frontend": frontend, "encoder": encoder, "decoder": decoder}
        parts = {name: dict(part or {}) for name, part in parts.items()}
        architecture = {
            **parts,
            "spec_augment": spec_augment,
            "compress_memory": compress_memory,
            "raw_memory": raw_memory,
            "reverse_decoder": reverse_decoder,
            "reverse_score_weight": reverse_score_weight,
        }
        super().__init__(tokenizer, architecture, **kwargs)
        self.ctc_weight, self.label_smoothing = ctc_weight, label_smoothing
        self.training_chunks, self.label_divergence = training_chunks, label_divergence
        self.reverse_loss_weight = reverse_loss_weight
        self._reverse_score_weight = reverse_score_weight

        options = dict(frontend or {})
        self.frontend = _FRONT_ENDS[options.pop("type", "filterbank")](
            **options, **part_of(self, "frontend")
        )
        self.spec_augment = layers.SpecAugment(
            **spec_augment or {}, **part_of(self, "spec_augment")
        )
        self.encoder = layers.ConformerEncoder(**encoder or {}, **part_of(self, "encoder"))
        self.ctc = layers.CTCHead(tokenizer.size, **part_of(self, "ctc"))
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

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.frontend.build((None, None))
            shape = (None, None, self.frontend.width)
            build_all(shape, self.encoder, self.ctc, self.bridge, *self._decoders())

    def settings(self) -> dict[str, Any]:
        names = ["ctc_weight", "label_smoothing", "training_chunks"]
        names += ["label_divergence", "reverse_loss_weight"]
        settings = super().settings() | {name: getattr(self, name) for name in names}
        return {k: v for k, v in settings.items() if (k, v) not in _UNWRITTEN.items()}

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        """CTC log-probabilities and their lengths; also the decoders', if `inputs` has tokens."""
        chunk_size = self.training_chunks
        if chunk_size == "dynamic":
            chunk_size = self.encoder.chunk_mask.draw() if training else None
        encoded, log_probs, lengths = self.encode(
            inputs["samples"], inputs["sample_lengths"], chunk_size, training
        )
        outputs = {"log_probs": log_probs, "lengths": lengths}
        if "tokens" in inputs:
            memory = self.memory(encoded, log_probs, lengths)
            outputs["decoder_log_probs"] = self.decoder(inputs["tokens"][:, None], *memory)[:, 0]
            if self.reverse_decoder is not None and "token_lengths" in inputs:
                tokens = reverse_within(inputs["tokens"], inputs["token_lengths"])
                outputs["reverse_log_probs"] = self.reverse_decoder(tokens[:, None], *memory)[:, 0]
        return outputs

    def row_losses(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> tuple[dict[str, Tensor], Tensor]:
        text, lengths = (inputs["tokens"], inputs["token_lengths"]), outputs["lengths"]
        ctc = losses.ctc_loss(outputs["log_probs"], lengths, *text)
        smoothing = self.label_smoothing, self.label_divergence
        attention = losses.attention_loss(outputs["decoder_log_probs"], *text, *smoothing)
        if self.reverse_decoder is not None:
            backwards = reverse_within(*text), text[1]
            reverse = losses.attention_loss(outputs["reverse_log_probs"], *backwards, *smoothing)
            attention = attention + self.reverse_loss_weight * (reverse - attention)
        total = self.ctc_weight * ctc + (1 - self.ctc_weight) * attention
        usable = losses.ctc_feasible(lengths, *text) & (lengths > 0)
        return {"loss": total, "ctc_loss": ctc, "attention_loss": attention}, usable

    def vocabulary_layers(self) -> list[keras.Layer]:
        ends = [layer for each in self._decoders() for layer in (each.embedding, each.logits)]
        return [self.ctc.logits, *ends]

    def _decoders(self) -> list[layers.TransformerDecoder]:
        return [each for each in (self.decoder, self.reverse_decoder) if each is not None]

    def memory(self, encoded: Tensor, log_probs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.bridge, layers.CTCCompressor):
            return self.bridge(encoded, log_probs, lengths)
        return encoded if self.bridge is None else self.bridge(encoded), lengths

    # The rest is `kasr.recognition.network.Network`: what searches, streams and exports call.

    @property
    def geometry(self) -> Geometry:
        return Geometry(
            sample_rate=self.sample_rate,
            hop=self.frontend.hop,
            window=self.frontend.window,
            frame_width=self.frontend.width,
            vocabulary_size=self.tokenizer.size,
            chunk_lookahead=self.encoder.chunk_mask.lookahead,
            fixed_lookahead=self.encoder.fixed_lookahead,
            frontend_state=self.frontend.state_shapes(),
            encoder_cache=self.encoder.cache_shapes(),
            decoder_cache=self.decoder.cache_shapes(),
        )

    def encode(
        self, samples: Tensor, lengths: Tensor, chunk_size: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        lookahead = 0 if chunk_size is None else self.encoder.lookahead_for(chunk_size)
        # A spare window keeps every convolution's input non-empty, however short the clip.
        samples = ops.pad(samples, [[0, 0], [0, self.frontend.window]])
        frames, lengths = self.frontend(
            samples, lengths, chunk_size=chunk_size, lookahead=lookahead
        )
        frames = self.spec_augment(frames, training=training)
        encoded, lengths = self.encoder(frames, lengths, chunk_size=chunk_size, training=training)
        return encoded, self.ctc(encoded), lengths

    def frontend_step(self, samples: Tensor, lengths: Tensor, *state: Tensor) -> Sequence[Tensor]:
        frames, next_state = self.frontend.step(samples, lengths, state)
        return frames, *next_state

    def encoder_step(
        self, frames: Tensor, lengths: Tensor, offset: Tensor, chunk_size: Tensor, *cache: Tensor
    ) -> Sequence[Tensor]:
        encoded, next_cache = self.encoder.step(frames, lengths, offset, chunk_size, cache)
        return encoded, self.ctc(encoded), *next_cache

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
