"""Hybrid CTC/attention on sound, on the lips, or on both."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import part_of, serializable
from kasr.layers.fusion import StreamEncoder, TickFrontEnd
from kasr.media.ticks import STREAMS, TICK_RATE
from kasr.models.base import SpeechModel
from kasr.recognition.network import Geometry
from kasr.text import Tokenizer

Tensors = Mapping[str, Tensor]
Settings = Mapping[str, Any] | None

# The branches of each kind of model, and the streams that each reads.
_BRANCHES: dict[str, dict[str, tuple[str, ...]]] = {
    "early": {"both": STREAMS},
    "late": {name: (name,) for name in STREAMS},
    "audio": {"audio": ("audio",)},
    "video": {"video": ("video",)},
}
_NEVER = -30.0


class Branch(keras.Layer):
    """An encoder for each stream and one over them all, under a CTC head and a speller."""

    def __init__(
        self, widths: Mapping[str, int], size: int, encoder: Any, speller: Any, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.streams, self._widths = tuple(widths), tuple(widths.values())
        self.encoders = [StreamEncoder(**encoder, **part_of(self, name)) for name in widths]
        self.shared = StreamEncoder(**encoder, **part_of(self, "shared"))
        self.ctc = layers.CTCHead(size, **part_of(self, "ctc"))
        self.speller = layers.Speller(size, **speller, **part_of(self, "speller"))

    def build(self, input_shape: Any) -> None:
        for encoder, width in zip(self.encoders, self._widths, strict=True):
            encoder.build((None, None, width))
        self.shared.build((None, None, len(self.encoders) * self.shared.width))
        self.ctc.build((None, None, self.shared.width))
        self.speller.build((None, None, self.shared.width))

    def call(self, streams: Sequence[Tensor], lengths: Tensor, training: bool = False) -> Tensor:
        """The encoder's output, with a last channel that is 1 where it had anything to read."""
        pairs = zip(self.encoders, streams, strict=True)
        apart = [encoder(x, lengths, training=training)[0] for encoder, x in pairs]
        x, _ = self.shared(ops.concatenate(apart, axis=-1), lengths, training=training)
        present = ops.max(ops.stack([stream[..., -1:] for stream in streams]), axis=0)
        return ops.concatenate([x, present], axis=-1)


