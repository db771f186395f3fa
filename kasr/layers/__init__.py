"""Keras layers for speech. They know nothing of files, tokens or presets."""

from kasr.layers.attention import MultiHeadAttention, attention_bias
from kasr.layers.basic import FeedForward, LayerNorm, Linear
from kasr.layers.chunk_mask import FULL_CONTEXT, ChunkMask, Timeline
from kasr.layers.conformer import ConformerBlock, ConformerEncoder
from kasr.layers.convolution import CausalConvolution, ConvolutionalPositions
from kasr.layers.ctc import CTCCompressor, CTCHead
from kasr.layers.decoder import TransformerDecoder
from kasr.layers.filterbank import Filterbank, FilterbankFrontEnd, Subsampling
from kasr.layers.log_mel import LogMelFrontEnd
from kasr.layers.spec_augment import SpecAugment
from kasr.layers.transformer import TransformerEncoder
from kasr.layers.waveform import WaveformFrontEnd

__all__ = [
    "FULL_CONTEXT",
    "CTCCompressor",
    "CTCHead",
    "CausalConvolution",
    "ChunkMask",
    "ConformerBlock",
    "ConformerEncoder",
    "ConvolutionalPositions",
    "FeedForward",
    "Filterbank",
    "FilterbankFrontEnd",
    "LayerNorm",
    "Linear",
    "LogMelFrontEnd",
    "MultiHeadAttention",
    "SpecAugment",
    "Subsampling",
    "Timeline",
    "TransformerDecoder",
    "TransformerEncoder",
    "WaveformFrontEnd",
    "attention_bias",
]
