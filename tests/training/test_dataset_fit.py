"""What Keras's own training loop reads from an `OrderedDataset`."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest

from kasr.errors import InputError
from kasr.training.ordered_dataset import OrderedDataset


class Numbered(OrderedDataset):
    """Batch 2 of epoch 1 is full of 12s. The first two batches agree in shape; the third not."""

    def __init__(self, length=4):
        super().__init__(workers=2)
        self.length = length

    def __len__(self):
        return self.length

    def batch(self, epoch, index):
        shape = (2, 3) if index < 2 else (4, 5)
        return ({"samples": np.full(shape, 10 * epoch + index, np.float32)},)


class Echo(keras.Model):
    """Keeps the last number that it was shown."""

    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1)
        self.shown = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def call(self, batch):
        self.shown.assign(batch["samples"][0, 0])
        return self.dense(keras.ops.mean(batch["samples"], axis=1, keepdims=True))

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return keras.ops.mean(y_pred)


class Record(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.seen = []

    def on_train_batch_end(self, batch, logs=None):
        self.seen.append(int(self.model.shown.numpy()))


def fit(dataset, *callbacks, steps_per_execution=1, **options):
    model, record = Echo(), Record()
    model.compile(optimizer="sgd", steps_per_execution=steps_per_execution)
    model.fit(dataset, callbacks=[*callbacks, record], verbose=0, **options)
    return record.seen


def test_fit_reads_each_epoch_in_order_whatever_the_shapes():
    assert fit(Numbered(), epochs=2, validation_data=Numbered()) == [0, 1, 2, 3, 10, 11, 12, 13]


def test_building_the_model_does_not_count_as_an_epoch():
    assert fit(Numbered(1), epochs=3) == [0, 10, 20]


def test_seeking_before_fit_resumes_mid_epoch():
    dataset = Numbered()
    dataset.seek(1, 3)
    assert fit(dataset, initial_epoch=1, epochs=3) == [13, 20, 21, 22, 23]


def test_seeking_from_a_callback_resumes_mid_epoch():
    dataset = Numbered()
    resume = keras.callbacks.LambdaCallback(on_train_begin=lambda _: dataset.seek(1, 2))
    assert fit(dataset, resume, initial_epoch=1, epochs=3) == [12, 13, 20, 21, 22, 23]


def test_short_keras_epochs_go_on_through_the_data():
    assert fit(Numbered(), epochs=3, steps_per_epoch=2) == [0, 1, 2, 3, 10, 11]


def test_steps_of_unlike_shapes_can_run_together():
    assert fit(Numbered(), epochs=2, steps_per_execution=3) == [2, 3, 12, 13]


def test_seeking_past_the_last_batch_is_refused():
    with pytest.raises(InputError, match="an epoch has 4"):
        Numbered().seek(0, 4)


def test_processes_share_the_rows_of_every_batch(monkeypatch):
    second_of_two = SimpleNamespace(auto_shard_dataset=True, data_shard_id=1, num_data_shards=2)
    monkeypatch.setattr(keras.distribution, "distribution", lambda: second_of_two)
    shapes = [batch["samples"].shape for (batch,) in Numbered().get_numpy_iterator()]
    assert shapes == [(1, 3), (1, 3), (2, 5), (2, 5)]
