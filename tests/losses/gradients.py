"""A loss and its gradient from logits, on the running backend and in float64 PyTorch."""

import numpy as np
import pytest
from keras import ops

from kasr import backend
from tests.layers.helpers import on_arrays

torch = pytest.importorskip("torch")


def differentiated(loss):
    """`loss(log_probs, ...)` as a function from logits to the losses and their gradient.

    On TensorFlow it is one graph in which no size is known.
    """

    def forward(logits, *rest):
        losses = loss(ops.log_softmax(logits), *rest)
        return ops.sum(losses * _row_weights(ops, losses)), losses

    def with_torch(logits, *rest):
        total, losses = forward(logits.requires_grad_(), *rest)
        return losses, torch.autograd.grad(total, logits)[0]

    def with_jax(*arguments):
        import jax

        return jax.grad(forward, has_aux=True)(*arguments)[::-1]

    if backend.name() != "tensorflow":
        return on_arrays(with_jax if backend.name() == "jax" else with_torch)

    import tensorflow as tf

    @tf.function(autograph=False)
    def with_tensorflow(logits, *rest):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            total, losses = forward(logits, *rest)
        return losses, tape.gradient(total, logits)

    def shapeless(*arguments):
        specs = [tf.TensorSpec([None] * len(x.shape), x.dtype) for x in arguments]
        return with_tensorflow.get_concrete_function(*specs)(*arguments)

    return on_arrays(shapeless)


def in_float64(loss, logits, *rest):
    logits = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    losses = loss(logits.log_softmax(-1), *(torch.tensor(x.astype(np.int64)) for x in rest))
    (losses * _row_weights(torch, losses)).sum().backward()
    return losses.detach().numpy(), logits.grad.numpy()


def _row_weights(library, losses):
    """Unequal weights, so that a gradient which ignores the one flowing into it is caught."""
    return 1 / library.cumsum(library.ones_like(losses), 0)
