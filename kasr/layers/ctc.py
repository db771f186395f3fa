"""The CTC head, and a shorter sequence made from what it hears."""

from typing import Any

import keras
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import (
    LayerNorm,
    Linear,
    Shape,
    indices,
    length_mask,
    part_of,
    serializable,
    windows,
    zero_padding,
)


@serializable
class CTCHead(keras.Layer):
    """Log-probabilities of each token at each frame, always in float32. Token 0 is the blank.

    Graves et al. 2006, "Connectionist Temporal Classification".
    `(batch, time, width)` to `(batch, time, vocabulary_size)`.
    """

    def __init__(self, vocabulary_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.logits = Linear(vocabulary_size, **part_of(self, "logits"))

    def build(self, input_shape: Shape) -> None:
        self.logits.build(input_shape)

    def call(self, x: Tensor) -> Tensor:
        return ops.log_softmax(ops.cast(self.logits(x), "float32"))


@serializable
class CTCCompressor(keras.Layer):
    """Pools an encoder's frames into one slot for each token on the best CTC path.

    Gaido et al. 2021, "CTC-based Compression for Direct Speech Translation". A decoder that attends
    to these slots finds token `i` near slot `i`, so it need not learn to align from nothing. A
    convolution tells each slot about its neighbours, and an empty slot marks the end.

    Call arguments:
        x: `(batch, time, encoder_width)`.
        log_probs: The CTC head's output for `x`. No gradient flows into it.
        lengths: `(batch,)`.

    Returns:
        `(batch, slots, width)` and its lengths.
    """

    def __init__(self, width: int, kernel_size: int = 5, **kwargs: Any) -> None:
        # Rounding the log-probabilities to half precision could change the best path.
        super().__init__(autocast=False, **kwargs)
        self.kernel_size = kernel_size
        self.projection = Linear(width, **part_of(self, "projection"))
        self.neighbours = Linear(width, **part_of(self, "neighbours"))
        self.norm = LayerNorm(**part_of(self, "norm"))

    def build(self, input_shape: Shape) -> None:
        width = self.projection.units
        self.projection.build(input_shape)
        self.neighbours.build((None, self.kernel_size * width))
        self.norm.build((None, None, width))

    def call(self, x: Tensor, log_probs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        time = ops.shape(x)[1]
        inside = length_mask(lengths, time)
        best = ops.top_k(log_probs, 1)[1][..., 0]  # Keras's argmax has no ONNX form.
        begins = inside & (best != 0) & (best != ops.pad(best, [[0, 0], [1, 0]])[:, :-1])
        begun = ops.cumsum(ops.cast(begins, "int32"), axis=1)
        counts = begun[:, -1] + 1
        # At least two, since Keras warns of a softmax over one.
        slots = indices(backend.size_or_bound(ops.maximum(ops.max(counts), 2), time + 1))

        # Frames count by how unlike a blank they are, so a doubtful token leaves a trace.
        weights = ops.stop_gradient(ops.where(inside, 1.0 - ops.exp(log_probs[..., 0]), 0.0))
        pooling = ops.cast(begun[:, None] == slots[:, None] + 1, "float32") * weights[:, None]
        pooling = pooling / ops.maximum(ops.sum(pooling, axis=-1, keepdims=True), 1e-3)
        memory = zero_padding(self.projection(ops.matmul(ops.cast(pooling, x.dtype), x)), counts)

        sides = [self.kernel_size // 2, (self.kernel_size - 1) // 2]
        around = windows(ops.pad(memory, [[0, 0], sides, [0, 0]]), self.kernel_size, 1)
        return self.norm(memory + self.neighbours(around)), counts
