"""Plain text as batches for a language model's `fit`."""

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from kasr.errors import InputError
from kasr.recognition.frames import stack
from kasr.text import Tokenizer
from kasr.training.buckets import make_buckets, plan_epoch
from kasr.training.ordered_dataset import Batch, OrderedDataset


class SentenceDataset(OrderedDataset):
    """Bucketed batches, each `({"tokens": (B, U), "token_lengths": (B,)},)`.

    Args:
        source: Sentences, or a UTF-8 file with one on each line. Longer lines are taken in parts.
        batch_tokens: About how many tokens a batch holds, padding included.
        max_tokens: The most in one row.

    Attributes:
        left_out: The sentences that the tokenizer cannot write.
    """

    def __init__(
        self,
        source: Iterable[str] | str | os.PathLike[str],
        tokenizer: Tokenizer,
        *,
        batch_tokens: int = 4096,
        max_tokens: int = 256,
        max_buckets: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__(workers=1)
        if isinstance(source, str | os.PathLike):
            try:
                source = Path(source).expanduser().read_text("utf-8-sig").splitlines()
            except (OSError, UnicodeDecodeError) as error:
                raise InputError(f"Cannot read {source} as UTF-8 text: {error}") from error
        self._rows: list[np.ndarray] = []
        self.left_out: list[str] = []
        for sentence in source:
            try:
                tokens = np.array(tokenizer.encode(sentence), np.int32)
            except InputError:
                self.left_out.append(sentence)
                continue
            if len(tokens):
                self._rows += np.array_split(tokens, -(-len(tokens) // max_tokens))
        if not self._rows and not self.left_out:
            raise InputError("The text has no sentences.")
        if len(self._rows) <= len(self.left_out):
            first = self.left_out[0]
            raise InputError(f"The tokenizer can write too little of the text, such as {first!r}.")
        lengths = np.array([len(row) for row in self._rows])
        self._buckets = make_buckets(lengths, batch_tokens, max_buckets, 1)
        self._plan = lru_cache(maxsize=2)(
            lambda epoch: plan_epoch(self._buckets, np.random.default_rng([seed, epoch]))
        )

    def __len__(self) -> int:
        return len(self._plan(self.epoch))

    def batch(self, epoch: int, index: int) -> Batch:
        number, members = self._plan(epoch)[index]
        bucket, rows = self._buckets[number], [self._rows[member] for member in members]
        tokens, lengths = stack(rows, bucket.batch_size, bucket.width)
        return ({"tokens": tokens, "token_lengths": lengths},)
