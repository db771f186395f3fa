"""The heads on `u2_conformer`, on real speech."""

import numpy as np
import pytest

import kasr
from kasr import backend
from kasr.export import CachedModels
from kasr.hub.preset import Preset
from kasr.text import error_rates

HEADS = ("ctc_conformer", "rnnt_conformer", "rna_conformer", "neural_transducer", "mocha", "las")


@pytest.mark.any_backend
@pytest.mark.parametrize("name", HEADS)
def test_each_hears_a_clip_whole_and_live(name, speech, int8):
    recognizer, clip = kasr.from_preset(name, "int8"), speech["young_man"]
    shared = (CachedModels(Preset.open(own)).file("encode") for own in (name, "u2_conformer"))
    assert len(set(shared)) == 1
    for options in ({}, {"mode": "greedy"}, {"lm": "rnn_lm_en"}):
        heard = recognizer.transcribe(clip.path, **options).text
        assert error_rates(clip.text, heard).characters.rate < 5, options

    stream = recognizer.stream(640)
    blocks = np.array_split(np.pad(clip.samples, (0, 4000)), 9)
    partials = [stream.feed(block).text for block in blocks]
    assert any(text.startswith("he was not") and "man" not in text for text in partials)
    offline = recognizer.transcribe(np.concatenate(blocks), sample_rate=16000, chunk_ms=640)
    assert stream.finish().segments == offline.segments
    assert offline.text.endswith("young man")


@pytest.mark.skipif(backend.name() != "torch", reason="the others would compile the large encoder")
def test_a_new_head_keeps_the_encoder_and_saves_only_itself(speech, tmp_path):
    clip, base = speech["young_man"], kasr.from_preset("ctc_conformer")
    model = kasr.models.RNA.on(base, transducer={"prior": True})
    assert {weight.path.split("/")[1] for weight in model.trainable_weights} == {
        "adapter",
        "transducer",
    }
    model.save_to_preset(tmp_path, base="u2_conformer")
    assert (tmp_path / "model.safetensors").stat().st_size < 3e6
    # Before any training, the prior makes it CTC.
    heard = (
        own.transcribe(clip.path, mode="greedy").text for own in (kasr.from_preset(tmp_path), base)
    )
    assert len(set(heard)) == 1
