"""Takes the encoder from audiobooks to rooms, telephones, accents and noise.

Everyday speech is learned from its transcripts, since there the teacher is often wrong. Audiobooks
are heard degraded, and must still give what the teacher made of the clean sound. Noise alone must
give no text.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from kasr.hub import weights
from kasr.layers import Linear
from kasr.models import U2, variables
from kasr.training import Augmentation
from kasr.training.manifest import Utterance, read_manifest
from tools.u2_conformer.streaming import Lessons, Student

_NOISE_CLIPS, _LONGEST_CROPPED_FRAMES = 80, 270


class Classroom:
    """Makes lessons of clips. `books` and `everyday` are by the name of the teacher's file."""

    def __init__(
        self,
        model: U2,
        books: Mapping[Path, Utterance],
        everyday: Mapping[Path, Utterance],
        noise: Path,
    ) -> None:
        self.model, self.books, self.everyday = model, books, everyday
        self.noises = read_manifest(noise, need_text=False)
        # No change of speed, which would move the frames from under the teacher's.
        self.degrade = Augmentation(
            speed_probability=0,
            reverb_probability=0.25,
            noise=noise,
            snr_db=(8, 30),
            telephone_probability=0.25,
            gain_probability=0,
        )
        self.lightly = replace(
            self.degrade, reverb_probability=0.1, noise_probability=0.1, telephone_probability=0.15
        )

    def whole_clips(self) -> Lessons:
        untaught = [*self.everyday.values(), *self.noises[:: -(-len(self.noises) // _NOISE_CLIPS)]]
        rows = [*self.books.items(), *((None, row) for row in untaught)]
        return Lessons([self._lesson(row, path, 0, self._frames(row)) for path, row in rows])

    def cropped_clips(self) -> Lessons:
        """Short clips that begin and end with their speech.

        The corpora's all begin with a pause, and a model that knows no others drops the first word.
        """
        rng, lessons = np.random.default_rng(0), []
        for path, row in (self.books | self.everyday).items():
            path_tokens = np.load(path)["log_probs"].argmax(axis=-1) if path.exists() else []
            if len(letters := np.flatnonzero(np.greater(path_tokens, self._space))):
                first = max(letters[0] - rng.integers(0, 6), 0)
                end = min(letters[-1] + rng.integers(6, 20), len(path_tokens))
                if end - first <= _LONGEST_CROPPED_FRAMES:
                    lessons.append(
                        self._lesson(row, path if path in self.books else None, first, end)
                    )
        return Lessons(lessons + [self._lesson(row, None, 0, 200) for row in self.noises[1::20]])

    @property
    def _space(self) -> int:
        return self.model.tokenizer.tokens.index(" ")  # The letters come after it.

    def _frames(self, row: Utterance) -> int:
        return self.model.frame_count(len(row.read()))

    def _lesson(self, row: Utterance, taught: Path | None, first: int, end: int) -> tuple:
        model, geometry = self.model, self.model.geometry
        widths = {"encoded": geometry.frame_width, "log_probs": geometry.vocabulary_size}

        def lesson(rng: np.random.Generator) -> dict[str, np.ndarray]:
            samples = row.read()[first * geometry.hop :][: geometry.sample_count(end - first)]
            samples = (self.degrade if taught else self.lightly)(samples, model.sample_rate, rng)
            teacher = (
                np.load(taught) if taught else {k: np.zeros((0, n)) for k, n in widths.items()}
            )
            tokens = np.array(model.tokenizer.encode(row.text), np.int32)
            return {"samples": samples, "tokens": tokens} | {
                k: teacher[k][first:end] for k in widths
            }

        return end - first, lesson


def train(
    model: U2, start: weights.Weights, lessons: Lessons, epochs: int, rate: float, folder: Path
) -> None:
    student = Student(model)
    _carry_on_from(model, start)
    student.study(lessons, epochs, rate, folder)


def _carry_on_from(model: U2, tensors: weights.Weights) -> None:
    """The same LoRA factors train further, so the delta does not grow."""
    variables.assign(model, {name: tensors[name] for name in variables.named(model)}, "the start")
    for layer in variables.layers_of(model, Linear):
        if layer.lora_enabled:
            name = variables.name_of(layer._kernel)
            layer.lora_kernel_a.assign(tensors[name + weights.LORA_A])
            layer.lora_kernel_b.assign(tensors[name + weights.LORA_B])
