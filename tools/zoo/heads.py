"""The heads on `u2_conformer`'s encoder, and how each is trained."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
from keras import ops

from kasr import models
from kasr.backend import Tensor
from kasr.layers.basic import indices, length_mask
from kasr.models.spelling import SpellingModel
from kasr.training import Checkpoint, warmup_cosine
from tools.zoo.encodings import Clip, Crops

_STEPS_AN_EPOCH = 200


class Plan(NamedTuple):
    family: type[models.EncoderModel]
    settings: Mapping[str, Any]
    epochs: int = 0
    shapes: Sequence[Sequence[int]] = ((24, 96),)
    """The rows and frames of batches."""


_ADAPTER = {"width": 128, "depth": 2, "dropout": 0.1}
_TRANSDUCER = {"adapter": _ADAPTER, "transducer": {"width": 192, "token_dropout": 0.1}}
_WITH_PRIOR = {"adapter": _ADAPTER, "transducer": {"width": 192, "prior": True}}
_SPELLER = {"width": 192, "token_dropout": 0.15}

PLANS = {
    "ctc_conformer": Plan(models.CTC, {}),
    "rna_conformer": Plan(models.RNA, _TRANSDUCER, 10),
    "rnnt_conformer": Plan(models.RNNT, _WITH_PRIOR, 8),
    "neural_transducer": Plan(models.NeuralTransducer, _TRANSDUCER, 15),
    "mocha": Plan(
        models.MoChA,
        {
            "adapter": _ADAPTER,
            "speller": _SPELLER | {"advance": True, "attention_options": {"width": 32}},
        },
        10,
    ),
    "las": Plan(
        models.LAS,
        {
            "adapter": _ADAPTER | {"depth": 0},
            "listener": {"width": 96, "depth": 1, "halvings": 1},
            "speller": _SPELLER
            | {"window": [4, 30], "attention_options": {"width": 48, "reach": 24}},
        },
        12,
        ((24, 96), (24, 96), (10, 256)),
    ),
}


class Head(keras.Model):
    """A model's own layers, without its encoder. It is fed that encoder's output."""

    def __init__(self, model: models.EncoderModel) -> None:
        super().__init__()
        shared = (model.frontend, model.spec_augment, model.encoder, model.ctc)
        self.own = [layer for layer in model.layers if layer not in shared]
        self.whole = lambda: model  # As an attribute, its weights would be this model's too.
        self.built = True

    def call(self, batch: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        heard = (ops.cast(batch[name], "float32") for name in ("encoded", "log_probs"))
        return self.whole().teach((*heard, batch["lengths"]), batch, training)

    def compute_loss(self, x, y=None, y_pred=None, sample_weight=None, training=True):
        total = ops.sum(self.whole().head_loss(x, y_pred))
        if isinstance(model := self.whole(), SpellingModel):
            total += _straying(model, x, y_pred["alignments"])
        return total / ops.cast(ops.sum(x["token_lengths"] + 1), "float32")


def _straying(model: SpellingModel, batch: Mapping[str, Tensor], alignments: Tensor) -> Tensor:
    """The cost of not attending where CTC begins each token (Inaguma et al. 2020).

    Left alone, attention takes most of a short run just to find the diagonal.
    """
    slots, counts = batch["onsets"] // model.geometry.stride, batch["token_lengths"]
    there = ops.sum(ops.where(indices(alignments.shape[2]) == slots[..., None], alignments, 0), -1)
    costs = ops.where(length_mask(counts, slots.shape[1]), -ops.log(there + 1e-8), 0)
    if not model.speller.is_monotonic:
        return 0.3 * ops.sum(costs)
    at_end = indices(slots.shape[1]) == counts[:, None]
    passed = 1 - ops.minimum(ops.sum(alignments, axis=-1), 1)
    return ops.sum(ops.where(at_end, -ops.log(passed + 1e-4), costs))


def train(model: models.EncoderModel, plan: Plan, clips: Sequence[Clip], folder: Path) -> None:
    crops, head = Crops(clips, plan.shapes, _STEPS_AN_EPOCH), Head(model)
    rate = warmup_cosine(4e-3, plan.epochs * len(crops), warmup_share=0.05)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.05, beta_2=0.98, global_clipnorm=1.0)
    stages = [plan.epochs]
    if isinstance(model, models.NeuralTransducer):
        stages.insert(0, plan.epochs * 2 // 3)
    for until in stages:
        if isinstance(model, models.NeuralTransducer):
            model.best_alignment = until == plan.epochs
        head.compile(optimizer)
        head.fit(crops, epochs=until, callbacks=[Checkpoint(folder, crops)], verbose=2)
