"""The tokenizers that a config may name. The table is fixed, so a preset cannot run code."""

from kasr.text.byte_pairs import BytePairTokenizer
from kasr.text.phonemes import PhonemeTokenizer
from kasr.text.spelling import ByteTokenizer, GraphemeTokenizer, WordTokenizer
from kasr.text.subwords import SubwordTokenizer
from kasr.text.tokenizer import Tokenizer
from kasr.text.units import UnitTokenizer

KINDS: dict[str, type[Tokenizer]] = {
    cls.kind: cls
    for cls in (
        GraphemeTokenizer,
        WordTokenizer,
        SubwordTokenizer,
        ByteTokenizer,
        BytePairTokenizer,
        PhonemeTokenizer,
        UnitTokenizer,
    )
}
