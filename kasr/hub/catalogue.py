"""The presets that are installed with kasr, and the files that any preset has."""

import json
from pathlib import Path
from typing import Any

CONFIG, TOKENIZER, WEIGHTS, CARD = "config.json", "tokenizer.json", "model.safetensors", "README.md"
DEFAULT = "u2_conformer"
NGRAMS, RECURRENT_LM = "ngrams.npz", "recurrent_lm.safetensors"


def folders() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries the presets inside the package; a checkout has them beside it.
    root = package / "presets" if (package / "presets").is_dir() else package.parent / "presets"
    found = (config.parent for config in root.glob(f"*/{CONFIG}"))
    return {path.name: path for path in sorted(found, key=lambda p: (p.name != DEFAULT, p.name))}


def list_presets() -> list[dict[str, Any]]:
    """The name, family, default decoding and description of each bundled preset."""
    configs = {name: json.loads((path / CONFIG).read_bytes()) for name, path in folders().items()}
    return [
        {
            "name": name,
            "family": config["family"],
            "decoding": config["decoding"],
            **config["about"],
        }
        for name, config in configs.items()
    ]
