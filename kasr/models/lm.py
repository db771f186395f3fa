"""A recurrent language model."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import keras
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.layers.basic import part_of, serializable
from kasr.models import variables
from kasr.models.saving import PresetModel
from kasr.text import Tokenizer
from kasr.text.recurrent import RecurrentModel
from kasr.training.devices import sum_over_replicas
from kasr.training.sentences import SentenceDataset


@serializable
class RecurrentLM(PresetModel):
    """An LSTM that predicts a sentence's next token, for any beam search to take as `lm=`.

    Mikolov et al. 2010, "Recurrent Neural Network Based Language Model". Its loss is in nats a
    token, and token 0 starts and ends a sentence.

    Args:
        tokenizer: Characters, or the tokens of the recogniser that it is meant for.

    Example:
        >>> lm = RecurrentLM(model.tokenizer)
        >>> lm.compile(optimizer="adam")
        >>> lm.fit(lm.dataset("sentences.txt"))
        >>> model.transcribe("talk.mp3", lm=lm, lm_weight=0.5)
    """

    family = "rnn_lm"

    def __init__(
        self, tokenizer: Tokenizer, width: int = 512, embedding_width: int = 64, **kwargs: Any
    ) -> None:
        super().__init__(tokenizer, {"width": width, "embedding_width": embedding_width}, **kwargs)
        self.embedding = keras.layers.Embedding(
            tokenizer.size, embedding_width, "glorot_normal", **part_of(self, "embedding")
        )
        self.lstm = layers.LSTM(width, **part_of(self, "lstm"))
        self.logits = layers.Linear(tokenizer.size, **part_of(self, "logits"))
        self.build(None)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.embedding.build()
            self.lstm.build((None, self.embedding.output_dim))
            self.logits.build((None, self.lstm.units))

    def call(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The log-probabilities that predict each token and the end."""
        read = self.lstm(self.embedding(ops.pad(inputs["tokens"], [[0, 0], [1, 0]])))
        return ops.log_softmax(ops.cast(self.logits(read), "float32"))

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        lengths = x["token_lengths"]
        rows = losses.attention_loss(y_pred, x["tokens"], lengths)
        counts = ops.cast(ops.where(lengths > 0, lengths + 1, 0), "float32")
        return ops.sum(ops.where(lengths > 0, rows, 0.0)) / sum_over_replicas(ops.sum(counts))

    def dataset(
        self, source: Iterable[str] | str | os.PathLike[str], **options: Any
    ) -> SentenceDataset:
        """Batches of sentences, or of a file's lines. See `SentenceDataset` for the options."""
        return SentenceDataset(source, self.tokenizer, **options)

    def snapshot(self) -> RecurrentModel:
        """The weights as they are now."""
        return RecurrentModel(self.tokenizer, variables.export(self))
