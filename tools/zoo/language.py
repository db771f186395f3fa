"""The recurrent language model."""

import random
from collections.abc import Sequence
from pathlib import Path

import keras

from kasr.models import RecurrentLM
from kasr.text import Tokenizer
from kasr.training import Checkpoint, warmup_cosine

_HELD_OUT = 200  # One sentence in so many.


def train(tokenizer: Tokenizer, sentences: Sequence[str], epochs: int, folder: Path) -> RecurrentLM:
    lm = RecurrentLM(tokenizer, width=512)
    data = lm.dataset(
        [text for i, text in enumerate(sentences) if i % _HELD_OUT],
        batch_tokens=4096,
        max_tokens=160,
    )
    rate = warmup_cosine(6e-3, epochs * len(data), warmup_share=0.02)
    lm.compile(keras.optimizers.AdamW(rate, weight_decay=0.02, beta_2=0.98, global_clipnorm=1.0))
    held_out = lm.dataset(sentences[::_HELD_OUT])
    lm.fit(data, validation_data=held_out, epochs=epochs, callbacks=[Checkpoint(folder, data)])
    return lm


def sample(sentences: Sequence[str], characters: int) -> list[str]:
    """A random part of about that size. One pass over more text beats two over less."""
    share, rng = characters / sum(map(len, sentences)), random.Random(0)
    return [text for text in sentences if rng.random() < share]
