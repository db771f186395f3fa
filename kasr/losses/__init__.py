"""Sequence losses that take true lengths and return one value for each text."""

from kasr.losses.attention import attention_loss
from kasr.losses.chain import chain_loss
from kasr.losses.ctc import ctc_feasible, ctc_loss
from kasr.losses.transducer import aligner_loss, transducer_loss

__all__ = [
    "aligner_loss",
    "attention_loss",
    "chain_loss",
    "ctc_feasible",
    "ctc_loss",
    "transducer_loss",
]
