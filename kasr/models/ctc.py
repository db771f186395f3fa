"""An encoder and a CTC head alone."""

from typing import Any

from kasr.layers.basic import serializable
from kasr.models.encoding import EncoderModel
from kasr.text import Tokenizer


@serializable
class CTC(EncoderModel):
    """Each frame says a token or a blank, whatever the other frames say.

    Graves et al. 2006, "Connectionist Temporal Classification". The arguments are `EncoderModel`'s.

    Example:
        >>> kasr.from_preset("ctc_conformer").transcribe("talk.mp3", mode="greedy").text
    """

    family = "ctc"
    loss_parts = ()
    adjustable = ("training_chunks",)

    def __init__(self, tokenizer: Tokenizer, **kwargs: Any) -> None:
        super().__init__(tokenizer, {}, **kwargs)
        self.build(None)
