"""Freezing, LoRA and new vocabularies, short of training."""

import keras
import numpy as np
import pytest

import kasr
from kasr.errors import InputError
from kasr.models import variables
from kasr.text import train_tokenizer
from tests.models import tiny

QUERY = "encoder/block_0/attention/query/"


def trained(model):
    return set(map(variables.name_of, model.trainable_weights))


@pytest.fixture
def lora():
    model = tiny.tiny()
    model.enable_lora(2)
    return model


def test_lora_trains_its_factors_and_the_heads(lora):
    body = {name for name in trained(lora) if name.startswith(("frontend", "encoder"))}
    assert {name.rpartition("/")[2] for name in body} == {"lora_kernel_a", "lora_kernel_b"}
    assert {QUERY + "lora_kernel_a", "ctc/logits/kernel", "decoder/logits/kernel"} <= trained(lora)
    assert len(lora.encoder.trainable_weights) == len(body)
    with pytest.raises(InputError, match="already"):
        lora.enable_lora(2)
    with pytest.raises(InputError, match="above 0"):
        tiny.tiny().enable_lora(0)


def test_after_lora_any_layer_can_be_thawed_or_frozen(lora):
    block = lora.encoder.blocks[0]
    block.final_norm.trainable = True
    block.attention.query.trainable = True
    block.attention.key.trainable = False
    assert {"encoder/block_0/final_norm/gamma", QUERY + "kernel"} <= trained(lora)
    assert not any("attention/key" in name for name in trained(lora) if name.startswith("enc"))


def test_thawing_the_model_after_lora_trains_all_but_constants(lora):
    lora.trainable = True
    assert variables.frozen(lora) == {"frontend/mean", "frontend/scale"}


def test_a_loaded_waveform_front_end_is_frozen_until_asked(tmp_path):
    model = tiny.tiny(frontend=tiny.WAVEFORM)
    assert not variables.frozen(model)
    model.save_to_preset(tmp_path)
    model = kasr.from_preset(tmp_path)
    assert variables.frozen(model) == set(map(variables.name_of, model.frontend.weights))
    model.trainable = True
    assert not variables.frozen(model)


def test_keras_weight_files_leave_lora_able_to_learn(lora, tmp_path):
    path, other = tmp_path / "m.weights.h5", tiny.tiny(seed=1)
    tiny.nudge(lora.trainable_weights)
    lora.save_weights(path)
    other.save_weights(tmp_path / "plain.weights.h5")
    plain = variables.export(other)
    other.enable_lora(2)
    other.load_weights(path)
    tiny.assert_same_weights(*(variables.export(m, merge_lora=False) for m in (lora, other)))

    other.load_weights(tmp_path / "plain.weights.h5")
    tiny.assert_same_weights(other, plain)
    assert other.encoder.blocks[0].attention.query.lora_kernel_a.numpy().any()


def test_a_new_vocabulary_keeps_shared_tokens_lora_and_what_lora_learned(lora):
    tiny.nudge(lora.trainable_weights)
    lora.ctc.trainable = lora.bridge.trainable = False
    model = lora.with_tokenizer(train_tokenizer("grapheme", ["zé"]))
    old, new = variables.export(lora), variables.export(model)
    was, now = lora.tokenizer.tokens.index("z"), model.tokenizer.tokens.index("z")
    for name in ("ctc/logits/kernel", "ctc/logits/bias", "decoder/logits/kernel"):
        np.testing.assert_array_equal(new[name][..., [0, now]], old[name][..., [0, was]])
    name = "decoder/embedding/embeddings"
    np.testing.assert_array_equal(new[name][now], old[name][was])
    np.testing.assert_array_equal(new[QUERY + "kernel"], old[QUERY + "kernel"])
    assert trained(model) == trained(lora) | {"ctc/logits/kernel", "ctc/logits/bias"}


@pytest.mark.any_backend
def test_a_new_vocabulary_may_keep_only_the_first_blocks():
    parent = tiny.tiny(encoder={"depth": 2})
    child = parent.with_tokenizer(parent.tokenizer, blocks=1)
    kept = {
        name: v for name, v in variables.export(parent).items() if "encoder/block_1" not in name
    }
    tiny.assert_same_weights(child, kept)
    with pytest.raises(kasr.InputError, match="has 2 blocks"):
        parent.with_tokenizer(parent.tokenizer, blocks=3)


@pytest.mark.any_backend
def test_a_child_claims_nothing_that_was_measured_on_its_parent(tmp_path):
    results = [{"dataset": "books", "metric": "wer", "value": 3.0}]
    lasting = {"license": "mit", "language": ["en"]}
    about = lasting | {"description": "Reads books.", "notes": "Slow.", "results": results}
    decoding = {"mode": "beam", "calibration": [2, 1], "length_bonus": 1, "hotwords": ["zoo"]}
    tiny.tiny(about=about, decoding=decoding).save_to_preset(tmp_path)
    model = kasr.from_preset(tmp_path)

    swapped = model.with_tokenizer(train_tokenizer("grapheme", ["你好"]))
    assert (swapped.about, swapped.decoding) == ({"license": "mit"}, {"mode": "beam"})
    assert model.about == about

    model.about["description"] = "Takes orders."
    model.compile(keras.optimizers.SGD())
    model.make_train_function()
    model.save_to_preset(tmp_path)
    assert model.about == lasting | {"description": "Takes orders."}
    assert "books" not in (tmp_path / "README.md").read_text()
