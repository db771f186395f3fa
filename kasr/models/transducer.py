"""The three transducers. They differ in what a step is, and in how many tokens it may write."""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import part_of, serializable
from kasr.models.encoding import EncoderModel, Settings, Tensors
from kasr.text import Tokenizer


class Transducer(EncoderModel):
    """Goes through the audio a step at a time, and writes in the light of what it has written.

    Args:
        adapter, transducer: Options of `Adapter` and of the family's `TransducerDecoder`. The other
            arguments are `EncoderModel`'s.
    """

    loss_parts = ("ctc_loss", "transducer_loss")
    decoder_layer: ClassVar[type[layers.TransducerDecoder]] = layers.TransducerDecoder
    tokens_a_step: int | None
    """The most that a search writes before a step's blank. `None` if a token ends its step."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        adapter: Settings = None,
        transducer: Settings = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(tokenizer, {"adapter": adapter, "transducer": transducer}, **kwargs)
        self.adapter = layers.Adapter(**adapter or {}, **part_of(self, "adapter"))
        self.transducer = self.decoder_layer(
            tokenizer.size, **transducer or {}, **part_of(self, "transducer")
        )
        self.build(None)

    def build_head(self, frames_shape: Any) -> None:
        self.adapter.build(frames_shape)
        self.transducer.build((None, None, self.adapter.width))

    def teach(
        self, encoding: Sequence[Tensor], inputs: Tensors, training: bool
    ) -> dict[str, Tensor]:
        frames = self.adapter(encoding[0], training=training)
        memory, steps = self.transducer.project(frames, *encoding[1:])
        blank, token = self.transducer(inputs["tokens"], memory, training=training)
        return {"blank": blank, "token": token, "steps": steps}

    def head_loss(self, inputs: Tensors, outputs: Tensors) -> Tensor:
        lattice = outputs["blank"], outputs["token"], outputs["steps"], inputs["token_lengths"]
        return self.lattice_loss(*lattice)

    def lattice_loss(self, *lattice: Tensor) -> Tensor:
        raise NotImplementedError

    def head_geometry(self) -> dict[str, Any]:
        return {
            "decoder": "transducer",
            "decoder_cache": self.transducer.cache_shapes(),
            "decoder_memory": [(self.transducer.memory_width,)],
            "stride": self.transducer.stride,
            "tokens_a_step": self.tokens_a_step,
        }

    def vocabulary_layers(self) -> list[keras.Layer]:
        return [*super().vocabulary_layers(), self.transducer.embedding, self.transducer.logits]

    def decoder_start(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor
    ) -> Sequence[Tensor]:
        return self.transducer.project(self.adapter(encoded), log_probs, lengths)[::-1]

    def transducer_step(self, tokens: Tensor, memory: Tensor, *cache: Tensor) -> Sequence[Tensor]:
        log_probs, next_cache = self.transducer.step(tokens, memory, cache)
        return log_probs, *next_cache


@serializable
class RNNT(Transducer):
    """Each frame writes any number of tokens, and then a blank.

    Graves 2012, "Sequence Transduction with Recurrent Neural Networks".

    Example:
        >>> kasr.from_preset("rnnt_conformer").stream(chunk_ms=640).feed(samples).text
    """

    family = "rnnt"
    tokens_a_step = 8

    def lattice_loss(self, *lattice: Tensor) -> Tensor:
        return losses.transducer_loss(*lattice)


@serializable
class RNA(Transducer):
    """Each frame writes exactly one token or one blank.

    Sak et al. 2017, "Recurrent Neural Aligner". Their LSTM reads the blanks too, so that their loss
    has to approximate. This one reads only tokens (Tripathi et al. 2019), and its loss is exact.
    """

    family = "rna"
    tokens_a_step = None

    def lattice_loss(self, *lattice: Tensor) -> Tensor:
        return losses.aligner_loss(*lattice)


@serializable
class NeuralTransducer(Transducer):
    """Attends inside a window of frames, writes its tokens, and moves to the next with a blank.

    Jaitly et al. 2016, "An Online Sequence-to-Sequence Model Using Partial Conditioning". Each
    training step searches for the best share-out of the tokens over the windows, and learns that.
    The LSTM reads only tokens, which makes the search exact where the paper's is greedy.

    Args:
        best_alignment: `False` learns from all share-outs at once. That is the better start for
            an untrained model, whose best alignment is an accident that it would then learn.
    """

    family = "neural_transducer"
    adjustable = (*Transducer.adjustable, "best_alignment")
    decoder_layer = layers.WindowedTransducerDecoder

    def __init__(self, tokenizer: Tokenizer, best_alignment: bool = True, **kwargs: Any) -> None:
        super().__init__(tokenizer, **kwargs)
        self.best_alignment, self.tokens_a_step = best_alignment, self.transducer.stride + 8

    def lattice_loss(self, *lattice: Tensor) -> Tensor:
        blank, token, steps, counts = lattice
        return losses.transducer_loss(blank, token, steps, counts, self.best_alignment)
