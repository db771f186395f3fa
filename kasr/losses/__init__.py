"""Sequence losses that take true lengths and return one value for each text."""

from kasr.losses.attention import attention_loss
from kasr.losses.ctc import ctc_feasible, ctc_loss

__all__ = ["attention_loss", "ctc_feasible", "ctc_loss"]
