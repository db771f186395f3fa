import random
import signal

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file

from kasr.errors import InputError, KasrError
from kasr.training import Checkpoint, average_checkpoints, warmup_cosine
from kasr.training.ordered_dataset import OrderedDataset
from tests.models import tiny


class Killed(Exception):
    pass


def kill_after(steps):
    remaining = iter(range(steps, -1, -1))

    def count(batch, logs):
        if next(remaining) == 0:
            raise Killed

    return keras.callbacks.LambdaCallback(on_train_batch_begin=count)


def state(model):
    return [keras.ops.convert_to_numpy(v) for v in (*model.variables, *model.optimizer.variables)]


def assert_same_state(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)


def test_two_steps_a_kill_and_the_rest_equal_an_unbroken_run(tmp_path):
    def start():
        model = tiny.tiny()
        model.enable_lora(2)
        # The kill falls between two updates, with a gradient half accumulated.
        rate = warmup_cosine(1e-2, 8, 0.25)
        model.compile(keras.optimizers.AdamW(rate, gradient_accumulation_steps=3))
        return model, tiny.dataset(model, augment=True)

    model, data = start()
    first = keras.callbacks.History()
    # A second folder lets one compiled model give both the kill and the unbroken run.
    early = Checkpoint(tmp_path / "killed", data, every_steps=2)
    cut_off = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: batch == 2 and setattr(early, "folder", tmp_path)
    )
    model.fit(data, epochs=2, callbacks=[first, cut_off, early], verbose=0)

    resumed, data = start()
    tiny.nudge(resumed.trainable_weights)
    checkpoint = Checkpoint(tmp_path / "killed", data)
    second = resumed.fit(data, epochs=2, callbacks=[checkpoint], verbose=0)
    assert checkpoint.resumed_at == (0, 2)
    assert int(resumed.optimizer.iterations) == 8 // 3
    assert float(resumed.optimizer.learning_rate) == float(model.optimizer.learning_rate)
    assert_same_state(state(resumed), state(model))
    assert second.history == first.history


# The rest is about files and bookkeeping, for which a model that compiles at once will do.


class Numbers(OrderedDataset):
    def __init__(self, length=4):
        super().__init__(workers=1)
        self.length = length

    def __len__(self):
        return self.length

    def batch(self, epoch, index):
        return ({"x": np.random.default_rng([epoch, index]).normal(size=(4, 3)).astype("float32")},)


class Toy(keras.Model):
    def __init__(self, frozen_seed=0, width=2, optimizer="adam", **options):
        super().__init__(name="toy")
        random.seed(0)
        start = keras.initializers.GlorotUniform(frozen_seed)
        self.body = keras.layers.Dense(500, kernel_initializer=start, name="body")
        self.dropout = keras.layers.Dropout(0.5)
        self.head = keras.layers.Dense(width, name="head")
        self.norm = keras.layers.BatchNormalization(name="norm")
        self({"x": np.ones((1, 3), "float32")})
        self.body.trainable = False
        self.compile(optimizer, **options)

    def call(self, batch):
        return self.norm(self.head(self.dropout(self.body(batch["x"]))))

    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return keras.ops.mean(keras.ops.abs(y_pred - 1))


def run(folder, *callbacks, model=None, epochs=2, length=4, **options):
    model, data = model or Toy(), Numbers(length)
    checkpoint = Checkpoint(folder, data, **options)
    model.fit(data, epochs=epochs, callbacks=[checkpoint, *callbacks], verbose=0)
    return model, checkpoint


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return state(run(tmp_path_factory.mktemp("unbroken"))[0])


@pytest.mark.parametrize(("steps", "place"), [(4, (1, 0)), (7, (1, 3))])
def test_a_run_resumes_between_and_within_epochs(tmp_path, unbroken, steps, place):
    with pytest.raises(Killed):
        run(tmp_path, kill_after(steps), every_seconds=0)
    model, checkpoint = run(tmp_path)
    assert checkpoint.resumed_at == place
    assert_same_state(state(model), unbroken)


def test_an_epoch_that_a_callback_stops_is_finished_later(tmp_path, unbroken):
    model = Toy()
    stop = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: setattr(model, "stop_training", True)
    )
    run(tmp_path, stop, model=model)
    model, checkpoint = run(tmp_path)
    assert checkpoint.resumed_at == (0, 1)
    assert_same_state(state(model), unbroken)


