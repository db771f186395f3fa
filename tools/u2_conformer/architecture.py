"""What `u2_conformer` is before any training: wav2vec 2.0 inside a U2 model."""

from typing import Any

from kasr.hub.preset import foreign_weights
from kasr.models import U2, variables
from kasr.text import GraphemeTokenizer

BASE = {
    "converter": "wav2vec2",
    "repo": "facebook/wav2vec2-base-960h",
    "revision": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "file": "model.safetensors",
    "sha256": "8aa76ab2243c81747a1f832954586bc566090c83a0ac167df6f31f0fa917d74a",
}

TOKENS = ["<blank>", "<s>", "</s>", "<unk>", " ", *"etaonihsrdlumwcfgypbvk'xjqz"]

SETTINGS: dict[str, Any] = {
    "frontend": {"type": "waveform", "width": 768},
    "encoder": {
        "depth": 12,
        "block": {
            "heads": 12,
            "kernel_size": 15,
            "convolution_channels": 64,
            "macaron": False,
            "relative_positions": False,
            "pre_norm": False,
            "activation": "gelu",
            "dropout": 0.0,
        },
        # In frames of 20 ms: 320 ms of look-ahead here and 160 ms in the positional convolution.
        "chunk_mask": {
            "left_context": 256,
            "lookahead": 16,
            "dynamic_sizes": [8, 16, 32, 32, 32, 64],
            "full_context_share": 0.25,
        },
        "positions": {"kernel_size": 128, "groups": 16, "lookahead": 8},
    },
    "decoder": {"width": 192, "depth": 2, "heads": 4, "context": 32, "dropout": 0.0},
}


def converted_base(dtype: str = "float32") -> U2:
    """In full context its CTC output is the base's own. Its decoder is still random."""
    model = U2(GraphemeTokenizer(TOKENS, normalizer="english"), **SETTINGS, dtype=dtype)
    variables.assign(model, variables.export(model) | foreign_weights(BASE), BASE["repo"])
    return model
