"""A dataset that `fit` reads in the dataset's own order, and can take up mid-epoch.

Keras's adapter for a `PyDataset` permutes the batches by a counter that restarts with each `fit`,
carries prefetched batches over from one epoch to the next, and on TensorFlow fixes every axis on
which the first two batches agree. `fit` uses a `DataAdapter` as it is, so this class is one.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import keras
import numpy as np
from keras.src.trainers.data_adapters import data_adapter, data_adapter_utils

from kasr.errors import InputError

Batch = tuple[dict[str, np.ndarray]]


class OrderedDataset(keras.utils.PyDataset, data_adapter.DataAdapter):
    """Subclasses give `__len__` and `batch(epoch, index)`, a pure function.

    Attributes:
        epoch: The epoch being read. It advances when Keras has read one to its end.
    """

    def __init__(self, workers: int) -> None:
        super().__init__(workers=workers)
        self.epoch = 0
        self._first = 0
        self._read_to_end = False

    def batch(self, epoch: int, index: int) -> Batch:
        raise NotImplementedError

    def seek(self, epoch: int, batch: int = 0) -> None:
        """Makes the next pass that of `epoch`, without its first `batch` batches."""
        if epoch < 0 or not 0 <= batch < len(self):
            raise InputError(f"no batch {batch} in epoch {epoch}: an epoch has {len(self)}")
        self.epoch, self._first, self._read_to_end = epoch, batch, False

    def __getitem__(self, index: int) -> Batch:
        return self.batch(self.epoch, index)

    def __iter__(self) -> Iterator[Batch]:
        """The rest of the epoch, made by threads a few batches ahead."""
        epoch = self.epoch
        ahead: deque[Future[Batch]] = deque()
        pool = ThreadPoolExecutor(self.workers)
        try:
            for index in range(self._first, len(self)):
                ahead.append(pool.submit(self.batch, epoch, index))
                if len(ahead) > self.workers:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @property
    def num_batches(self) -> int:
        # To build a model Keras takes a batch, asks for this number, and calls `on_epoch_end`.
        # That is no epoch, even if the batch was the last; nothing else tells the two apart.
        self._read_to_end = False
        return len(self)

    def on_epoch_end(self) -> None:
        if self._read_to_end:
            self.seek(self.epoch + 1)

    def get_numpy_iterator(self) -> Iterator[Batch]:
        for index, batch in enumerate(self, self._first):
            self._read_to_end = index == len(self) - 1
            yield _share_of_this_process(batch)

    def get_jax_iterator(self, super_batch: int | None = None) -> Iterator[Any]:
        batches = self.get_numpy_iterator()
        if not super_batch:
            return batches
        # For `steps_per_execution`. Batches of unlike shapes cannot be stacked, so they are listed.
        return iter(lambda: data_adapter_utils.PartialBatchList(islice(batches, super_batch)), [])

    def get_torch_dataloader(self) -> Any:
        return data_adapter_utils.get_torch_dataloader(self.get_numpy_iterator())

    def get_tf_dataset(self) -> Any:
        import tensorflow as tf

        signature = keras.tree.map_structure(
            lambda array: tf.TensorSpec([None] * array.ndim, array.dtype), self[0]
        )
        options = tf.data.Options()
        options.autotune.enabled = False  # It would add a second reader, running ahead of `fit`.
        batches = tf.data.Dataset.from_generator(
            self.get_numpy_iterator, output_signature=signature
        )
        return batches.with_options(options)


def _share_of_this_process(batch: Batch) -> Batch:
    """Processes split the rows of each batch, since all must step with the same shape."""
    distribution = keras.distribution.distribution()
    if distribution is None or not distribution.auto_shard_dataset:
        return batch
    share = slice(distribution.data_shard_id, None, distribution.num_data_shards)
    return keras.tree.map_structure(lambda array: array[share], batch)
