"""Teaches the encoder to say in chunks what the base says in full context."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import keras
import numpy as np
from keras import ops

from kasr import losses
from kasr.backend import Tensor
from kasr.layers.basic import length_mask
from kasr.models import U2
from kasr.recognition.frames import stack
from kasr.training import Checkpoint
from kasr.training.ordered_dataset import Batch, OrderedDataset

_LORA_RANK = 16

Lesson = Callable[[np.random.Generator], dict[str, np.ndarray]]


def pad_stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of unequal length as one, padded with zeros."""
    dtype = np.int32 if arrays[0].dtype.kind == "i" else np.float32
    return stack(arrays, len(arrays), max(1, *map(len, arrays)))[0].astype(dtype)


class Lessons(OrderedDataset):
    """Batches of lessons of about one length. A lesson is a function that gives a clip's arrays."""

    def __init__(self, lessons: Sequence[tuple[int, Lesson]], batch_frames: int = 800) -> None:
        super().__init__(workers=1)
        self.groups: list[list[Lesson]] = [[]]
        for frames, lesson in sorted(lessons, key=lambda pair: pair[0]):
            if self.groups[-1] and (len(self.groups[-1]) + 1) * frames > batch_frames:
                self.groups.append([])
            self.groups[-1].append(lesson)

    def __len__(self) -> int:
        return len(self.groups)

    def batch(self, epoch: int, index: int) -> Batch:
        order = np.random.default_rng(epoch).permutation(len(self))
        rng = np.random.default_rng([epoch, index])
        clips = [lesson(rng) for lesson in self.groups[order[index]]]
        batch = {}
        for name in clips[0]:
            batch[name] = pad_stack([clip[name] for clip in clips])
            batch[f"{name}_lengths"] = np.array([len(clip[name]) for clip in clips], np.int32)
        return (batch,)


class Student(keras.Model):
    """Trains a model's convolution modules, norms and LoRA factors. The CTC head stays the base's.

    The teacher's frames and posteriors say much more than a transcript does, and keep every chunk
    size on one timing. The transcript corrects the teacher where it is wrong.
    """

    def __init__(self, model: U2) -> None:
        super().__init__()
        model.enable_lora(_LORA_RANK)
        for block in model.encoder.blocks:
            norms = (block.convolution_norm, block.attention_norm, block.final_norm)
            for layer in (block.convolution, *norms):
                layer.trainable = True
        model.ctc.trainable = False
        self.frontend, self.encoder, self.ctc = model.frontend, model.encoder, model.ctc
        self.parts = [keras.metrics.Mean(name=name) for name in ("posteriors", "frames", "text")]
        self.built = True

    def call(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        chunk_size = self.encoder.chunk_mask.draw()
        if "frames" in batch:
            frames, lengths = batch["frames"], batch["frames_lengths"]
        else:
            samples, lengths = batch["samples"], batch["samples_lengths"]
            lookahead = self.encoder.lookahead_for(chunk_size)
            frames, lengths = self.frontend(samples, lengths, chunk_size, lookahead)
        encoded, _ = self.encoder(frames, lengths, chunk_size=chunk_size)
        return ops.cast(encoded, "float32"), self.ctc(encoded), lengths

    def compute_loss(self, x, y=None, y_pred=None, sample_weight=None, training=True):
        """A clip that the teacher has not heard has no frames of its, and only the text counts."""
        (encoded, log_probs, lengths), time = y_pred, ops.shape(x["encoded"])[1]
        taught = ops.cast(length_mask(x["encoded_lengths"], time), "float32")
        divergence = ops.exp(x["log_probs"]) * (x["log_probs"] - log_probs[:, :time])
        distance = ops.mean(ops.square(encoded[:, :time] - x["encoded"]), -1)
        power = ops.sum(ops.mean(ops.square(x["encoded"]), -1)) / ops.maximum(ops.sum(taught), 1.0)
        sums = (
            ops.sum(ops.sum(divergence, -1) * taught),
            ops.sum(distance * taught) / ops.maximum(power, 1e-6),
            ops.sum(losses.ctc_loss(log_probs, lengths, x["tokens"], x["tokens_lengths"])),
        )
        count = ops.cast(ops.sum(lengths), "float32")
        posteriors, frames, text = parts = [total / count for total in sums]
        for tracker, part in zip(self.parts, parts, strict=True):
            tracker.update_state(part)
        return posteriors + 2 * frames + 0.5 * text

    def study(self, lessons: Lessons, epochs: int, peak_rate: float, folder: Path) -> None:
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, epochs * len(lessons) - 40, alpha=0.02, warmup_target=peak_rate, warmup_steps=40
        )
        optimizer = keras.optimizers.Adam(rate, beta_2=0.98, global_clipnorm=1.0)
        self.compile(optimizer, jit_compile=False)
        self.fit(lessons, epochs=epochs, callbacks=[Checkpoint(folder, lessons)])


def train(model: U2, paths: Sequence[Path], epochs: int, folder: Path) -> None:
    lessons = [(len(np.load(p)["log_probs"]), lambda rng, p=p: dict(np.load(p))) for p in paths]
    Student(model).study(Lessons(lessons), epochs, 3e-4, folder)
