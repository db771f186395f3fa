"""Pictures of models that hear otherwise than `u2_conformer` does."""

import pytest

import kasr
from tests.models import audio_visual_cases, hmm_cases, tiny

pytestmark = pytest.mark.any_backend

TOKENIZER = kasr.text.train_tokenizer("word", ["up"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: tiny.tiny(frontend={"type": "features", "sample_rate": 8000}),
        lambda: audio_visual_cases.tiny(TOKENIZER, "audio"),
    ],
    ids=["8 kHz", "ticks"],
)
def test_times_are_the_recordings_whatever_the_model_reads(make):
    axes = kasr.plots.posteriors(make(), tiny.CLIP, start=1, end=2).axes[0]
    assert axes.lines[0].get_xdata()[[0, -1]] == pytest.approx([1, 2], abs=0.05)


def test_what_a_model_lacks_is_named():
    model = hmm_cases.FAMILIES["hmm_hybrid"](TOKENIZER)
    with pytest.raises(kasr.InputError, match="no CTC head"):
        kasr.plots.posteriors(model, tiny.CLIP)
    with pytest.raises(kasr.InputError, match="no encoder block -1"):
        kasr.plots.attention(model, tiny.CLIP)
