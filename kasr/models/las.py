"""Listen, Attend and Spell."""

from collections.abc import Sequence
from typing import Any

import keras

from kasr import layers
from kasr.backend import Tensor
from kasr.layers.basic import part_of, serializable
from kasr.models.encoding import Settings
from kasr.models.spelling import SpellingModel
from kasr.text import Tokenizer


@serializable
class LAS(SpellingModel):
    """A listener shortens the recording, and a speller attends to it for each token.

    Chan et al. 2016, "Listen, Attend and Spell". With no options it is the paper's model, on
    filterbanks and with no CTC head, but with location-aware attention.

    Args:
        encoder: Options of a `ConformerEncoder` for the listener to hear through, or `None`.
        adapter: Options of an `Adapter` before the listener, or `None`.
        listener, speller: Options of `Listener` and `Speller`.
        label_smoothing: See `attention_loss`. The other arguments are `EncoderModel`'s.

    Example:
        >>> LAS(tokenizer, listener={"downsampling": "pooling"}, speller={"attention": "dot"})
    """

    family = "las"

    def __init__(
        self,
        tokenizer: Tokenizer,
        encoder: Settings = None,
        adapter: Settings = None,
        listener: Settings = None,
        speller: Settings = None,
        **kwargs: Any,
    ) -> None:
        head = {"adapter": adapter, "listener": listener, "speller": dict(speller or {})}
        if encoder is None:
            head["encoder"] = None
            kwargs.setdefault("frontend", {"type": "features"})
        super().__init__(tokenizer, head, encoder=encoder, **kwargs)
        self.adapter = (
            None if adapter is None else layers.Adapter(**adapter, **part_of(self, "adapter"))
        )
        self.listener = layers.Listener(**listener or {}, **part_of(self, "listener"))
        self.build(None)

    def build_head(self, frames_shape: Any) -> None:
        for layer in filter(None, [self.adapter, self.listener]):
            layer.build(frames_shape)
            frames_shape = (None, None, layer.width)
        self.speller.build(frames_shape)

    def memory(self, encoded: Tensor, lengths: Tensor, training: bool = False) -> Sequence[Tensor]:
        frames = self.adapter(encoded, training=training) if self.adapter else encoded
        return self.listener(frames, lengths, training=training)

    def pretrained_layers(self) -> list[keras.Layer]:
        return [self.frontend, self.encoder if self.has_encoder else self.listener]

    def head_geometry(self) -> dict[str, Any]:
        return super().head_geometry() | {"stride": self.listener.stride}
