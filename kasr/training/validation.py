"""Error rates on held-out speech while training."""

import warnings
from typing import Any

import keras

from kasr.errors import InputError
from kasr.recognition.evaluation import Evaluation, evaluate
from kasr.recognition.options import Options
from kasr.training.corpus import Corpus, gather
from kasr.training.dataset import SpeechDataset


class ValidationWER(keras.callbacks.Callback):
    """Adds `val_wer` and `val_cer`, in percent, to the logs of each epoch.

    List it before the callbacks that read them, and give those `mode="min"`.

    Args:
        data: A dataset, or anything that `model.dataset` takes. Given a manifest, rows that the
            tokenizer cannot write are scored too.
        sample_rate: The rate of audio that is given as samples.
        chunk_ms: Hear the audio in chunks, as a stream would. By default, in full context.
        options: See `kasr.Options`. The mode is "greedy", the fastest, unless another is given.
    """

    def __init__(
        self,
        data: SpeechDataset | Corpus,
        *,
        sample_rate: int | None = None,
        chunk_ms: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.utterances = (
            data.utterances if isinstance(data, SpeechDataset) else gather(data, sample_rate)
        )
        self.chunk_ms, self.options = chunk_ms, {"mode": "greedy", **options}
        # Refuse now what would otherwise fail after a whole epoch.
        Options.of(self.options)
        if not self.utterances:
            raise InputError("There are no recordings to validate on.")

    def measure(self, model: keras.Model) -> Evaluation:
        return evaluate(model.recognizer, self.utterances, self.chunk_ms, **self.options)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        # On JAX, reading `self.model` brings the trained weights back into it.
        result = self.measure(self.model)
        for problem in result.problems:
            warnings.warn(f"Counted as errors: {problem}", stacklevel=1)
        logs.update(val_wer=result.wer, val_cer=result.cer)
