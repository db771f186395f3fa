"""Whisper: a Transformer that reads half a minute at a time, and writes as people do."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import keras
import numpy as np
from keras import ops

from kasr import layers, losses
from kasr.backend import Tensor
from kasr.errors import InputError
from kasr.layers.basic import part_of, serializable
from kasr.models.base import SpeechModel
from kasr.recognition.prompted import PromptedGeometry, Prompts
from kasr.text import Tokenizer
from kasr.training.corpus import Corpus
from kasr.training.dataset import SpeechDataset


@serializable
class Whisper(SpeechModel):
    """An encoder and an attention decoder that is prompted with a language and a task.

    Radford et al. 2022, "Robust Speech Recognition via Large-Scale Weak Supervision". It trains in
    `decoding["language"]`, or, if that is not set, in the language that it detects in each clip.

    Args:
        tokenizer: One that has Whisper's special tokens.
        frontend, encoder, decoder: Options of `LogMelFrontEnd`, `TransformerEncoder` and
            `TransformerDecoder`.
        multilingual: Whether the prompt names a language and a task.
        alignment_heads: The `[block, head]` pairs whose attention follows the speech. By default,
            all those in the decoder's later half.
        suppressed: Tokens that a search never writes.

    Example:
        >>> kasr.from_preset("whisper_base").transcribe("interview.mp3", language="fr").text
    """

    family = "whisper"
    loss_parts = ()

    def __init__(
        self,
        tokenizer: Tokenizer,
        frontend: Mapping[str, Any],
        encoder: Mapping[str, Any],
        decoder: Mapping[str, Any],
        multilingual: bool = True,
        alignment_heads: Sequence[Sequence[int]] | None = None,
        suppressed: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        parts = {"frontend": frontend, "encoder": encoder, "decoder": decoder}
        writing = {"multilingual": multilingual, "suppressed": suppressed}
        super().__init__(
            tokenizer, parts | writing | {"alignment_heads": alignment_heads}, **kwargs
        )
        self.prompts = Prompts.of(tokenizer.tokens, multilingual)
        self.frontend = layers.LogMelFrontEnd(**frontend, **part_of(self, "frontend"))
        self.encoder = layers.TransformerEncoder(**encoder, **part_of(self, "encoder"))
        self.decoder = layers.TransformerDecoder(
            tokenizer.size,
            **{"dropout": 0.0, **decoder},
            memory_positions=False,
            tied_embeddings=True,
            start_token=self.prompts.start,
            **part_of(self, "decoder"),
        )
        self.build(None)

    def build(self, input_shape: Any) -> None:
        if not self.built:
            self.frontend.build((None, None))
            for layer in (self.encoder, self.decoder):
                layer.build((None, None, self.frontend.width))

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        """The prompted text, and the log-probabilities that predict it and its end."""
        memory = self.encode(inputs["samples"], inputs["sample_lengths"])
        prompt = self._prompt(inputs["sample_lengths"], memory)
        tokens = ops.concatenate([prompt, ops.cast(inputs["tokens"], "int32")], axis=1)
        return {"tokens": tokens, "log_probs": self.decoder.attend(tokens, memory)[0]}

    def _prompt(self, lengths: Tensor, memory: Sequence[Tensor]) -> Tensor:
        zeros, language = ops.cast(lengths[:, None] * 0, "int32"), self.decoding.get("language")
        self.prompts.check(language)
        if language or not self.prompts.languages:
            return ops.add(zeros, np.array(self.prompts.asking_for(language or "en"), np.int32))
        first, opening = self.prompts.start + 1, self.decoder.attend(zeros, memory)[0][:, :1]
        detected = ops.argmax(opening[..., first : first + len(self.prompts.languages)], axis=-1)
        rest = ops.add(
            zeros, np.array([self.prompts.transcribe, self.prompts.no_timestamps], np.int32)
        )
        return ops.concatenate([ops.cast(detected, "int32") + first, rest], axis=1)

    def row_losses(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> tuple[dict[str, Tensor], Tensor]:
        tokens, counts = outputs["tokens"], inputs["token_lengths"]
        # The first prediction is also how the model says that nobody speaks.
        first = ops.where(counts[:, None] == 0, self.prompts.no_speech, tokens[:, :1])
        targets = ops.concatenate([first, tokens[:, 1:]], axis=1)
        counts = counts + len(self.prompts.asking_for("en"))
        loss = losses.attention_loss(outputs["log_probs"], targets, counts)
        return {"loss": loss}, inputs["sample_lengths"] > 0

    def dataset(self, source: Corpus, **options: Any) -> SpeechDataset:
        """Every clip costs as much as the longest could, so batches are of a few rows."""
        heard = self.frontend.frames * self.geometry.frame_seconds
        options["max_seconds"] = min(options.get("max_seconds", heard), heard)
        return super().dataset(source, **{"max_rows": 4} | options)

    def frame_count(self, num_samples: int) -> int:
        """A text needs a frame for each token, and has to fit the decoder beside its prompt."""
        return min(super().frame_count(num_samples), self.geometry.longest_text - 4)

    def pretrained_layers(self) -> list[keras.Layer]:
        return [self.frontend, self.encoder, self.decoder]

    def with_tokenizer(self, tokenizer: Tokenizer, blocks: int | None = None) -> NoReturn:
        raise InputError("Whisper's tokens already write any text, so it takes no others.")

    # The rest is `kasr.recognition.prompted.PromptedNetwork`.

    @property
    def geometry(self) -> PromptedGeometry:
        settings = self.settings()
        return PromptedGeometry(
            sample_rate=self.sample_rate,
            hop=self.frontend.hop,
            frames=self.frontend.frames,
            longest_text=settings["decoder"]["learned_positions"],
            multilingual=settings["multilingual"],
            suppressed=settings["suppressed"],
            decoder_cache=self.decoder.cache_shapes(),
        )

    def encode(self, samples: Tensor, lengths: Tensor) -> Sequence[Tensor]:
        return self.decoder.project(self.encoder(self.frontend(samples, lengths)[0])[0])

    def decoder_step(
        self, tokens: Tensor, index: Tensor, *memory_and_cache: Tensor
    ) -> Sequence[Tensor]:
        half = len(memory_and_cache) // 2
        memory, cache = memory_and_cache[:half], memory_and_cache[half:]
        log_probs, next_cache = self.decoder.step(tokens, index, memory, None, cache)
        return log_probs, *next_cache

    def attend(self, tokens: Tensor, *memory: Tensor) -> Sequence[Tensor]:
        log_probs, maps = self.decoder.attend(tokens, memory)
        later = [
            (b, h) for b in range(len(maps) // 2, len(maps)) for h in range(self.decoder.heads)
        ]
        heads = [maps[b][:, h, :-1] for b, h in self.settings()["alignment_heads"] or later]
        scores = ops.take_along_axis(log_probs[:, :-1], tokens[..., None], axis=-1)[..., 0]
        return scores, ops.stack(heads, axis=1)
