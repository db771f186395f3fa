"""Training the encoders, the CTC head and the speller on cached features.

Three hints from the alignments, used only here, make a few minutes enough: the encoder names the
word at each frame, CTC stays blank in silence, and attention falls on the word being spelled.
"""

from pathlib import Path

import keras
import numpy as np
from keras import ops

from kasr import layers
from kasr.hub.weights import Weights
from kasr.models import variables
from kasr.models.audio_visual import AudioVisual
from kasr.training.schedule import warmup_cosine
from tools.audio_visual import ears, labels, lips
from tools.audio_visual.rows import Rows

SETTINGS = {
    "lips": lips.OPTIONS,
    "ears": ears.WIDTH,
    "encoder": {"units": 64, "dropout": 0.15},
    "speller": {
        "width": 96,
        "embedding_width": 24,
        "attention_options": {"width": 32, "reach": 10},
        "token_dropout": 0.1,
    },
    "spec_augment": {"time_share": 0.04, "time_span": 3, "channel_share": 0.08, "channel_span": 8},
    "ctc_weight": 0.5,
}
_STEPS = 250


class Hinted(AudioVisual):
    def build(self, input_shape) -> None:
        if not self.built:
            self.namer = layers.CTCHead(len(labels.WORDS), name="namer")
            self.namer.build((None, None, self.encoder.width))
        super().build(input_shape)

    def call(self, inputs, training=False):
        lengths = inputs["sample_lengths"]
        encoded = self.fuse({k: inputs[k] for k in self.frontend.widths}, lengths, training)
        outputs = {"lengths": lengths, "words": self.namer(encoded[..., :-1])}
        return outputs | self.teach(encoded, inputs, training)

    def row_losses(self, inputs, outputs):
        rows, usable = super().row_losses(inputs, outputs)
        places, time = inputs["places"], ops.shape(inputs["places"])[1]
        inside = ops.cast(layers.basic.length_mask(outputs["lengths"], time), "float32")
        named = ops.sum(outputs["words"] * ops.one_hot(inputs["words"], len(labels.WORDS)), -1)
        near_speech = ops.max_pool(ops.cast(places > 0, "float32")[..., None], 5, 1, "same")[..., 0]
        blank = outputs["ctc_log_probs"][:, 0, :, 0] * (1 - near_speech)
        on_word = ops.cast(inputs["token_places"][:, :, None] == places[:, None], "float32")
        aimed = ops.log(ops.sum(outputs["alignments"][:, 0, :-1] * on_word, axis=-1) + 0.01)
        aimed = ops.sum(aimed * ops.cast(inputs["tokens"] > 0, "float32"), axis=1)
        hints = ops.sum((0.2 * named + 0.2 * blank) * inside, axis=1) + 0.1 * aimed
        return rows | {"loss": rows["loss"] - hints}, usable


def train(fusion: str, rows: Rows, epochs: int, work: Path, video: Weights | None) -> Weights:
    """The others start from the `video` model, which already spells, and learn to listen."""
    model = Hinted(rows.tokenizer, fusion, **SETTINGS)
    model.frontend.trainable = False
    for name, variable in variables.named(model).items() if video else ():
        if (known := video.get("video/" + name.partition("/")[2])) is not None:
            # Early fusion's projection has rows for the sound too, which come first.
            variable.assign(np.concatenate([variable.numpy()[: -len(known)], known]))
    schedule = warmup_cosine(4e-3, epochs * _STEPS, 0.05)
    optimizer = keras.optimizers.AdamW(schedule, 0.05, beta_2=0.98, global_clipnorm=1.0)
    model.compile(optimizer=optimizer, jit_compile=True)
    backup = keras.callbacks.BackupAndRestore(work / fusion)
    model.fit(
        iter(rows),
        epochs=epochs,
        steps_per_epoch=_STEPS,
        shuffle=False,
        callbacks=[backup],
        verbose=2,
    )
    tensors = variables.export(model)
    return {k: v for k, v in tensors.items() if not k.startswith(("frontend/", "namer/"))}
