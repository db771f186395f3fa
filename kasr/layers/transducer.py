"""The prediction and joint networks of the transducers."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kasr import backend
from kasr.backend import Tensor
from kasr.layers.basic import Linear, Shape, indices, part_of, serializable, zero_padding
from kasr.layers.recurrent import LSTM

_BLOCK = 16
_LEAST_PRIOR = 1e-4  # So that the joint network can overrule it.


@serializable
class TransducerDecoder(keras.Layer):
    """Predicts a token or the blank from one step of the audio and the tokens so far.

    Graves 2012, "Sequence Transduction with Recurrent Neural Networks". An LSTM reads the tokens,
    and a joint network adds its output to a frame. Token 0 is the blank.

    Args:
        width, joint_width: Of the LSTM, and of the joint network's hidden layer.
        token_dropout: The share of earlier tokens that training hides from the LSTM.
        prior: Add the CTC log-probabilities that `project` is given to the joint network's output,
            as Graves adds his transcription network's. A head with little data of its own then only
            has to learn where the CTC head is wrong.

    Call arguments:
        tokens: `(batch, length)`.
        memory: `(batch, steps, memory_width)`, from `project`.

    Returns:
        At each step and after each number of tokens, `(batch, steps, length + 1)`: the
        log-probability of the blank, and that of the text's next token. The joint network runs 16
        steps at a time, and again for their gradient, so its memory does not grow with the audio.
    """

    stride = 1
    """Frames in a step."""

    def __init__(
        self,
        vocabulary_size: int,
        width: int = 256,
        embedding_width: int = 64,
        joint_width: int = 128,
        token_dropout: float = 0.0,
        prior: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.joint_width, self.prior = joint_width, prior
        self.memory_width = joint_width + prior * vocabulary_size
        self.embedding = keras.layers.Embedding(
            vocabulary_size, embedding_width, "glorot_normal", **part_of(self, "embedding")
        )
        self.dropout = keras.layers.Dropout(token_dropout, (None, None, 1), dtype=self.dtype_policy)
        self.lstm = LSTM(width, **part_of(self, "lstm"))
        self.from_tokens = Linear(joint_width, **part_of(self, "from_tokens"))
        self.from_frames = Linear(joint_width, use_bias=False, **part_of(self, "from_frames"))
        start = "zeros" if prior else "glorot_uniform"
        self.logits = Linear(vocabulary_size, kernel_initializer=start, **part_of(self, "logits"))

    def build(self, frames_shape: Shape) -> None:
        self.embedding.build()
        self.lstm.build((None, self.embedding.output_dim))
        self.from_tokens.build((None, self.lstm.units))
        self.from_frames.build(frames_shape)
        self.logits.build((None, self.joint_width))

    def project(self, frames: Tensor, log_probs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The memory of `(batch, time, width)` frames, with a row a step, and its lengths."""
        memory = self.from_frames(frames)
        if self.prior:
            prior = ops.cast(_onsets(ops.stop_gradient(log_probs)), memory.dtype)
            memory = ops.concatenate([memory, prior], axis=-1)
        return memory, lengths

    def call(self, tokens: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        # Before the first token the LSTM's output is zero. The last column is never read.
        tokens = ops.pad(tokens, [[0, 0], [0, 1]])
        read = self.lstm(self.dropout(self.embedding(tokens)))
        predicted = self.from_tokens(ops.pad(read, [[0, 0], [1, 0], [0, 0]])[:, :-1])
        is_next = ops.cast(tokens[..., None] == indices(self.logits.units), "float32")

        def two_of_each(block: Tensor, predicted: Tensor) -> Tensor:
            log_probs = self.joint(block, predicted)
            return ops.stack([log_probs[..., 0], ops.sum(log_probs * is_next[:, None], -1)], -1)

        lattice = backend.in_blocks(two_of_each, memory, predicted, _BLOCK)
        return lattice[..., 0], lattice[..., 1]

    def joint(self, memory: Tensor, predicted: Tensor) -> Tensor:
        """Log-probabilities of each step beside each text: `(batch, steps, texts, vocabulary)`."""
        logits = self.logits(ops.tanh(self.heard(memory, predicted) + predicted[:, None]))
        if self.prior:
            logits = logits + memory[:, :, None, self.joint_width :]
        return ops.log_softmax(ops.cast(logits, "float32"))

    def heard(self, memory: Tensor, predicted: Tensor) -> Tensor:
        return memory[:, :, None, : self.joint_width]

    def cache_shapes(self) -> list[tuple[int, ...]]:
        """The state of one hypothesis. It starts as zeros."""
        return [(self.lstm.units,)] * 2

    def step(
        self, tokens: Tensor, memory: Tensor, cache: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Read `(batch, hypotheses)` tokens, 0 for none, and predict at one row of the memory.

        `cache` has a row for each of `batch * hypotheses`.
        """
        memory, *cache = (ops.cast(part, self.compute_dtype) for part in (memory, *cache))
        flat = ops.reshape(tokens, (-1,))
        advanced = self.lstm.step(self.lstm.gates(self.embedding(flat)), *cache)
        cache = [ops.where(flat[:, None] > 0, *pair) for pair in zip(advanced, cache, strict=True)]
        predicted = ops.reshape(self.from_tokens(cache[0]), (*ops.shape(tokens), self.joint_width))
        return self.joint(memory[:, None], predicted)[:, 0], cache


def _onsets(log_probs: Tensor) -> Tensor:
    """CTC's log-probabilities, with a token that only goes on from the frame before as a blank."""
    is_best = ops.cast(log_probs >= ops.max(log_probs, axis=-1, keepdims=True), "float32")
    goes_on = ops.pad(is_best, [[0, 0], [1, 0], [0, 0]])[:, :-1, 1:]
    tokens = ops.exp(log_probs[..., 1:]) * (1 - goes_on)
    probs = ops.concatenate([1 - ops.sum(tokens, axis=-1, keepdims=True), tokens], axis=-1)
    return ops.log(ops.maximum(probs, _LEAST_PRIOR))


@serializable
class WindowedTransducerDecoder(TransducerDecoder):
    """A step is a `window` of frames, which the joint network reads through attention.

    Jaitly et al. 2016, "An Online Sequence-to-Sequence Model Using Partial Conditioning". The
    blank ends a window.
    """

    def __init__(
        self, vocabulary_size: int, window: int = 8, heads: int = 4, **kwargs: Any
    ) -> None:
        super().__init__(vocabulary_size, prior=False, **kwargs)
        if self.joint_width % heads:
            raise ValueError(f"A width of {self.joint_width} cannot be split into {heads} heads.")
        self.stride, self.heads, self.memory_width = window, heads, 2 * window * self.joint_width
        self.keys = Linear(self.joint_width, use_bias=False, **part_of(self, "keys"))
        self.query = Linear(self.joint_width, **part_of(self, "query"))
        self.merge = Linear(self.joint_width, use_bias=False, **part_of(self, "merge"))

    def build(self, frames_shape: Shape) -> None:
        super().build(frames_shape)
        self.keys.build(frames_shape)
        self.query.build((None, self.joint_width))
        self.merge.build((None, self.joint_width))
        shape = (self.stride, 2 * self.joint_width)
        self.positions = self.add_weight(shape, "random_normal", name="positions")

    def project(self, frames: Tensor, log_probs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        (batch, time, _), size = ops.shape(frames), self.stride
        pairs = ops.concatenate([self.keys(frames), self.from_frames(frames)], axis=-1)
        pairs = ops.pad(zero_padding(pairs, lengths), [[0, 0], [0, size], [0, 0]])
        pairs = ops.reshape(
            pairs[:, : (time + size - 1) // size * size], (batch, -1, self.memory_width)
        )
        positions = ops.cast(ops.reshape(self.positions, (-1,)), pairs.dtype)
        return pairs + positions, (lengths + size - 1) // size

    def heard(self, memory: Tensor, predicted: Tensor) -> Tensor:
        (batch, steps, _), texts = ops.shape(memory), ops.shape(predicted)[1]
        size = self.joint_width // self.heads
        pairs = ops.reshape(memory, (batch, steps, self.stride, 2, self.heads, size))
        keys, values = ops.unstack(ops.transpose(pairs, (3, 0, 4, 1, 2, 5)), 2)
        queries = ops.reshape(self.query(predicted) * size**-0.5, (batch, texts, self.heads, size))
        # One product for the windows of all steps.
        keys = ops.reshape(keys, (batch, self.heads, -1, size))
        scores = ops.matmul(keys, ops.transpose(queries, (0, 2, 3, 1)))
        scores = ops.reshape(scores, (batch, self.heads, steps, self.stride, texts))
        read = ops.matmul(ops.softmax(ops.swapaxes(scores, 3, 4)), values)
        read = ops.transpose(read, (0, 2, 3, 1, 4))
        return self.merge(ops.reshape(read, (batch, steps, texts, self.joint_width)))
