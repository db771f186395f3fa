"""Taking up an interrupted run exactly where it was, and averaging its epochs."""

import os
import time
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kasr.errors import InputError
from kasr.training import snapshot
from kasr.training.devices import is_first_process
from kasr.training.ordered_dataset import OrderedDataset
from kasr.training.snapshot import Groups, Snapshot

_LAST, _EPOCHS = "last.safetensors", "epoch-*.safetensors"


class Checkpoint(keras.callbacks.Callback):
    """Saves a run as it goes, and resumes it when `fit` is called again with the same folder.

    It saves the trained weights, the optimizer, the random seeds, the epoch's metrics and the place
    in the data. Frozen weights are only checked, so a LoRA run writes little.

    Args:
        folder: Where the files go.
        dataset: The one given to `fit`.
        every_seconds, every_steps: When to save, besides at the end of each epoch.
        keep_epochs: Also keep the weights of this many last epochs, for `average_checkpoints`.
        settings: JSON values by name. A checkpoint that was saved with other values is refused.

    Attributes:
        resumed_at: The epoch and batch, from 0, at which the last `fit` was taken up; or `None`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        dataset: OrderedDataset,
        *,
        every_seconds: float = 300.0,
        every_steps: int | None = None,
        keep_epochs: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if min(every_seconds, keep_epochs) < 0 or (every_steps is not None and every_steps < 1):
            raise InputError(
                "every_seconds and keep_epochs must be at least 0, and every_steps at least 1."
            )
        self.folder, self.dataset = Path(folder).expanduser(), dataset
        self.every_seconds, self.every_steps = every_seconds, every_steps
        self.keep_epochs, self.settings = keep_epochs, dict(settings or {})
        self.resumed_at: tuple[int, int] | None = None

    def epoch_files(self) -> list[Path]:
        """The kept epochs, oldest first."""
        return sorted(self.folder.glob(_EPOCHS))

    def clear(self) -> None:
        """Delete this run's files, so that the next `fit` starts anew."""
        for path in (*self.epoch_files(), self.folder / _LAST):
            path.unlink(missing_ok=True)

    def on_train_begin(self, logs: Any = None) -> None:
        if self.params["steps"] != len(self.dataset):
            raise InputError(
                "Checkpoint needs the dataset that fit trains on, and no steps_per_epoch."
            )
        model, optimizer = self.model, self.model.optimizer
        if not optimizer.built:
            optimizer.build(model.trainable_variables)
        snapshot.own_randomness(model)
        kind = type(getattr(optimizer, "inner_optimizer", optimizer)).__name__
        self._identity = {**self.settings, **snapshot.identity(model), "optimizer": kind}
        self._saved_at, self._unsaved_steps = time.monotonic(), 0
        self._first, self.resumed_at = 0, None
        self._interrupted: Snapshot | None = None
        self.folder.mkdir(parents=True, exist_ok=True)
        if is_first_process():
            for abandoned in self.folder.glob(".*.partial.*.safetensors"):
                abandoned.unlink()
        if (self.folder / _LAST).exists():
            self._resume(Snapshot.read(self.folder / _LAST, self._identity))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model._initial_epoch = None  # Keras would start every later `fit` there too.
        if self._interrupted:  # Only now: Keras has just reset the metrics.
            self._interrupted.restore({"metrics": self.model.metrics_variables})
        self._epoch, self._done, self._interrupted = epoch, self._first, None
        self.dataset.seek(epoch, self._first)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        done = self._first + batch + 1
        self._unsaved_steps, self._done = self._unsaved_steps + done - self._done, done
        due = time.monotonic() - self._saved_at >= self.every_seconds or (
            self.every_steps is not None and self._unsaved_steps >= self.every_steps
        )
        if due and done < len(self.dataset):
            self._save(self._epoch, done)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._first = 0
        if self._done < len(self.dataset):  # A callback has stopped the epoch part-way.
            self._save(epoch, self._done)
            return
        if self.keep_epochs and is_first_process():
            path = self.folder / _EPOCHS.replace("*", f"{epoch + 1:05}")
            weights = {"weights": self.model.trainable_weights}
            snapshot.write(path, weights, {"identity": self._identity})
            for old in self.epoch_files()[: -self.keep_epochs]:
                old.unlink()
        self._save(epoch + 1, 0)

    def on_train_end(self, logs: Any = None) -> None:
        self.model._initial_epoch = None

    def _groups(self) -> Groups:
        return {
            "weights": self.model.trainable_weights,
            "state": snapshot.running_state(self.model),
            "optimizer": self.model.optimizer.variables,
        }

    def _save(self, epoch: int, batch: int) -> None:
        groups = {**self._groups(), "metrics": self.model.metrics_variables}
        if is_first_process():
            place = {"epoch": epoch, "batch": batch, "batches": len(self.dataset)}
            snapshot.write(self.folder / _LAST, groups, {"identity": self._identity, **place})
        self._saved_at, self._unsaved_steps = time.monotonic(), 0

    def _resume(self, saved: Snapshot) -> None:
        saved.restore(self._groups())
        epoch, batch = saved.note["epoch"], saved.note["batch"]
        # Mending a bad row may change the batches, and must not cost the whole run.
        if batch and saved.note["batches"] != len(self.dataset):
            warnings.warn(
                f"The dataset has changed since {saved.path}; epoch {epoch + 1} starts over.",
                stacklevel=1,
            )
            batch = 0
        self.model._initial_epoch = epoch
        self._first, self.resumed_at = batch, (epoch, batch)
        self._interrupted = saved if batch else None


def average_checkpoints(model: keras.Model, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Set the model's trained weights to their mean over checkpoint files of its run."""
    if isinstance(paths, str | os.PathLike) or not (paths := list(paths)):
        raise InputError("Give a list of checkpoint files, such as checkpoint.epoch_files().")
    weights, expected = model.trainable_weights, snapshot.identity(model)
    sums = [np.zeros(tuple(weight.shape), np.float64) for weight in weights]
    for path in paths:
        values = Snapshot.read(Path(path).expanduser(), expected).values("weights", weights)
        for total, value in zip(sums, values, strict=True):
            total += value
    for weight, total in zip(weights, sums, strict=True):
        weight.assign((total / len(paths)).astype(weight.dtype))
