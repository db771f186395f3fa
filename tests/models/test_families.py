"""What every family of recognisers promises. A new one only has to be listed."""

import random
from types import SimpleNamespace

import keras
import numpy as np
import pytest

import kasr
from kasr.media.reader import Reader
from kasr.models import variables
from kasr.recognition.frames import stack
from kasr.text import train_tokenizer
from tests.layers.helpers import on_arrays
from tests.models import audio_visual_cases, family_cases, hmm_cases, tiny

FAMILIES = family_cases.FAMILIES | hmm_cases.FAMILIES | audio_visual_cases.FAMILIES


@pytest.mark.any_backend
def test_every_family_is_listed():
    tokenizer = tokenizer_for("")
    listed = {
        make(tokenizer if "hmm" not in name else tokenizer_for(name)).family
        for name, make in FAMILIES.items()
    }
    assert listed == kasr.models.FAMILIES.keys() - {"whisper", "rnn_lm"}


def tokenizer_for(name):
    return train_tokenizer("word" if "hmm" in name else "grapheme", tiny.OPENINGS.values())


@pytest.fixture(scope="module", params=FAMILIES)
def fitted(request):
    if request.param == "av_late_fusion" and keras.backend.backend() != "torch":
        pytest.skip("twice the layers of early fusion, and none that it lacks, to compile")
    random.seed(0)
    model = FAMILIES[request.param](tokenizer_for(request.param))
    data, before = tiny.dataset(model, rows=4), variables.export(model)
    model.compile(optimizer=keras.optimizers.SGD(0.1, global_clipnorm=1.0))
    model.optimizer.build(model.trainable_variables)
    losses = model.fit(data, epochs=4, verbose=0).history["loss"]
    return SimpleNamespace(model=model, before=before, losses=losses)


def test_fit_lowers_the_loss_and_reaches_every_part(fitted):
    assert fitted.losses[-1] < fitted.losses[0]
    after = variables.export(fitted.model)
    names = map(variables.name_of, fitted.model.trainable_weights)
    still = [
        n for n in names if n.endswith("kernel") and np.array_equal(after[n], fitted.before[n])
    ]
    # These clips have no picture.
    assert [name for name in still if "lips" not in name and "video" not in name] == []


def test_presets_and_keras_files_load_whole(fitted, tmp_path):
    model = fitted.model
    model.save_to_preset(tmp_path)
    model.save(tmp_path / "model.keras")
    for loaded in (
        kasr.from_preset(tmp_path),
        keras.saving.load_model(tmp_path / "model.keras", compile=False),
    ):
        assert type(loaded) is type(model)
        assert loaded.preset_config() == model.preset_config()
        tiny.assert_same_weights(variables.export(loaded), variables.export(model))


def test_a_row_has_the_same_loss_whatever_is_beside_and_behind_it(fitted):
    model, reader = fitted.model, Reader.of(fitted.model)
    clips = [reader.join(reader.blocks(tiny.CLIP, end=seconds)) for seconds in (0.6, 1.0, 0.6)]
    texts = [np.int32(model.tokenizer.encode(text)) for text in ("he", "he was", "he")]
    samples, sample_lengths = stack(clips, 3, len(clips[1]))
    tokens, token_lengths = stack(texts, 3, len(texts[1]))
    samples[2, len(clips[2]) :], tokens[2, len(texts[2]) :] = samples[1, len(clips[2]) :], 1
    batch = {"samples": samples, "sample_lengths": sample_lengths}
    batch |= {"tokens": tokens, "token_lengths": token_lengths}

    losses = on_arrays(lambda inputs: model.row_losses(inputs, model(inputs))[0]["loss"])
    together = losses(batch)
    assert together[2] == pytest.approx(together[0], rel=1e-4)
    if keras.backend.backend() == "torch":  # Elsewhere another shape is another compilation.
        alone = {name: value[:1] for name, value in batch.items()}
        alone |= {"samples": clips[0][None], "tokens": texts[0][None]}
        assert losses(alone)[0] == pytest.approx(together[0], rel=1e-4)


def test_it_transcribes_and_a_stream_gives_the_same(fitted):
    model, (samples, _) = fitted.model, tiny.pairs()[0]
    options = {"sample_rate": 16000, "mode": "beam", "beam_size": 2}
    if not getattr(model.geometry, "streams", False):
        assert model.transcribe(samples, **options).duration == pytest.approx(0.8, abs=0.05)
        with pytest.raises(kasr.InputError, match="stream"):
            model.stream()
        return
    for layer in model.vocabulary_layers():  # So little training would write nothing.
        if hasattr(layer, "bias"):
            layer.bias.assign(np.float32([-4, -4, *[0] * (model.tokenizer.size - 2)]))
    if model.family == "mocha":  # It now never stops writing, and has to be cut off.
        model.speller.attention.offset.assign(9.0)
    stream = model.stream(200, **options)
    partials = [stream.feed(part).text for part in np.array_split(samples, 5)]
    assert stream.finish().text
    assert any(partials)
    assert stream.finish().segments == model.transcribe(samples, chunk_ms=200, **options).segments
