"""What `kasr train` shows of a run."""

import sys
import time
from typing import Any

import keras
from tqdm import tqdm

from kasr.training.checkpoint import Checkpoint


class Progress(keras.callbacks.Callback):
    """A line an epoch on standard error, and a bar if that is a terminal."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint = checkpoint

    def on_train_begin(self, logs: Any = None) -> None:
        epoch, self._first = self.checkpoint.resumed_at or (0, 0)
        if self.checkpoint.resumed_at:
            steps = self.params["steps"]
            done, total = epoch * steps + self._first, self.params["epochs"] * steps
            print(f"Resuming after batch {done} of {total}", file=sys.stderr)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._began, self._name = time.monotonic(), f"Epoch {epoch + 1}/{self.params['epochs']}"
        steps, first, self._first = self.params["steps"], self._first, 0
        self._bar = tqdm(
            desc=self._name, total=steps, initial=first, unit="batch", leave=False, disable=None
        )

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self._bar.set_postfix_str(f"loss {logs['loss']:.3f}", refresh=False)
        self._bar.update()

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._bar.close()
        parts = [f"loss {logs['loss']:.3f}"]
        if "val_wer" in logs:
            parts += [f"WER {logs['val_wer']:.2f}%", f"CER {logs['val_cer']:.2f}%"]
        if logs.get("skipped"):
            parts.append(f"{logs['skipped']:.0f} rows skipped as too short for their text")
        parts.append(f"{time.monotonic() - self._began:.0f} s")
        print(f"{self._name}: {', '.join(parts)}", file=sys.stderr)
