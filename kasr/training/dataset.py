"""Utterances as batches for `model.fit`."""

import warnings
from functools import lru_cache
from typing import Literal

import keras
import numpy as np

from kasr.errors import InputError
from kasr.media import Reader
from kasr.training.augment import Augmentation
from kasr.training.buckets import make_buckets, plan_epoch
from kasr.training.checks import Checks, SpeechModel
from kasr.training.corpus import Corpus, gather
from kasr.training.ordered_dataset import Batch, OrderedDataset

__all__ = ["SpeechDataset", "SpeechModel"]


class SpeechDataset(OrderedDataset):
    """Checked, bucketed batches of speech, decoded as they are needed.

    A batch is `({"samples": (B, S), "sample_lengths": (B,), "tokens": (B, U), "token_lengths":
    (B,)},)`, padded with zeros. Each bucket has one shape; rows that only fill it have length 0.
    For an audio-visual model, "samples" are ticks, `(B, S, width)`.
    A batch depends on the seed, the epoch and its index, and on nothing else.

    Args:
        source: A manifest, or an iterable of manifests, `Utterance`s and `(audio, text)` pairs.
        model: Gives the sample rate, the tokenizer and the number of frames in a clip.
        sample_rate: The rate of audio that is given as samples.
        batch_seconds: About how much audio a batch holds, padding included.
        max_seconds: Longer rows are bad rows.
        max_rows: The most clips in a batch, however short they are.
        max_buckets: The most shapes to use. Fewer compile sooner; more pad less.
        batch_multiple: Divides every batch size. By default, the replicas of `keras.distribution`.
        shuffle: Whether to draw new batches each epoch. Otherwise they come shortest first.
        seed: Decides the shuffling and the augmentation.
        augment: An `Augmentation`, or True for the default one.
        on_error: Whether the report of bad rows is raised, or is a warning and they are left out.
        allow_empty_text: Whether a row without words is a clip without speech, or a bad row.
        verify: Whether to decode the audio when checking it, or only read its header.
        workers: Threads that decode and augment.

    Attributes:
        utterances: The rows in use, in their source's order.
        problems: A line for each row left out.
    """

    def __init__(
        self,
        source: Corpus,
        model: SpeechModel,
        *,
        sample_rate: int | None = None,
        batch_seconds: float = 24.0,
        max_seconds: float = 30.0,
        max_rows: int | None = None,
        max_buckets: int = 8,
        batch_multiple: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        augment: Augmentation | bool | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        allow_empty_text: bool = False,
        verify: bool = True,
        workers: int = 2,
    ) -> None:
        super().__init__(workers)
        if batch_multiple is None:
            distribution = keras.distribution.distribution()
            batch_multiple = distribution.num_model_replicas if distribution else 1
        if on_error not in ("raise", "skip"):
            raise InputError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
        if min(batch_seconds, max_buckets, batch_multiple, workers) <= 0 or seed < 0:
            raise InputError(
                "batch_seconds, max_buckets, batch_multiple and workers must be above 0, "
                "and seed at least 0"
            )
        self._augment = Augmentation() if augment is True else augment or None
        self._reader, self._shuffle, self._seed = Reader.of(model), shuffle, seed
        self._on_error = on_error
        slowest, fastest = self._augment.speed_limits if self._augment else (1.0, 1.0)

        rows = gather(source, sample_rate)
        if not rows:
            raise InputError("the dataset has no rows")
        checks = Checks(model, max_seconds, fastest, allow_empty_text, verify)
        self._examples, self.problems = checks.run(rows, workers)
        self._report(len(rows))
        self.utterances = [example.utterance for example in self._examples]

        lengths = np.array([example.length for example in self._examples])
        self._buckets = make_buckets(
            lengths,
            batch_seconds * self._reader.rate,
            max_buckets,
            batch_multiple,
            slowest,
            max_rows or np.inf,
        )
        self._token_widths = [
            max(1, *(len(self._examples[clip].tokens) for clip in bucket.members))
            for bucket in self._buckets
        ]
        self._plan = lru_cache(maxsize=2)(self._make_plan)
        self._length = len(self._plan(0))

    def __len__(self) -> int:
        return self._length

    def batch(self, epoch: int, index: int) -> Batch:
        """Any batch of any epoch, wherever the dataset stands."""
        number, clips = self._plan(epoch)[index]
        size, width = self._buckets[number].batch_size, self._buckets[number].width
        batch: dict[str, np.ndarray] = {
            "samples": np.zeros((size, width, *self._reader.shape), np.float32),
            "sample_lengths": np.zeros(size, np.int32),
            "tokens": np.zeros((size, self._token_widths[number]), np.int32),
            "token_lengths": np.zeros(size, np.int32),
        }
        for row, clip in enumerate(clips):
            if len(samples := self._load(clip, epoch, width)):
                tokens = self._examples[clip].tokens
                batch["samples"][row, : len(samples)] = samples
                batch["sample_lengths"][row] = len(samples)
                batch["tokens"][row, : len(tokens)] = tokens
                batch["token_lengths"][row] = len(tokens)
        return (batch,)

    def _make_plan(self, epoch: int) -> list[tuple[int, np.ndarray]]:
        return plan_epoch(self._buckets, self._rng(epoch) if self._shuffle else None)

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def _load(self, clip: int, epoch: int, width: int) -> np.ndarray:
        utterance = self.utterances[clip]
        try:
            samples = utterance.read(self._reader)[:width]
        except InputError as error:  # Damage deep in a long file, or a file changed since.
            if self._on_error == "raise":
                raise InputError(f"{utterance.origin}: {error}") from None
            warnings.warn(f"Left out {utterance.origin}: {error}", stacklevel=1)
            return np.zeros(0, np.float32)
        if self._augment:
            samples = self._augment(samples, self._reader.rate, self._rng(epoch, clip), width)
        return samples[:width]

    def _report(self, total: int) -> None:
        if not self.problems:
            return
        count = f"{len(self.problems)} of {total} rows"
        lines = "".join(f"\n  {problem}" for problem in self.problems)
        if not self._examples:
            raise InputError(f"{count} cannot be used:{lines}")
        if self._on_error == "raise":
            raise InputError(f"{count} cannot be used; fix them, or pass on_error='skip':{lines}")
        warnings.warn(f"Left out {count}:{lines}", stacklevel=3)
