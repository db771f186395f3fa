"""What recognition needs of a model, whether it is a Keras model or an exported one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kasr.backend import Spec, Tensor
from kasr.search.scorers import SLOTS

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
    chunk_lookahead: int = 0
    fixed_lookahead: int = 0
    frontend_state: Shapes = ()
    encoder_cache: Shapes = ()
    cache_grows: bool = False
    """Whether the `(heads, frames, width)` parts of that cache may have fewer frames."""
    decoder_cache: Shapes = ()
    decoder: str | None = "transformer"
    """What writes the text besides CTC: also "speller", "monotonic", "transducer" or "hmm"."""
    decoder_memory: Shapes = ()
    """What a speller or a transducer reads at each of its steps."""
    stride: int = 1
    """Frames in one slot of that memory."""
    tokens_a_step: int | None = None
    """The most that a transducer writes before a blank; `None` if a token ends its step."""
    ctc_heads: int = 1
    streams: bool = True
    sample_shape: Sequence[int] = ()
    """That of one sample, where it holds more than sound."""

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

    def cache_of(self, frames: int | None) -> Shapes:
        """`encoder_cache`, as small as holds that many frames. `None` leaves the number open."""

        def shortened(heads: int, most: int, width: int) -> tuple[int | None, ...]:
            return heads, None if frames is None else min(frames, most), width

        shapes: Any = self.encoder_cache
        return [shortened(*own) if self.cache_grows and len(own) == 3 else own for own in shapes]

    def signatures(self) -> dict[str, list[Spec]]:
        """The arguments of each method of `Network` that this one has."""

        def batched(shapes: Shapes) -> list[Spec]:
            return [Spec((None, *(None if n == SLOTS else n for n in shape))) for shape in shapes]

        lengths, scalar, table = (
            Spec((None,), "int32"),
            Spec((), "int32"),
            Spec((None, None), "int32"),
        )
        samples, frames = batched([(None, *self.sample_shape), (None, self.frame_width)])
        width = self.vocabulary_size if self.ctc_heads else 0
        encoding = [frames, Spec((None, None, width)), lengths]
        memory, cache = batched(self.decoder_memory), batched(self.decoder_cache)
        if self.decoder == "transformer":
            memory = cache = batched([(heads, None, size) for heads, _, size in self.decoder_cache])

        methods = {"encode": [samples, lengths]}
        if self.streams:
            methods["frontend_step"] = [samples, lengths, *batched(self.frontend_state)]
            state = batched(self.cache_of(None))
            methods["encoder_step"] = [frames, lengths, scalar, scalar, *state]
        if self.ctc_heads > 1:
            methods["ctc_opinions"] = [frames]
        if self.decoder == "transducer":
            methods |= {"decoder_start": encoding, "transducer_step": [table, *memory, *cache]}
        elif self.decoder in ("transformer", "speller", "monotonic"):
            if self.ctc_heads:
                methods["score"] = [*encoding, Spec((None, None, None), "int32"), table]
            else:
                methods["attend"] = [*encoding, table]
            methods["decoder_start"] = encoding
            methods["decoder_step"] = [table, scalar, lengths, *memory, *cache]
        return methods

    @property
    def modes(self) -> tuple[str, ...]:
        """Those of `kasr.Options.mode` that this network has. The first is its default."""
        if self.decoder == "transformer":
            return "rescore", "beam", "greedy", "attention", "joint"
        if self.decoder in ("speller", "monotonic"):
            return "beam", "greedy", "attention", *(("rescore", "joint") if self.ctc_heads else ())
        return "beam", "greedy"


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

    def transducer_step(
        self, tokens: Tensor, memory: Tensor, /, *cache: Tensor
    ) -> Sequence[Tensor]:
        """The same at one slot of the memory, after reading those of `tokens` that are not 0."""

    def ctc_opinions(self, encoded: Tensor, /) -> Sequence[Tensor]:
        """Each CTC head's `(batch, heads, time, vocabulary)`, and its weight, `(batch, heads)`."""

    def attend(
        self, encoded: Tensor, log_probs: Tensor, lengths: Tensor, tokens: Tensor, /
    ) -> Sequence[Tensor]:
        """For `(batch, length)` tokens and the end: each one's log-probability and attention."""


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
