"""Keras layers for speech. They know nothing of files, tokens or presets."""

from kasr.layers.adapter import Adapter
from kasr.layers.alignments import (
    AdditiveAttention,
    DotAttention,
    LocationAttention,
    MonotonicChunkAttention,
)
from kasr.layers.attention import MultiHeadAttention, attention_bias
from kasr.layers.basic import FeedForward, LayerNorm, Linear
from kasr.layers.chunk_mask import FULL_CONTEXT, ChunkMask, Timeline
from kasr.layers.conformer import ConformerBlock, ConformerEncoder
from kasr.layers.convolution import CausalConvolution, ConvolutionalPositions
from kasr.layers.ctc import CTCCompressor, CTCHead
from kasr.layers.decoder import TransformerDecoder
from kasr.layers.emissions import GaussianMixtures, ScaledLikelihoods
from kasr.layers.features import FeatureFrontEnd
from kasr.layers.filterbank import Filterbank, FilterbankFrontEnd, Spectrogram, Subsampling
from kasr.layers.fusion import StreamEncoder, TickFrontEnd
from kasr.layers.lips import LipFrontEnd
from kasr.layers.listener import Halving, Listener, TruncatedAttention, truncated_mask
from kasr.layers.log_mel import LogMelFrontEnd
from kasr.layers.mfcc import MFCC
from kasr.layers.pitch import Pitch
from kasr.layers.recurrent import BLSTM, LSTM
from kasr.layers.spec_augment import SpecAugment
from kasr.layers.speller import Speller
from kasr.layers.time_delay import TimeDelayNetwork
from kasr.layers.transducer import TransducerDecoder, WindowedTransducerDecoder
from kasr.layers.transformer import TransformerEncoder
from kasr.layers.waveform import WaveformFrontEnd

__all__ = [
    "BLSTM",
    "FULL_CONTEXT",
    "LSTM",
    "MFCC",
    "Adapter",
    "AdditiveAttention",
    "CTCCompressor",
    "CTCHead",
    "CausalConvolution",
    "ChunkMask",
    "ConformerBlock",
    "ConformerEncoder",
    "ConvolutionalPositions",
    "DotAttention",
    "FeatureFrontEnd",
    "FeedForward",
    "Filterbank",
    "FilterbankFrontEnd",
    "GaussianMixtures",
    "Halving",
    "LayerNorm",
    "Linear",
    "LipFrontEnd",
    "Listener",
    "LocationAttention",
    "LogMelFrontEnd",
    "MonotonicChunkAttention",
    "MultiHeadAttention",
    "Pitch",
    "ScaledLikelihoods",
    "SpecAugment",
    "Spectrogram",
    "Speller",
    "StreamEncoder",
    "Subsampling",
    "TickFrontEnd",
    "TimeDelayNetwork",
    "Timeline",
    "TransducerDecoder",
    "TransformerDecoder",
    "TransformerEncoder",
    "TruncatedAttention",
    "WaveformFrontEnd",
    "WindowedTransducerDecoder",
    "attention_bias",
    "truncated_mask",
]
