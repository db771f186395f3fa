"""Manifests, batches, augmentation and callbacks for `model.fit`.

Names are imported when first used, so that reading a manifest does not import Keras.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kasr.training.augment import Augmentation
    from kasr.training.checkpoint import Checkpoint, average_checkpoints
    from kasr.training.dataset import SpeechDataset
    from kasr.training.manifest import Utterance, read_manifest
    from kasr.training.schedule import warmup_cosine
    from kasr.training.validation import ValidationWER

__all__ = [
    "Augmentation",
    "Checkpoint",
    "SpeechDataset",
    "Utterance",
    "ValidationWER",
    "average_checkpoints",
    "read_manifest",
    "warmup_cosine",
]

_MODULES = {
    "Augmentation": "augment",
    "Checkpoint": "checkpoint",
    "SpeechDataset": "dataset",
    "Utterance": "manifest",
    "ValidationWER": "validation",
    "average_checkpoints": "checkpoint",
    "read_manifest": "manifest",
    "warmup_cosine": "schedule",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
