"""What recognition needs of a model, whether it is a Keras model or an exported one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kasr.backend import Spec, Tensor

Shapes = Sequence[Sequence[int | None]]


@dataclass(frozen=True)
class Geometry:
    """The sizes that code outside a network has to know. State shapes leave out the batch."""

    sample_rate: int
    hop: int
    """Samples from one frame to the next."""
    window: int
    """Samples that one frame covers."""
    frame_width: int
    vocabulary_size: int
    chunk_lookahead: int
    fixed_lookahead: int
    frontend_state: Shapes
    encoder_cache: Shapes
    decoder_cache: Shapes

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.sample_rate

    def frame_count(self, samples: int) -> int:
        return max(samples - self.window + self.hop, 0) // self.hop

    def sample_count(self, frames: int) -> int:
        return (frames - 1) * self.hop + self.window

    def lookahead(self, chunk_size: int) -> int:
        """Frames after a chunk's end that must arrive before it can be encoded."""
        return min(chunk_size, self.chunk_lookahead) + self.fixed_lookahead

    def signatures(self) -> dict[str, list[Spec]]:
        """The arguments of each method of `Network`."""
        lengths, scalar = Spec((None,), "int32"), Spec((), "int32")
        samples, frames = Spec((None, None)), Spec((None, None, self.frame_width))
        encoding = [frames, Spec((None, None, self.vocabulary_size)), lengths]
        table = Spec((None, None), "int32")

        def batched(shapes: Shapes) -> list[Spec]:
            return [Spec((None, *shape)) for shape in shapes]

        pairs = [Spec((None, heads, None, width)) for heads, _, width in self.decoder_cache]
        return {
            "encode": [samples, lengths],
            "frontend_step": [samples, lengths, *batched(self.frontend_state)],
            "encoder_step": [frames, lengths, scalar, scalar, *batched(self.encoder_cache)],
            "score": [*encoding, Spec((None, None, None), "int32"), table],
            "decoder_start": encoding,
            "decoder_step": [table, scalar, lengths, *pairs, *pairs],
        }


class Network(Protocol):
    """Pure functions of tensors. State goes in last and comes out last."""

    def encode(self, samples: Tensor, lengths: Tensor, /) -> Sequence[Tensor]:
        """In full context: the encoder's output, CTC log-probabilities, and their lengths."""

    def frontend_step(
        self, samples: Tensor, lengths: Tensor, /, *state: Tensor
    ) -> Sequence[Tensor]:
        """The frames of newly arrived samples."""

    def encoder_step(
        self, frames: Tensor, lengths: Tensor, offset: Tensor, chunk_size: Tensor, /, *cache: Tensor
    ) -> Sequence[Tensor]:
        """The encoder's output and CTC log-probabilities for the chunk that starts `frames`."""

    def score(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, tokens: Tensor, counts: Tensor, /
    ) -> Sequence[Tensor]:
        """The decoder's log-probability of each of `(batch, hypotheses, length)` texts."""

    def decoder_start(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, /
    ) -> Sequence[Tensor]:
        """The memory that `decoder_step` reads: its lengths, then its keys and values."""

    def decoder_step(
        self, tokens: Tensor, index: Tensor, lengths: Tensor, /, *memory_and_cache: Tensor
    ) -> Sequence[Tensor]:
        """Log-probabilities of the token after `tokens`, `(batch, hypotheses, vocabulary)`."""


class Runtime(Protocol):
    """Runs a network. NumPy arrays go in and come out."""

    @property
    def geometry(self) -> Geometry: ...

    @property
    def network(self) -> Network: ...

    @property
    def batch_size(self) -> int:
        """How many recordings are best encoded and searched together."""

    @property
    def workers(self) -> int:
        """How many batches are best run at once, on threads."""

    @property
    def static_shapes(self) -> bool:
        """Whether each new shape of the network's input costs a compilation."""

    @property
    def compiles_searches(self) -> bool:
        """Whether each new shape of a search's input does."""

    @property
    def preparing_seconds(self) -> float:
        """The time spent so far on loading and compiling."""

    def search(self, function: Callable[..., Any], settings: Any, *arrays: Tensor) -> Any:
        """Call `function(arrays_library, network, settings, *arrays)`, compiled if possible."""
