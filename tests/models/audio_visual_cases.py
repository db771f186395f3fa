"""The smallest audio-visual models, for `test_families.py`."""

from functools import partial

from kasr.models.audio_visual import AudioVisual


def tiny(tokenizer, fusion="early", **settings):
    defaults = {
        "lips": {"channels": 1, "region": [44, 52, 44, 52]},
        "encoder": {"units": 4, "depth": 1},
        "speller": {
            "width": 8,
            "embedding_width": 4,
            "attention_options": {"width": 4, "reach": 2},
        },
    }
    return AudioVisual(tokenizer, fusion, **defaults | settings)


FAMILIES = {"av_early_fusion": tiny, "av_late_fusion": partial(tiny, fusion="late", adaptation=1.0)}
