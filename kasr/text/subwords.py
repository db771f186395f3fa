"""Subwords, through SentencePiece."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from kasr.errors import InputError
from kasr.text.tokenizer import BLANK, Tokenizer


class SubwordTokenizer(Tokenizer):
    """The pieces of a SentencePiece model (Kudo and Richardson, 2018), after the blank.

    `model` is the content of a `.model` file. Its piece `i` is token `i + 1`.
    """

    kind = "subword"

    def __init__(self, model: bytes, normalizer: str = "basic") -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor()
        try:
            self._pieces.load_from_serialized_proto(model)
        except RuntimeError as error:
            raise InputError("This is not a SentencePiece model.") from error
        self._model = model
        pieces = self._pieces.id_to_piece(list(range(len(self._pieces))))
        super().__init__([BLANK, *pieces], normalizer)

    @classmethod
    def train(cls, texts: Sequence[str], size: int, normalizer: str) -> "SubwordTokenizer":
        """Learns at most `size` pieces, the blank included, from normalised texts."""
        from sentencepiece import SentencePieceTrainer

        smallest = len(set("".join(texts)) | {" "}) + 2  # With "<blank>" and "<unk>".
        if size < smallest:
            raise InputError(f"The characters of these texts alone need size={smallest} or more.")
        model = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",  # With few distinct words, "unigram" learns little but letters.
            vocab_size=size - 1,
            hard_vocab_limit=False,
            character_coverage=1.0,
            max_sentence_length=2**30,
            normalization_rule_name="identity",
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue(), normalizer)

    def _arguments(self) -> dict[str, Any]:
        return {"model": base64.b64encode(self._model).decode()}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Tokenizer:
        return super()._from_arguments(arguments | {"model": base64.b64decode(arguments["model"])})

    def _split(self, text: str) -> list[str]:
        # A run of unknown characters comes back as one piece.
        pieces = self._pieces.encode(text, out_type=str)
        return [token for piece in pieces for token in ([piece] if piece in self._ids else piece)]

    def _spell(self, token: str) -> bytes:
        if self._pieces.is_byte(self._ids[token] - 1):
            return bytes.fromhex(token[3:5])
        return token.replace("▁", " ").encode()
