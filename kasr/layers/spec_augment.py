"""Masking of frames and channels during training."""

from typing import Any

import keras
from keras import ops

from kasr.backend import Tensor
from kasr.layers.basic import serializable


@serializable
class SpecAugment(keras.Layer):
    """Clears random spans of time and of channels in `(batch, time, width)`, in training only.

    Park et al. 2019, "SpecAugment". As in wav2vec 2.0, spans have a fixed size and their number
    grows with the input, so padding changes nothing and it suits learned features too.

    Args:
        time_share, channel_share: About how much of each axis is cleared.
        time_span, channel_span: The size of one span.
    """

    def __init__(
        self,
        time_share: float = 0.05,
        time_span: int = 5,
        channel_share: float = 0.05,
        channel_span: int = 16,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.time_share, self.time_span = time_share, time_span
        self.channel_share, self.channel_span = channel_share, channel_span
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not training:
            return x
        batch, time, width = ops.shape(x)
        times = self._spans(batch, time, self.time_share, self.time_span)
        channels = self._spans(batch, width, self.channel_share, self.channel_span)
        return ops.where(times[:, :, None] | channels[:, None, :], ops.zeros((), x.dtype), x)

    def _spans(self, batch: Tensor, size: Tensor, share: float, span: int) -> Tensor:
        starts = keras.random.uniform((batch, size + span), seed=self.seed_generator) < share / span
        begun = ops.cumsum(ops.cast(starts, "int32"), axis=1)
        return begun[:, span:] > begun[:, :-span]
