"""Takes the encoder from audiobooks to rooms, telephones, accents and noise.

Everyday speech is learned from its transcripts, since there the teacher is often wrong. Audiobooks
are heard degraded, and must still give what the teacher made of the clean sound. Noise alone must
give no text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kasr.hub import weights
from kasr.layers import Linear
from kasr.models import U2, variables
from kasr.training import Augmentation
from kasr.training.manifest import Utterance, read_manifest
from tools.u2_conformer.streaming import Lessons, Student

_NOISE_CLIPS = 80


def train(
    model: U2,
    start: weights.Weights,
    books: Mapping[Path, Utterance],
    everyday: Sequence[Utterance],
    noise: Path,
    epochs: int,
    folder: Path,
) -> None:
    student = Student(model)
    _carry_on_from(model, start)
    # No change of speed, which would move the frames from under the teacher's.
    degrade = Augmentation(
        speed_probability=0,
        reverb_probability=0.25,
        noise=noise,
        snr_db=(8, 30),
        telephone_probability=0.25,
        gain_probability=0,
    )
    lightly = replace(
        degrade, reverb_probability=0.1, noise_probability=0.1, telephone_probability=0.15
    )
    widths = {"encoded": model.frontend.width, "log_probs": model.tokenizer.size}

    def lesson(row: Utterance, taught: Path | None, rng: np.random.Generator) -> dict:
        samples = (degrade if taught else lightly)(row.read(), model.sample_rate, rng)
        teacher = np.load(taught) if taught else {k: np.zeros((0, n)) for k, n in widths.items()}
        tokens = np.array(model.tokenizer.encode(row.text), np.int32)
        return {"samples": samples, "tokens": tokens} | {name: teacher[name] for name in widths}

    noises = read_manifest(noise, need_text=False)
    untaught = [*everyday, *noises[:: -(-len(noises) // _NOISE_CLIPS)]]
    rows = [(row, path) for path, row in books.items()] + [(row, None) for row in untaught]
    lessons = [
        (model.frame_count(len(row.read())), partial(lesson, row, path)) for row, path in rows
    ]
    student.study(Lessons(lessons), epochs, 4e-4, folder)


def _carry_on_from(model: U2, tensors: weights.Weights) -> None:
    """The same LoRA factors train further, so the delta does not grow."""
    variables.assign(model, {name: tensors[name] for name in variables.named(model)}, "the start")
    for layer in variables.layers_of(model, Linear):
        if layer.lora_enabled:
            name = variables.name_of(layer._kernel)
            layer.lora_kernel_a.assign(tensors[name + weights.LORA_A])
            layer.lora_kernel_b.assign(tensors[name + weights.LORA_B])
