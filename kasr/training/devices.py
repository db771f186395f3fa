"""What changes when several devices or processes train one model."""

import keras

from kasr import backend
from kasr.backend import Tensor


def is_first_process() -> bool:
    distribution = keras.distribution.distribution()
    return distribution is None or distribution.data_shard_id == 0


def sum_over_replicas(x: Tensor) -> Tensor:
    """Under `tf.distribute` a step sees only its share of a batch. On JAX it sees all of it."""
    if backend.name() != "tensorflow":
        return x
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context.all_reduce("SUM", x) if context and context.num_replicas_in_sync > 1 else x
