"""Teaches the encoder to say in chunks what the base says in full context."""

from collections.abc import Mapping, Sequence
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


def pad_stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of unequal length as one, padded with zeros."""
    dtype = np.int32 if arrays[0].dtype.kind == "i" else np.float32
    return stack(arrays, len(arrays), max(map(len, arrays)))[0].astype(dtype)


class Lessons(OrderedDataset):
    """The teacher's files, in batches of clips of about one length."""

    def __init__(self, paths: Sequence[Path], batch_frames: int = 800) -> None:
        super().__init__(workers=1)
        lengths = {path: len(np.load(path)["log_probs"]) for path in paths}
        self.groups: list[list[Path]] = [[]]
        for path in sorted(paths, key=lambda path: (lengths[path], path)):
            if self.groups[-1] and (len(self.groups[-1]) + 1) * lengths[path] > batch_frames:
                self.groups.append([])
            self.groups[-1].append(path)

    def __len__(self) -> int:
        return len(self.groups)

    def batch(self, epoch: int, index: int) -> Batch:
        order = np.random.default_rng(epoch).permutation(len(self))
        clips = [dict(np.load(path)) for path in self.groups[order[index]]]
        batch = {name: pad_stack([clip[name] for clip in clips]) for name in clips[0]}
        for name, counted in (("lengths", "frames"), ("token_lengths", "tokens")):
            batch[name] = np.array([len(clip[counted]) for clip in clips], np.int32)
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
        self.encoder, self.ctc = model.encoder, model.ctc
        self.parts = [keras.metrics.Mean(name=name) for name in ("posteriors", "frames", "text")]
        self.built = True

    def call(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        chunk_size = self.encoder.chunk_mask.draw()
        encoded, _ = self.encoder(batch["frames"], batch["lengths"], chunk_size=chunk_size)
        return ops.cast(encoded, "float32"), self.ctc(encoded)

    def compute_loss(self, x, y=None, y_pred=None, sample_weight=None, training=True):
        (encoded, log_probs), lengths = y_pred, x["lengths"]
        inside = ops.cast(length_mask(lengths, ops.shape(encoded)[1]), "float32")
        divergence = ops.exp(x["log_probs"]) * (x["log_probs"] - log_probs)
        distance = ops.square(encoded - x["encoded"]) / ops.mean(ops.square(x["encoded"]))
        sums = (
            ops.sum(ops.sum(divergence, -1) * inside),
            ops.sum(ops.mean(distance, -1) * inside),
            ops.sum(losses.ctc_loss(log_probs, lengths, x["tokens"], x["token_lengths"])),
        )
        posteriors, frames, text = parts = [total / ops.sum(inside) for total in sums]
        for tracker, part in zip(self.parts, parts, strict=True):
            tracker.update_state(part)
        return posteriors + 2 * frames + 0.5 * text


def train(model: U2, paths: Sequence[Path], epochs: int, folder: Path) -> None:
    lessons, student = Lessons(paths), Student(model)
    steps = epochs * len(lessons)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - 40, alpha=0.02, warmup_target=3e-4, warmup_steps=40
    )
    student.compile(
        keras.optimizers.Adam(rate, beta_2=0.98, global_clipnorm=1.0), jit_compile=False
    )
    student.fit(lessons, epochs=epochs, callbacks=[Checkpoint(folder, lessons)])
