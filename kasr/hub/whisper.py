"""Reads a Whisper checkpoint in the layout of Transformers.

kasr ends a text with token 0, so "<|endoftext|>" and Whisper's token 0, "!", change places.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from kasr.errors import PresetError
from kasr.hub.foreign import Contents
from kasr.hub.weights import Weights
from kasr.text.byte_pairs import BytePairTokenizer
from kasr.text.tokenizer import BLANK

_CONFIG, _GENERATION, _WEIGHTS = "config.json", "generation_config.json", "model.safetensors"
_TOKENIZER, _VOCABULARY, _ADDED = "tokenizer.json", "vocab.json", "added_tokens.json"
FILES = (_CONFIG, _GENERATION, _WEIGHTS, _TOKENIZER, _VOCABULARY, _ADDED)

_PARTS = {
    r"^encoder\.conv1$": "frontend.first",
    r"^encoder\.conv2$": "frontend.second",
    r"^(decoder\..*)final_layer_norm$": r"\1norm_2",
    r"(final|encoder_attn)_layer_norm$": "norm_1",
    r"self_attn_layer_norm$": "norm_0",
    r"layer_norm$": "norm",
    r"layers\.": "block_",
    r"self_attn": "attention",
    r"encoder_attn": "memory_attention",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "merge",
    r"fc1": "feed_forward.expand",
    r"fc2": "feed_forward.contract",
}
_TABLES = {
    "encoder.embed_positions.weight": "frontend/positions",
    "decoder.embed_positions.weight": "decoder/positions",
    "decoder.embed_tokens.weight": "decoder/embedding/embeddings",
}


def recognises(path: Path) -> bool:
    try:
        return _json(path / _CONFIG)["model_type"] == "whisper"
    except (OSError, ValueError, LookupError, TypeError):
        return False


def read(path: Path) -> Contents:
    names = _token_names(path)
    order = _order(names)
    tokenizer = BytePairTokenizer([BLANK, *(names[token] for token in order[1:])])
    return Contents(_config(path, names, order), tokenizer, lambda: _weights(path, order))


def _config(path: Path, names: list[str], order: np.ndarray) -> dict[str, Any]:
    given = _json(path / _CONFIG)
    given |= _json(path / _GENERATION) if (path / _GENERATION).exists() else {}
    if given.get("scale_embedding") or not given.get("tie_word_embeddings", True):
        raise ValueError("its token embeddings are scaled or untied, and Whisper's are neither")

    def stack(part: str) -> dict[str, Any]:
        sizes = {"depth": "layers", "heads": "attention_heads", "hidden_width": "ffn_dim"}
        options = {ours: given[f"{part}_{theirs}"] for ours, theirs in sizes.items()}
        return options | {"activation": given.get("activation_function", "gelu")}

    width = given["d_model"]
    multilingual = given.get("is_multilingual", len(names) != 51_864)
    model = {
        "frontend": {
            "width": width,
            "bins": given["num_mel_bins"],
            "frames": given["max_source_positions"],
        },
        "encoder": stack("encoder"),
        "decoder": stack("decoder")
        | {"width": width, "learned_positions": given["max_target_positions"]},
        "multilingual": multilingual,
        "alignment_heads": given.get("alignment_heads"),
        "suppressed": sorted(int(order[token]) for token in given.get("suppress_tokens") or ()),
    }
    decoding: dict[str, Any] = {"mode": "beam", "beam_size": 5}
    # Fine-tuning for one language leaves its code, "<|code|>" or its English name here.
    code = str(given.get("language")).strip("<|>")
    if multilingual and f"<|{code}|>" in names:
        decoding["language"] = code
    about = {"description": "A Whisper checkpoint."} | (
        {} if multilingual else {"language": ["en"]}
    )
    return {"family": "whisper", "model": model, "decoding": decoding, "about": about}


def _weights(path: Path, order: np.ndarray) -> Weights:
    import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.

    if not (path / _WEIGHTS).exists():
        raise PresetError(
            f"{path} has no {_WEIGHTS}. Have Transformers save the model as that one file: "
            'save_pretrained(folder, max_shard_size="20GB").'
        )
    converted: Weights = {}
    for name, stored in load_file(path / _WEIGHTS).items():
        name, value = name.removeprefix("model."), stored.astype(np.float32, copy=False)
        if name in _TABLES:
            converted[_TABLES[name]] = value
        elif name != "proj_out.weight":  # A copy of the token embeddings.
            converted |= _layer_tensors(name, value)
    embeddings = _TABLES["decoder.embed_tokens.weight"]
    return converted | {embeddings: converted[embeddings][order]}


def _layer_tensors(name: str, value: np.ndarray) -> Weights:
    module, _, kind = name.rpartition(".")
    for pattern, replacement in _PARTS.items():
        module = re.sub(pattern, replacement, module)
    layer = module.replace(".", "/")
    if "norm" in layer:
        return {f"{layer}/{'gamma' if kind == 'weight' else 'beta'}": value}
    if kind != "weight":
        return {f"{layer}/{kind}": value}
    tensors = {f"{layer}/kernel": np.ascontiguousarray(value.T.reshape(-1, len(value)))}
    if layer.endswith("/key"):  # Whisper leaves this bias out, since a softmax cancels it.
        tensors[f"{layer}/bias"] = np.zeros(len(value), np.float32)
    return tensors


def _token_names(path: Path) -> list[str]:
    if (path / _TOKENIZER).exists():
        stored = _json(path / _TOKENIZER)
        ids = stored["model"]["vocab"] | {t["content"]: t["id"] for t in stored["added_tokens"]}
    else:
        ids = _json(path / _VOCABULARY) | _json(path / _ADDED)
    names = {token: name for name, token in ids.items()}
    # Older files do not list the timestamps.
    return [names.get(i, f"<|{i}|>") for i in range(_json(path / _CONFIG)["vocab_size"])]


def _order(names: list[str]) -> np.ndarray:
    """From kasr's ids to Whisper's, and back."""
    order, end = np.arange(len(names)), names.index("<|endoftext|>")
    order[[0, end]] = end, 0
    return order


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
