"""The learning rate of a run."""

from keras.optimizers.schedules import CosineDecay

from kasr.errors import InputError


def warmup_cosine(peak: float, steps: int, warmup_share: float = 0.1) -> CosineDecay:
    """Rises to `peak`, then falls to a fiftieth of it.

    `steps` is `epochs * len(dataset)`: Keras counts batches, also when it accumulates gradients.
    """
    if peak <= 0 or steps < 1 or not 0 <= warmup_share < 1:
        raise InputError("peak and steps must be above 0, and warmup_share from 0 to under 1.")
    warmup = int(steps * warmup_share)
    # Starting at zero would waste the first step.
    return CosineDecay(
        peak / (warmup + 1), steps - warmup, alpha=0.02, warmup_target=peak, warmup_steps=warmup
    )