def test_a_finished_run_is_not_repeated_and_does_not_shift_the_next(tmp_path, unbroken):
    run(tmp_path)
    model, _ = run(tmp_path)
    assert_same_state(state(model), unbroken)
    assert model.fit(Numbers(), verbose=0).epoch == [0]


def test_the_loss_scale_is_resumed(tmp_path):
    def scaled():
        inner = keras.optimizers.Adam()
        return Toy(optimizer=keras.optimizers.LossScaleOptimizer(inner, 4.0, 3))

    with pytest.raises(Killed):
        run(tmp_path, kill_after(4), model=scaled())
    model, _ = run(tmp_path, model=scaled())
    assert (float(model.optimizer.dynamic_scale), int(model.optimizer.step_counter)) == (16, 2)


@pytest.mark.any_backend
def test_a_kill_while_saving_leaves_the_last_checkpoint_whole(tmp_path, unbroken):
    script = f"""
import os, pathlib, signal
from tests.training.test_checkpoint import run

def write_half(path, data, write=pathlib.Path.write_bytes, calls=[]):
    calls.append(path)
    if len(calls) < 3:
        return write(path, data)
    write(path, data[: len(data) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half
run({str(tmp_path)!r}, every_steps=1)
"""
    tiny.python("-c", script, status=-signal.SIGKILL)
    assert len(list(tmp_path.iterdir())) == 2
    model, checkpoint = run(tmp_path)
    assert checkpoint.resumed_at == (0, 2)
    assert_same_state(state(model), unbroken)
    assert [path.name for path in tmp_path.iterdir()] == ["last.safetensors"]


def test_frozen_weights_are_left_out_and_another_run_is_refused(tmp_path):
    run(tmp_path, epochs=1, settings={"rate": 1})
    path = tmp_path / "last.safetensors"
    saved = path.read_bytes()
    assert (3, 500) not in [tensor.shape for tensor in load_file(path).values()]
    for model, rate, cause in (
        (Toy(frozen_seed=1), 1, "set of frozen weights"),
        (Toy(width=3), 1, "set of trainable weights"),
        (Toy(optimizer="sgd"), 1, "optimizer"),
        (Toy(), 2, "rate"),
    ):
        with pytest.raises(InputError, match=rf"last.safetensors belongs to .* another {cause}\."):
            run(tmp_path, model=model, settings={"rate": rate})
    assert path.read_bytes() == saved

    path.write_bytes(saved[:-8])
    with pytest.raises(InputError, match=r"last\.safetensors is not a whole"):
        run(tmp_path)


def test_changed_data_costs_only_the_epoch_under_way(tmp_path):
    with pytest.raises(Killed):
        run(tmp_path, kill_after(6), every_steps=1)
    with pytest.warns(UserWarning, match="epoch 2 starts over"):
        model, _ = run(tmp_path, length=3)
    assert int(model.optimizer.iterations) == 6 + 3


def test_diverged_weights_do_not_replace_good_ones(tmp_path):
    model, _ = run(tmp_path, epochs=1)
    saved = (tmp_path / "last.safetensors").read_bytes()
    spoil = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: model.head.bias.assign([np.nan, 0])
    )
    with pytest.raises(KasrError, match="diverged"):
        run(tmp_path, spoil, model=model)
    assert (tmp_path / "last.safetensors").read_bytes() == saved


def test_shortened_epochs_are_refused(tmp_path):
    data = Numbers()
    with pytest.raises(InputError, match="steps_per_epoch"):
        Toy().fit(data, steps_per_epoch=2, callbacks=[Checkpoint(tmp_path, data)], verbose=0)


def test_the_last_epochs_are_averaged(tmp_path):
    model, kernels = Toy(), []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: kernels.append(model.head.kernel.numpy().copy())
    )
    _, checkpoint = run(tmp_path, record, model=model, epochs=3, keep_epochs=2)
    average_checkpoints(model, checkpoint.epoch_files())
    np.testing.assert_allclose(model.head.kernel.numpy(), np.mean(kernels[1:], 0), atol=1e-7)
    with pytest.raises(InputError, match="frozen weights"):
        average_checkpoints(Toy(frozen_seed=1), checkpoint.epoch_files())
    with pytest.raises(InputError, match="list of checkpoint files"):
        average_checkpoints(model, [])
