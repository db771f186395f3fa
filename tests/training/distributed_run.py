"""One process of a run on several devices: KIND FOLDER [ADDRESS RANK]."""

import contextlib
import sys
from pathlib import Path

import keras

from kasr.training import Checkpoint, ValidationWER
from tests.compiling import unoptimised
from tests.models import tiny


def fit(folder):
    """Two epochs, of which the second is resumed from the first's checkpoint."""
    model = tiny.tiny(random=False)
    # Adam would blow rounding errors up, and hide a wrongly scaled gradient.
    model.compile(keras.optimizers.SGD(0.05, momentum=0.5))
    data = tiny.dataset(model, rows=2)
    callbacks = [Checkpoint(folder, data, every_steps=1), ValidationWER(data)]
    model.fit(data, callbacks=callbacks, verbose=0)
    tiny.nudge(model.ctc.weights)
    model.fit(data, epochs=2, callbacks=callbacks, verbose=0)
    return model


def main(kind, folder, address=None, rank="0"):
    scope = contextlib.nullcontext()
    if kind == "mirrored":
        import tensorflow as tf

        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], halves
        )
        scope = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope()
    else:
        if address:
            keras.distribution.initialize(address, 2, int(rank))
        distribution = keras.distribution.DataParallel()
        assert distribution.num_model_replicas == 2
        keras.distribution.set_distribution(distribution)
    with scope, unoptimised():
        fit(Path(folder) / "checkpoints").save_to_preset(Path(folder) / rank)


if __name__ == "__main__":
    main(*sys.argv[1:])
