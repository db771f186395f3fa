"""Reads a wav2vec 2.0 CTC checkpoint, in the layout of Transformers, as kasr's weights."""

import re
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from kasr.errors import PresetError

_BLOCK = r"encoder\.layers\.(\d+)\."
_RENAMES = {
    r"feature_extractor\.conv_layers\.0\.(?:conv|layer_norm)": "frontend/filters",
    r"feature_extractor\.conv_layers\.(\d+)\.conv": r"frontend/convolution_\1",
    r"feature_projection\.layer_norm": "frontend/norm",
    r"feature_projection\.projection": "frontend/projection",
    r"encoder\.pos_conv_embed\.conv": "encoder/positions",
    r"encoder\.layer_norm": "encoder/positions/norm",
    _BLOCK + r"attention\.q_proj": r"encoder/block_\1/attention/query",
    _BLOCK + r"attention\.k_proj": r"encoder/block_\1/attention/key",
    _BLOCK + r"attention\.v_proj": r"encoder/block_\1/attention/value",
    _BLOCK + r"attention\.out_proj": r"encoder/block_\1/attention/merge",
    _BLOCK + r"layer_norm": r"encoder/block_\1/attention_norm",
    _BLOCK + r"feed_forward\.intermediate_dense": r"encoder/block_\1/feed_forward/expand",
    _BLOCK + r"feed_forward\.output_dense": r"encoder/block_\1/feed_forward/contract",
    _BLOCK + r"final_layer_norm": r"encoder/block_\1/final_norm",
    r"lm_head": "ctc/logits",
}


def convert(path: Path) -> dict[str, np.ndarray]:
    tensors = {name.removeprefix("wav2vec2."): value for name, value in load_file(path).items()}
    tensors.pop("masked_spec_embed", None)  # Only pre-training uses it.
    positions = "encoder.pos_conv_embed.conv.weight"
    direction, length = tensors.pop(f"{positions}_v"), tensors.pop(f"{positions}_g")
    norms = np.sqrt(np.square(direction, dtype=np.float64).sum((0, 1), keepdims=True))
    tensors[positions] = (length * direction / norms).astype(np.float32)
    return dict(_convert_tensor(name, value, path) for name, value in tensors.items())


def _convert_tensor(name: str, value: np.ndarray, path: Path) -> tuple[str, np.ndarray]:
    module, kind = name.rsplit(".", 1)
    for pattern, replacement in _RENAMES.items():
        if match := re.fullmatch(pattern, module):
            layer = match.expand(replacement)
            break
    else:
        raise PresetError(f"{path}: {name} is not a tensor of a wav2vec 2.0 base model.")
    if module.endswith("layer_norm"):
        return f"{layer}/{'gamma' if kind == 'weight' else 'beta'}", value
    if kind == "bias":
        return f"{layer}/bias", value
    kernel = value.T  # (taps, inputs, outputs) or (inputs, outputs)
    if layer.startswith("frontend"):
        kernel = kernel.reshape(-1, kernel.shape[-1])
    return f"{layer}/kernel", np.ascontiguousarray(kernel)