@serializable
class AudioVisual(SpeechModel):
    """Listens and reads lips. It takes ticks (`kasr.media.ticks`) where others take samples.

    Petridis et al. 2018, "Audio-Visual Speech Recognition with a Hybrid CTC/Attention
    Architecture". With no options it is a full-size early fusion.

    Args:
        tokenizer: What the model writes.
        fusion: "early" joins the streams halfway up the encoder. "late" is an "audio" and a
            "video" model side by side, whose log-probabilities are weighted in the search.
        lips, encoder, speller, spec_augment: Options of `LipFrontEnd`, `StreamEncoder`, `Speller`
            and `SpecAugment`. Each stream passes through two `StreamEncoder`s.
        ears: See `TickFrontEnd`.
        ctc_weight: The CTC loss's share of the training loss; the speller's has the rest.
        label_smoothing: See `attention_loss`.
        audio_weight: In late fusion, the sound's share of the score.
        adaptation: How far that share moves to the stream whose CTC head is surer of an utterance.
            At 0 it is fixed, as in the paper. A missing stream always gets none.

    Example:
        >>> model = AudioVisual(tokenizer, "late", encoder={"type": "conformer", "depth": 3})
        >>> model.compile(optimizer="adam")
        >>> model.fit(model.dataset("videos.jsonl", augment=True), epochs=20)
    """

    family = "audio_visual"
    loss_parts = ("ctc_loss", "attention_loss")
    sample_rate = TICK_RATE

    def __init__(
        self,
        tokenizer: Tokenizer,
        fusion: Literal["early", "late", "audio", "video"] = "early",
        lips: Settings = None,
        ears: int | None = None,
        encoder: Settings = None,
        speller: Settings = None,
        spec_augment: Settings = None,
        ctc_weight: float = 0.2,
        label_smoothing: float = 0.05,
        audio_weight: float = 0.85,
        adaptation: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if fusion not in _BRANCHES:
            raise ValueError(f"The kinds of fusion are {', '.join(_BRANCHES)}, not {fusion!r}.")
        if not 0 < audio_weight < 1:
            raise ValueError(f"audio_weight must lie between 0 and 1, not at {audio_weight}.")
        encoder, speller = dict(encoder or {}), {"width": 320, **(speller or {})}
        architecture = {
            "fusion": fusion,
            "lips": lips,
            "ears": ears,
            "encoder": encoder,
            "speller": speller,
            "spec_augment": spec_augment,
            "audio_weight": audio_weight,
            "adaptation": adaptation,
        }
        super().__init__(tokenizer, architecture, **kwargs)
        self.ctc_weight, self.label_smoothing = ctc_weight, label_smoothing
        self._audio_weight, self._adaptation = audio_weight, adaptation
        plan = _BRANCHES[fusion]
        self.frontend = TickFrontEnd(
            sum(plan.values(), ()), lips, ears, **part_of(self, "frontend")
        )
        self.spec_augment = layers.SpecAugment(
            **spec_augment or {}, **part_of(self, "spec_augment")
        )
        self.branches = []
        for name, streams in plan.items():
            widths = {stream: self.frontend.widths[stream] for stream in streams}
            own = part_of(self, name)
            self.branches.append(Branch(widths, tokenizer.size, encoder, speller, **own))
        self.build(None)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.frontend.build((None, None, *self.sample_shape))
            for branch in self.branches:
                branch.build(None)

    @property
    def sample_shape(self) -> tuple[int]:
        return (self.frontend.layout.width,)

    @property
    def encoder(self) -> StreamEncoder:
        return self.branches[0].shared

    def settings(self) -> dict[str, Any]:
        names = "ctc_weight", "label_smoothing"
        return super().settings() | {name: getattr(self, name) for name in names}

    def pretrained_layers(self) -> list[keras.Layer]:
        return [
            self.frontend,
            *(e for each in self.branches for e in (*each.encoders, each.shared)),
        ]

    def vocabulary_layers(self) -> list[keras.Layer]:
        ends = ((b.ctc.logits, b.speller.embedding, b.speller.logits) for b in self.branches)
        return [layer for own in ends for layer in own]

    def call(self, inputs: Tensors, training: bool = False) -> dict[str, Tensor]:
        """CTC log-probabilities and their lengths. With tokens, also each branch's own outputs."""
        lengths = inputs["sample_lengths"]
        streams = self.frontend(inputs["samples"], lengths, training=training)
        encoded = self.fuse(streams, lengths, training)
        outputs = {"log_probs": self._hearing(encoded)[0], "lengths": lengths}
        return outputs | self.teach(encoded, inputs, training) if "tokens" in inputs else outputs

    def fuse(self, streams: Tensors, lengths: Tensor, training: bool = False) -> Tensor:
        """The branches' encodings side by side, from the front end's features."""
        masked = {
            name: ops.concatenate(
                [self.spec_augment(x[..., :-1], training=training), x[..., -1:]], -1
            )
            for name, x in streams.items()
        }
        encodings = [
            branch([masked[name] for name in branch.streams], lengths, training=training)
            for branch in self.branches
        ]
        return ops.concatenate(encodings, axis=-1)

    def teach(self, encoded: Tensor, inputs: Tensors, training: bool) -> dict[str, Tensor]:
        """Each branch's outputs for the true tokens, `(batch, branches, ...)`."""
        tokens, lengths, outputs = inputs["tokens"][:, None], inputs["sample_lengths"], []
        for branch, x, present in self._parts(encoded):
            spelled = branch.speller(tokens, x, lengths, training=training)
            outputs.append((branch.ctc(x)[:, None], *spelled, ops.max(present, axis=1)[:, None]))
        names = "ctc_log_probs", "decoder_log_probs", "alignments", "present"
        columns = zip(names, zip(*outputs, strict=True), strict=True)
        return {name: ops.concatenate(parts, axis=1) for name, parts in columns}

    def row_losses(self, inputs: Tensors, outputs: Tensors) -> tuple[dict[str, Tensor], Tensor]:
        text, lengths = (inputs["tokens"], inputs["token_lengths"]), outputs["lengths"]
        ctc, attention = 0.0, 0.0
        for i in range(len(self.branches)):  # Late fusion's branches learn apart.
            present, spelled = outputs["present"][:, i], outputs["decoder_log_probs"][:, i]
            ctc += present * losses.ctc_loss(outputs["ctc_log_probs"][:, i], lengths, *text)
            attention += present * losses.attention_loss(spelled, *text, self.label_smoothing)
        total = self.ctc_weight * ctc + (1 - self.ctc_weight) * attention
        usable = losses.ctc_feasible(lengths, *text) & (ops.max(outputs["present"], axis=1) > 0)
        return {"loss": total, "ctc_loss": ctc, "attention_loss": attention}, usable

    def _parts(self, encoded: Tensor) -> list[tuple[Branch, Tensor, Tensor]]:
        """Each branch, its frames, and whether it had anything to read at each."""
        parts = zip(self.branches, ops.split(encoded, len(self.branches), axis=-1), strict=True)
        return [(branch, x[..., :-1], ops.cast(x[..., -1], "float32")) for branch, x in parts]

    def _hearing(self, encoded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weightier branch's CTC log-probabilities, each branch's, and each one's weight.

        Where a branch has nothing to read the other speaks for it; where neither has, all is blank.
        """
        parts = self._parts(encoded)
        opinions = ops.stack([branch.ctc(x) for branch, x, _ in parts], axis=1)
        present = ops.stack([present for _, _, present in parts], axis=1)
        weights = self._weights(opinions, present)
        chosen = np.where(np.arange(self.tokenizer.size), _NEVER, 0).astype(np.float32)
        say = 0.0
        for i in range(len(parts)):
            own = (weights[:, i, None] * present[:, i])[..., None]
            chosen, say = ops.where(own > say, opinions[:, i], chosen), ops.maximum(own, say)
        return chosen, ops.where(present[..., None] > 0, opinions, chosen[:, None]), weights

    def _weights(self, opinions: Tensor, present: Tensor) -> Tensor:
        frames = ops.sum(present, axis=-1)
        if len(self.branches) == 1:
            return ops.ones_like(frames)
        # Doubt is entropy for each frame that is not blank, so that silence cannot dilute it.
        probs = ops.exp(opinions)
        entropy = -ops.sum(ops.sum(probs * opinions, axis=-1) * present, axis=-1)
        doubt = (entropy + 1) / (ops.sum((1 - probs[..., 0]) * present, axis=-1) + 1)
        prior = np.array([self._audio_weight, 1 - self._audio_weight], np.float32)
        weights = ops.multiply(frames + 1e-9, prior) * ops.exp(-self._adaptation * ops.log(doubt))
        return weights / ops.sum(weights, axis=-1, keepdims=True)

    # The rest is `kasr.recognition.network.Network`: what searches and exports call.

    @property
    def geometry(self) -> Geometry:
        speller, count = self.branches[0].speller, len(self.branches)
        return Geometry(
            sample_rate=self.sample_rate,
            hop=1,
            window=1,
            frame_width=count * (self.encoder.width + 1),
            vocabulary_size=self.tokenizer.size,
            decoder="speller",
            decoder_cache=count * speller.cache_shapes(),
            decoder_memory=count * speller.memory_shapes() + [(count,)] * (count > 1),
            ctc_heads=count,
            streams=False,
            sample_shape=self.sample_shape,
        )

    def encode(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self.fuse(self.frontend(samples, lengths), lengths)
        return encoded, self._hearing(encoded)[0], lengths

    def ctc_opinions(self, encoded: Tensor) -> Sequence[Tensor]:
        return self._hearing(encoded)[1:]

    def score(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, tokens: Tensor, counts: Tensor
    ) -> Sequence[Tensor]:
        scores = [
            -losses.attention_loss(branch.speller(tokens, x, lengths)[0], tokens, counts)
            for branch, x, _ in self._parts(encoded)
        ]
        return (ops.sum(ops.stack(scores, -1) * self._hearing(encoded)[2][:, None], axis=-1),)

    def decoder_start(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor
    ) -> Sequence[Tensor]:
        memory = [part for b, x, _ in self._parts(encoded) for part in b.speller.project(x)]
        weights = [self._hearing(encoded)[2]] if len(self.branches) > 1 else []
        return lengths, *memory, *weights

    def decoder_step(
        self, tokens: Tensor, index: Tensor, lengths: Tensor, *memory_and_cache: Tensor
    ) -> Sequence[Tensor]:
        split = len(self.geometry.decoder_memory)
        memory, cache = memory_and_cache[:split], memory_and_cache[split:]
        size, total, next_cache = len(cache) // len(self.branches), 0.0, []
        for i, branch in enumerate(self.branches):
            own = memory[2 * i : 2 * i + 2], lengths, cache[i * size : (i + 1) * size]
            log_probs, own_cache = branch.speller.step(tokens, index, *own)
            total += log_probs * (memory[-1][:, i, None, None] if len(self.branches) > 1 else 1.0)
            next_cache += own_cache
        return total, *next_cache
