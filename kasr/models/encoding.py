"""What the families share that hear through a front end, a Conformer and a CTC head."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import keras
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.hub import weights
from kasr.layers.basic import build_all, part_of
from kasr.models import variables
from kasr.models.base import SpeechModel
from kasr.recognition.network import Geometry
from kasr.text import Tokenizer

Settings = Mapping[str, Any] | None
Tensors = Mapping[str, Tensor]

_OF_THE_CTC_HEAD = ("calibration", "least_confidence", "word_padding_ms", "pause_ms")
_FRONT_ENDS = {
    "filterbank": "FilterbankFrontEnd",
    "waveform": "WaveformFrontEnd",
    "features": "FeatureFrontEnd",
}


class EncoderModel(SpeechModel):
    """A front end, a streaming encoder and a CTC head. A family adds a head of its own.

    Whichever head writes the text, the CTC head finds pauses, noise and the times of words.

    Args:
        tokenizer: What the model writes.
        frontend: "type", one of "filterbank", "waveform" and "features", and that layer's options.
        encoder, spec_augment: Options of `ConformerEncoder` and `SpecAugment`.
        ctc_weight: The CTC loss's share of the training loss; the family's own has the rest.
        training_chunks: "dynamic" draws a chunk size for each step, so that one model serves every
            latency. An int is a static size in frames, and `None` is full context.
    """

    adjustable: ClassVar[tuple[str, ...]] = ("ctc_weight", "training_chunks")
    """Settings that only training reads, and which may be changed on a built model."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        head: Mapping[str, Any],
        frontend: Settings = None,
        encoder: Settings = None,
        spec_augment: Settings = None,
        ctc_weight: float = 0.3,
        training_chunks: Literal["dynamic"] | int | None = "dynamic",
        **kwargs: Any,
    ) -> None:
        options = dict(frontend or {})
        parts = {
            "frontend": dict(options),
            "encoder": dict(encoder or {}),
            "spec_augment": spec_augment,
        }
        super().__init__(tokenizer, parts | dict(head), **kwargs)
        self.ctc_weight, self.training_chunks = ctc_weight, training_chunks
        kind = getattr(layers, _FRONT_ENDS[options.pop("type", "filterbank")])
        self.frontend = kind(**options, **part_of(self, "frontend"))
        self.sample_rate = getattr(self.frontend, "sample_rate", self.sample_rate)
        self.spec_augment = layers.SpecAugment(
            **spec_augment or {}, **part_of(self, "spec_augment")
        )
        # A head that gives `"encoder": None` listens to the front end itself.
        self.has_encoder = "encoder" not in head
        if self.has_encoder:
            self.encoder = layers.ConformerEncoder(**encoder or {}, **part_of(self, "encoder"))
            self.ctc = layers.CTCHead(tokenizer.size, **part_of(self, "ctc"))

    @classmethod
    def on(cls, base: "EncoderModel", **settings: Any) -> Self:
        """An untrained head of this family on a frozen copy of `base`'s encoder and CTC head.

        Example:
            >>> model = kasr.models.RNNT.on(kasr.from_preset("u2_conformer"))
        """
        if not isinstance(base, EncoderModel) or not base.has_encoder:
            raise InputError(f"A {base.family} model has no Conformer for a head to stand on.")
        shared = {k: base.settings()[k] for k in ("frontend", "encoder", "training_chunks")}
        model = cls(base.tokenizer, **shared | settings, about=base.lasting_about())
        model.decoding = {k: v for k, v in base.decoding.items() if k in _OF_THE_CTC_HEAD}
        kept = {
            k: v for k, v in variables.export(base).items() if weights.part(k) in weights.ENCODER
        }
        variables.assign(model, variables.export(model) | kept, "the base")
        variables.freeze_only(model, kept)
        return model

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.frontend.build((None, None))
            shape = (None, None, self.frontend.width)
            if self.has_encoder:
                build_all(shape, self.encoder, self.ctc)
            self.build_head(shape)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {name: getattr(self, name) for name in self.adjustable}

    def call(self, inputs: Tensors, training: bool = False) -> dict[str, Tensor]:
        """CTC log-probabilities and their lengths; also the head's, if `inputs` has tokens."""
        chunk_size = self.training_chunks if self.has_encoder else None
        if chunk_size == "dynamic":
            chunk_size = self.encoder.chunk_mask.draw() if training else None
        encoding = self.encode(inputs["samples"], inputs["sample_lengths"], chunk_size, training)
        outputs = {"log_probs": encoding[1], "lengths": encoding[2]}
        return outputs | self.teach(encoding, inputs, training) if "tokens" in inputs else outputs

    def row_losses(self, inputs: Tensors, outputs: Tensors) -> tuple[dict[str, Tensor], Tensor]:
        text, lengths = (inputs["tokens"], inputs["token_lengths"]), outputs["lengths"]
        own = self.head_loss(inputs, outputs)
        if not self.has_encoder:
            return {"loss": own, "ctc_loss": own * 0, self.loss_parts[-1]: own}, lengths > 0
        ctc = losses.ctc_loss(outputs["log_probs"], lengths, *text)
        usable = losses.ctc_feasible(lengths, *text) & (lengths > 0)
        if own is None:
            return {"loss": ctc}, usable
        total = self.ctc_weight * ctc + (1 - self.ctc_weight) * own
        return {"loss": total, "ctc_loss": ctc, self.loss_parts[-1]: own}, usable

    # What a family fills in.

    def build_head(self, frames_shape: Any) -> None:
        pass

    def teach(
        self, encoding: Sequence[Tensor], inputs: Tensors, training: bool
    ) -> dict[str, Tensor]:
        """The head's outputs for the true tokens, from what `encode` returned."""
        return {}

    def head_loss(self, inputs: Tensors, outputs: Tensors) -> Tensor:
        """Each row's loss on the outputs of `teach`."""
        return None

    def head_geometry(self) -> dict[str, Any]:
        return {"decoder": None}

    def vocabulary_layers(self) -> list[keras.Layer]:
        return [self.ctc.logits] if self.has_encoder else []

    # The rest is `kasr.recognition.network.Network`: what searches, streams and exports call.

    @property
    def geometry(self) -> Geometry:
        own: dict[str, Any] = {"streams": False, "ctc_heads": int(self.has_encoder)}
        if self.has_encoder and hasattr(self.frontend, "step"):
            own = {
                "chunk_lookahead": self.encoder.chunk_mask.lookahead,
                "fixed_lookahead": self.encoder.fixed_lookahead,
                "frontend_state": self.frontend.state_shapes(),
                "encoder_cache": self.encoder.cache_shapes(),
                "cache_grows": True,
            }
        return Geometry(
            sample_rate=self.sample_rate,
            hop=self.frontend.hop,
            window=self.frontend.window,
            frame_width=self.frontend.width,
            vocabulary_size=self.tokenizer.size,
            **own | self.head_geometry(),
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
        if not self.has_encoder:
            return frames, frames[..., :0], lengths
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
