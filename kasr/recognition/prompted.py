"""What recognition needs of a network that has no CTC head, and is prompted as Whisper is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from kasr.backend import Spec, Tensor
from kasr.errors import InputError
from kasr.recognition.network import Shapes


@dataclass(frozen=True)
class PromptedGeometry:
    sample_rate: int
    hop: int
    frames: int
    """How many the encoder hears at once."""
    longest_text: int
    """In tokens, with the prompt."""
    multilingual: bool
    suppressed: Sequence[int]
    """Tokens that are never speech, such as brackets and notes."""
    decoder_cache: Shapes
    streams: ClassVar[bool] = False

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.sample_rate

    def frame_count(self, samples: int) -> int:
        return min(samples // self.hop, self.frames)

    def signatures(self) -> dict[str, list[Spec]]:
        """The arguments of each method of `PromptedNetwork`."""
        table = Spec((None, None), "int32")
        pairs = [Spec((None, heads, None, width)) for heads, _, width in self.decoder_cache]
        return {
            "encode": [Spec((None, None)), Spec((None,), "int32")],
            "decoder_step": [table, Spec((), "int32"), *pairs, *pairs],
            "attend": [table, *pairs],
        }


class PromptedNetwork(Protocol):
    def encode(self, samples: Tensor, lengths: Tensor, /) -> Sequence[Tensor]:
        """The memory: each decoder block's keys and values of the audio."""

    def decoder_step(
        self, tokens: Tensor, index: Tensor, /, *memory_and_cache: Tensor
    ) -> Sequence[Tensor]:
        """Log-probabilities of the token after `tokens`, `(batch, hypotheses, vocabulary)`."""

    def attend(self, tokens: Tensor, /, *memory: Tensor) -> Sequence[Tensor]:
        """For each of `(batch, length)` tokens: its log-probability, and where the heads that
        follow the speech look as it is written, `(batch, heads, length, frames)`."""


@dataclass(frozen=True)
class Prompts:
    """The tokens that tell the decoder what to do."""

    start: int
    languages: dict[str, int]
    """By code. A model for English alone has none."""
    translate: int
    transcribe: int
    no_speech: int
    no_timestamps: int

    @classmethod
    def of(cls, tokens: Sequence[str], multilingual: bool) -> "Prompts":
        names = ("startoftranscript", "translate", "transcribe", "notimestamps")
        start, translate, transcribe, no_timestamps = (tokens.index(f"<|{n}|>") for n in names)
        languages = {tokens[i][2:-2]: i for i in range(start + 1, translate) if multilingual}
        return cls(start, languages, translate, transcribe, no_timestamps - 1, no_timestamps)

    def check(self, language: str | None) -> None:
        if language not in (None, *(known := self.languages or ["en"])):
            raise InputError(
                f"This model has no language {language!r}. Choose from {', '.join(sorted(known))}."
            )

    def asking_for(self, language: str, translate: bool = False) -> list[int]:
        """What follows `start`."""
        if not self.languages:
            return [self.no_timestamps]
        task = self.translate if translate else self.transcribe
        return [self.languages[language], task, self.no_timestamps]
