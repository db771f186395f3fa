"""How to decode."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from kasr.errors import InputError

MODES = ("greedy", "beam", "attention", "rescore", "joint")


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `transcribe` and `stream`. A preset brings its own defaults.

    Attributes:
        mode: "greedy" and "beam" are the family's own searches, which for U2 use the CTC head, and
            "attention" the decoder's. "rescore" has the decoder judge the hypotheses of a CTC beam.
            "joint" searches with both at once. By default "rescore" for U2, and otherwise "beam".
        beam_size: Hypotheses kept.
        ctc_weight: The CTC score's share in "rescore" and "joint"; the decoder's has the rest.
        length_bonus: Added for each token in the modes that use the decoder.
        hotwords: Words or phrases to favour.
        hotword_weight: The bonus for each of their tokens, in nats.
        lm: A language model in place of the preset's: an `NGramModel`, a `RecurrentLM`, a
            file, or a preset such as "rnn_lm_en".
        lm_weight: The weight of its log-probability in every mode but "greedy"; 0 leaves it out.
        lm_bonus: Added to that log-probability for each character, so that it does not favour
            short texts. About what a character costs on average is best.
        lm_word_penalty: Taken from an n-gram model's for each word, so that it splits fewer.
        language: For Whisper, a code such as "fr". By default it is detected.
        translate: Whether Whisper writes English, whatever is spoken.
        pause_ms: So long without speech ends a segment.
        calibration: The slope and offset that turn the log-odds of a word's CTC path into those of
            its being right.
        least_confidence: A segment in which no word reaches this is taken for noise.
        word_padding_ms: How much earlier a word starts than its first token, and how much later it
            ends than its last.
    """

    mode: str | None = None
    beam_size: int = 8
    ctc_weight: float = 0.7
    length_bonus: float = 0.0
    hotwords: tuple[str, ...] = ()
    hotword_weight: float = 0.75
    lm: Any = None
    lm_weight: float = 0.5
    lm_bonus: float = 0.9
    language: str | None = None
    translate: bool = False
    pause_ms: int = 800
    calibration: tuple[float, float] = (1.0, 0.0)
    least_confidence: float = 0.0
    word_padding_ms: tuple[float, float] = (0.0, 0.0)
    lm_word_penalty: float = 0.0

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        names = [field.name for field in fields(cls)]
        if unknown := sorted(given.keys() - names):
            raise InputError(f"There is no option {unknown[0]!r}. Choose from {', '.join(names)}.")
        given = dict(given)
        if isinstance(given.get("hotwords"), str):
            given["hotwords"] = [given["hotwords"]]
        for name in given.keys() & {"hotwords", "calibration", "word_padding_ms"}:
            given[name] = tuple(given[name])
        return cls(**given)

    @property
    def beams(self) -> int:
        return 1 if self.mode == "greedy" else self.beam_size

    def __post_init__(self) -> None:
        if self.mode not in (None, *MODES):
            raise InputError(f"There is no mode {self.mode!r}. Choose from {', '.join(MODES)}.")
        if not isinstance(self.beam_size, int):
            raise InputError(f"beam_size must be a whole number, not {self.beam_size!r}.")
        for name, least, most in (
            ("beam_size", 1, 256),
            ("ctc_weight", 0, 1),
            ("length_bonus", -100, 100),
            ("hotword_weight", 0, 100),
            ("lm_weight", 0, 100),
            ("lm_bonus", -100, 100),
            ("lm_word_penalty", -100, 100),
            ("least_confidence", 0, 1),
            ("pause_ms", 200, math.inf),
        ):
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(f"{name} must be from {least} to {most}, not {value}.")
        if self.mode == "greedy" and (self.hotwords or self.lm):
            what = "Hotwords need" if self.hotwords else "A language model needs"
            raise InputError(f"{what} a beam to choose from; use any mode but 'greedy'.")
