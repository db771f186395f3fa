"""Text on its way into and out of a model: normalisers, tokenizers and error rates."""

from kasr.text.byte_pairs import BytePairTokenizer
from kasr.text.kneser_ney import train_ngrams
from kasr.text.lexicon import read_lexicon
from kasr.text.ngrams import NGramModel
from kasr.text.normalizers import get_normalizer
from kasr.text.phonemes import PhonemeTokenizer
from kasr.text.scoring import ErrorCounts, ErrorRates, error_rates
from kasr.text.spelling import ByteTokenizer, GraphemeTokenizer, WordTokenizer
from kasr.text.subwords import SubwordTokenizer
from kasr.text.tokenizer import BLANK, Tokenizer
from kasr.text.training import train_tokenizer
from kasr.text.units import UnitTokenizer
from kasr.text.words import join_words, split_words

__all__ = [
    "BLANK",
    "BytePairTokenizer",
    "ByteTokenizer",
    "ErrorCounts",
    "ErrorRates",
    "GraphemeTokenizer",
    "NGramModel",
    "PhonemeTokenizer",
    "SubwordTokenizer",
    "Tokenizer",
    "UnitTokenizer",
    "WordTokenizer",
    "error_rates",
    "get_normalizer",
    "join_words",
    "read_lexicon",
    "split_words",
    "train_ngrams",
    "train_tokenizer",
]
