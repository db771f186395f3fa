"""The HMMs' entries for `test_families.py`. With no lexicon, letters stand for phones."""

from kasr.models.hmm import HybridHMM, TandemHMM

ENCODER = {"width": 16, "delays": [1]}

FAMILIES = {
    "hmm_hybrid": lambda tokenizer: HybridHMM(tokenizer, encoder=ENCODER),
    "hmm_tandem": lambda tokenizer: TandemHMM(
        tokenizer, encoder=ENCODER, mixtures={"components": 2, "dimensions": 4}
    ),
}
