"""Plain `compile` and `fit`. Compiling is what costs, so each fit serves several tests."""

import csv
import json
import warnings
from types import SimpleNamespace

import keras
import numpy as np
import pytest

import kasr
from kasr.errors import InputError
from kasr.models import U2, variables
from kasr.text import error_rates, train_ngrams, train_tokenizer
from kasr.training import ValidationWER, warmup_cosine
from tests.models import tiny


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A model that learns four openings by heart, from clips of 50 lengths."""
    model, pairs = tiny.tiny(random=False), tiny.pairs()
    padded = [
        (np.pad(pairs[i % 4][0], (0, 20 * i + 12_000 * (i >= 32))), pairs[i % 4][1])
        for i in range(50)
    ]
    data = model.dataset(padded, sample_rate=16000, batch_seconds=7, max_buckets=2)
    dev = tiny.dataset(model, rows=4)
    model.compile(optimizer=keras.optimizers.AdamW(1e-2, global_clipnorm=1.0))
    model.optimizer.build(model.trainable_variables)  # Or TensorFlow traces once more to do so.

    traces, call = [], U2.call

    def counted(self, inputs, training=False):
        traces.append(training)
        return call(self, inputs, training)

    log = tmp_path_factory.mktemp("fit") / "log.csv"
    callbacks = [
        ValidationWER(dev),
        keras.callbacks.EarlyStopping("val_cer", mode="min", patience=3, start_from_epoch=18),
        keras.callbacks.CSVLogger(log),
    ]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings(
            "error", "(?s).*mask"
        )  # Lengths are explicit; Keras's masks play no part.
        patch.setattr(U2, "call", counted)
        history = model.fit(data, validation_data=dev, epochs=40, callbacks=callbacks, verbose=0)
    return SimpleNamespace(model=model, data=data, logs=history.history, traces=traces, log=log)


def test_it_learns(run):
    for name in ("loss", "ctc_loss", "attention_loss", "val_loss"):
        assert run.logs[name][-1] < run.logs[name][0] / 2
    assert run.logs["val_cer"][-1] < 25 < run.logs["val_cer"][0]


def test_error_rates_follow_the_weights_and_reach_other_callbacks(run):
    clips, references = zip(*tiny.pairs(), strict=True)
    results = run.model.transcribe(clips, sample_rate=16000, mode="greedy")
    rates = error_rates(references, [result.text for result in results])
    assert run.logs["val_wer"][-1] == rates.words.rate < run.logs["val_wer"][0]
    assert run.logs["val_cer"][-1] == rates.characters.rate
    assert len(run.logs["loss"]) < 40
    rows = csv.DictReader(run.log.read_text().splitlines())
    assert [float(row["val_cer"]) for row in rows] == run.logs["val_cer"]


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch compiles nothing")
def test_fifty_lengths_compile_once_a_bucket(run):
    assert sum(run.traces) == 2


def test_impossible_rows_are_skipped_and_counted(run, monkeypatch):
    before = run.model.get_weights()
    batch = next(batch for (batch,) in run.data if batch["sample_lengths"].all())
    assert run.model.frame_count(2000) == 2
    batch["sample_lengths"][:2] = 2000
    batch["tokens"][1, :2], batch["token_lengths"][1] = 2, 2  # "aa" needs a third frame.
    with monkeypatch.context() as patch:
        patch.setattr(run.data, "batch", lambda epoch, index: (batch,))
        logs = run.model.fit(run.data, verbose=0).history
    after = run.model.get_weights()
    run.model.set_weights(before)
    assert logs["skipped"] == [2 * len(run.data)]
    assert 0 < logs["loss"][0] < 10
    assert all(np.isfinite(weight).all() for weight in after)


def reload(folder):
    model = keras.saving.load_model(f"{folder}/m.keras")
    preset = kasr.from_preset(f"{folder}/preset")
    return {
        "texts": [m.transcribe(tiny.CLIP, mode="greedy").text for m in (preset, model)],
        **described(model),
    }


def described(model):
    state = map(keras.ops.convert_to_numpy, [*model.weights, *model.optimizer.variables])
    return {
        "frozen": sorted(variables.frozen(model)),
        "precision": model.encoder.compute_dtype,
        "state": [value.tolist() for value in state],
    }


def test_a_new_vocabulary_of_equal_size_trains_and_reloads(run, tmp_path):
    greek = str.maketrans(tiny.LETTERS, "αβγδεζηθικλμνξοπρστυφχψωϊϋ")
    tokenizer = train_tokenizer("grapheme", [tiny.LETTERS.translate(greek)])
    assert tokenizer.size == run.model.tokenizer.size
    model = run.model.with_tokenizer(tokenizer)
    model.enable_lora(2)
    model.decoder.embedding.trainable = False
    model.compile(keras.optimizers.AdamW(warmup_cosine(2e-2, 50)))
    rows = [(samples, text.translate(greek)) for samples, text in tiny.pairs()]
    model.fit(model.dataset(rows, sample_rate=16000), epochs=50, verbose=0)
    text = model.transcribe(tiny.CLIP, mode="greedy").text
    assert text
    assert set(text) <= set(tokenizer.tokens)

    model.save_to_preset(tmp_path / "preset")
    model.save(tmp_path / "m.keras")
    if keras.backend.backend() == "torch":  # A new process shows the same on any, and is slow.
        script = "import json, sys; from tests.models.test_fit import reload; "
        script += "print(json.dumps(reload(sys.argv[1])))"
        reloaded = json.loads(tiny.python("-c", script, tmp_path).stdout)
    else:
        reloaded = reload(tmp_path)
    assert reloaded == {"texts": [text, text], **described(model)}


def test_bfloat16_trains_what_is_not_frozen_once_gradients_have_accumulated():
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = tiny.tiny(frontend=tiny.WAVEFORM)
    finally:
        keras.config.set_dtype_policy("float32")
    model.enable_lora(2)
    model.encoder.blocks[0].final_norm.trainable = True
    model.compile(keras.optimizers.AdamW(1e-2, gradient_accumulation_steps=2))
    data, start = tiny.dataset(model, rows=4), variables.export(model, merge_lora=False)

    model.fit(data, verbose=0)
    tiny.assert_same_weights(variables.export(model, merge_lora=False), start)
    losses = model.fit(data, epochs=9, verbose=0).history["loss"]
    assert losses[-1] < 0.9 * losses[0]
    end = variables.export(model, merge_lora=False)
    unchanged = {name for name in start if np.array_equal(start[name], end[name])}
    assert variables.frozen(model) <= unchanged
    assert not any("final_norm" in name or ":lora" in name for name in unchanged)

    assert {weight.dtype for weight in model.weights} == {"float32"}
    assert U2.from_config(model.get_config()).encoder.compute_dtype == "bfloat16"
    samples = tiny.pairs()[0][0]
    assert model.transcribe(samples, sample_rate=16000, beam_size=2).duration == 0.8
    stream = model.stream(320, mode="greedy")
    stream.feed(samples)
    assert stream.finish().duration == 0.8


def test_the_rate_warms_up_and_decays():
    schedule = warmup_cosine(1.0, 100)
    rates = [float(schedule(step)) for step in (0, 10, 55, 100)]
    assert rates == pytest.approx([1 / 11, 1.0, 0.51, 0.02], abs=1e-6)
    assert float(warmup_cosine(1.0, 1)(0)) == 1.0


@pytest.mark.any_backend
def test_validation_refuses_bad_options_before_training():
    with pytest.raises(InputError, match="no mode 'fast'"):
        ValidationWER(tiny.AUDIO / "clips.jsonl", mode="fast")


@pytest.mark.any_backend
def test_manifests_are_read_without_keras():
    script = "import sys, kasr; kasr.training.read_manifest; print('keras' in sys.modules)"
    assert tiny.python("-c", script).stdout == "False\n"


@pytest.mark.filterwarnings("ignore:Dropped the language model")
@pytest.mark.parametrize(("text", "is_kept"), [("and he was had unless", True), ("het was", False)])
@pytest.mark.any_backend
def test_training_in_another_language_drops_the_language_model(text, is_kept, monkeypatch):
    monkeypatch.setattr(keras.Model, "fit", lambda *arguments: None)
    model = tiny.tiny()
    model.lm = train_ngrams([text])
    model.fit(tiny.dataset(model))
    assert (model.lm is not None) == is_kept
