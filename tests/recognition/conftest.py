import numpy as np
import pytest

import kasr
from kasr.models import variables
from kasr.text import train_tokenizer


def random_model(frontend, **options):
    """Tiny, with every weight drawn afresh: some start at zero, and would hide mistakes."""
    model = kasr.models.U2(
        train_tokenizer("grapheme", ["ab"]),
        frontend={"width": 16, "channels": 8, "type": frontend},
        encoder={
            "depth": 2,
            "block": {"heads": 2, "kernel_size": 3},
            "chunk_mask": {"left_context": 12, "lookahead": 3},
            "positions": {"kernel_size": 8, "groups": 2, "lookahead": 2},
        },
        decoder={"width": 16, "depth": 1, "heads": 2},
        **options,
    )
    rng, tensors = np.random.default_rng(0), variables.export(model)
    for name, value in tensors.items():
        if name.endswith("kernel"):
            value[:] = rng.normal(0, 1.5 * np.prod(value.shape[:-1]) ** -0.5, value.shape)
        elif name.endswith(("bias", "embeddings")):
            value[:] = rng.normal(0, 0.1, value.shape)
    tensors["decoder/logits/bias"][:2] = -4  # Or its best text would be empty, or all spaces.
    variables.assign(model, tensors, "random")
    return model


@pytest.fixture(scope="package")
def tiny():
    return random_model("waveform")
