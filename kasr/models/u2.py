"""U2: one encoder under a CTC head and an attention decoder."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import keras
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import part_of, serializable
from kasr.models.base import SpeechModel
from kasr.recognition.network import Geometry
from kasr.text import Tokenizer

_FRONT_ENDS = {"filterbank": layers.FilterbankFrontEnd, "waveform": layers.WaveformFrontEnd}


@serializable
class U2(SpeechModel):
    """A streaming CTC recogniser whose attention decoder gives a second opinion.

    Zhang et al. 2020, "Unified Streaming and Non-streaming Two-pass End-to-end Model for Speech
    Recognition". With no options this is a small untrained model on filterbanks.

    Args:
        tokenizer: What the model writes.
        frontend: "type", either "filterbank" or "waveform", and that front end's options.
        encoder, decoder, spec_augment: Options of `ConformerEncoder`, `TransformerDecoder` and
            `SpecAugment`.
        compress_memory: Let the decoder attend to a slot a token (`CTCCompressor`), not to frames.
        ctc_weight: The CTC loss's share of the training loss; the decoder's has the rest.
        label_smoothing: For the decoder's loss.
        training_chunks: "dynamic" draws a chunk size for each step, so that one model serves every
            latency. An int is a static size in frames, and `None` is full context.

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
        **kwargs: Any,
    ) -> None:
        parts = {"frontend": frontend, "encoder": encoder, "decoder": decoder}
        parts = {name: dict(part or {}) for name, part in parts.items()}
        architecture = {**parts, "spec_augment": spec_augment, "compress_memory": compress_memory}
        super().__init__(tokenizer, architecture, **kwargs)
        self.ctc_weight, self.label_smoothing = ctc_weight, label_smoothing
        self.training_chunks = training_chunks

        options = dict(frontend or {})
        self.frontend = _FRONT_ENDS[options.pop("type", "filterbank")](
            **options, **part_of(self, "frontend")
        )
        self.spec_augment = layers.SpecAugment(
            **spec_augment or {}, **part_of(self, "spec_augment")
        )
        self.encoder = layers.ConformerEncoder(**encoder or {}, **part_of(self, "encoder"))
        self.ctc = layers.CTCHead(tokenizer.size, **part_of(self, "ctc"))
        options = {"distance_bias": compress_memory, **(decoder or {})}
        self.decoder = layers.TransformerDecoder(
            tokenizer.size, **options, **part_of(self, "decoder")
        )
        bridge = layers.CTCCompressor if compress_memory else layers.Linear
        self.bridge = bridge(self.decoder.width, **part_of(self, "bridge"))
        self.build(None)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.frontend.build((None, None))
            for layer in (self.encoder, self.ctc, self.bridge, self.decoder):
                layer.build((None, None, self.frontend.width))

    def settings(self) -> dict[str, Any]:
        names = ("ctc_weight", "label_smoothing", "training_chunks")
        return super().settings() | {name: getattr(self, name) for name in names}

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        """CTC log-probabilities and their lengths; also the decoder's, if `inputs` has tokens."""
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
        return outputs

    def row_losses(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> tuple[dict[str, Tensor], Tensor]:
        text, lengths = (inputs["tokens"], inputs["token_lengths"]), outputs["lengths"]
        ctc = losses.ctc_loss(outputs["log_probs"], lengths, *text)
        attention = losses.attention_loss(outputs["decoder_log_probs"], *text, self.label_smoothing)
        total = self.ctc_weight * ctc + (1 - self.ctc_weight) * attention
        usable = losses.ctc_feasible(lengths, *text) & (lengths > 0)
        return {"loss": total, "ctc_loss": ctc, "attention_loss": attention}, usable

    def vocabulary_layers(self) -> list[keras.Layer]:
        return [self.ctc.logits, self.decoder.embedding, self.decoder.logits]

    def memory(self, encoded: Tensor, log_probs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.bridge, layers.CTCCompressor):
            return self.bridge(encoded, log_probs, lengths)
        return self.bridge(encoded), lengths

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
        predictions = self.decoder(tokens, *self.memory(encoded, log_probs, lengths))
        return (-losses.attention_loss(predictions, tokens, counts),)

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
