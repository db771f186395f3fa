"""Monotonic chunkwise attention."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from kasr import layers
from kasr.backend import Tensor
from kasr.layers.basic import length_mask, part_of, serializable
from kasr.models.encoding import Settings, Tensors
from kasr.models.spelling import SpellingModel
from kasr.text import Tokenizer


@serializable
class MoChA(SpellingModel):
    """A speller whose attention only moves forward, so that it can write while it listens.

    Chiu and Raffel 2018, "Monotonic Chunkwise Attention". It trains on expected alignments, and
    decodes by hard decisions.

    Args:
        adapter, speller: Options of `Adapter` and `Speller`.
        label_smoothing: See `attention_loss`. The other arguments are `EncoderModel`'s.

    Example:
        >>> kasr.from_preset("mocha").stream(chunk_ms=640).feed(samples).text
    """

    family = "mocha"

    def __init__(
        self,
        tokenizer: Tokenizer,
        adapter: Settings = None,
        speller: Settings = None,
        **kwargs: Any,
    ) -> None:
        speller = dict(speller or {}) | {"attention": "monotonic"}
        super().__init__(tokenizer, {"adapter": adapter, "speller": speller}, **kwargs)
        self.adapter = layers.Adapter(**adapter or {}, **part_of(self, "adapter"))
        self.build(None)

    def build_head(self, frames_shape: Any) -> None:
        self.adapter.build(frames_shape)
        self.speller.build((None, None, self.adapter.width))

    def memory(self, encoded: Tensor, lengths: Tensor, training: bool = False) -> Sequence[Tensor]:
        return self.adapter(encoded, training=training), lengths

    def head_loss(self, inputs: Tensors, outputs: Tensors) -> Tensor:
        """Every token should stop somewhere (Inaguma et al. 2020). Otherwise alignments fade as
        they go, and what is learned from them does not hold for hard decisions."""
        found = ops.sum(ops.cast(outputs["alignments"], "float32"), axis=-1)
        missed = ops.where(length_mask(inputs["token_lengths"], ops.shape(found)[1]), 1 - found, 0)
        return super().head_loss(inputs, outputs) + ops.sum(missed, axis=1)
