"""A tiny seeded Whisper, against Transformers."""

import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import kasr
from kasr.hub.preset import Preset
from kasr.recognition.windows import Window

transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")

START, FRENCH, TRANSCRIBE, NO_TIMESTAMPS, END = 50258, 50265, 50359, 50363, 50257


@pytest.fixture(scope="module")
def vocabulary():
    pinned = Preset.open("whisper_tiny").config["checkpoint"]
    return hf_hub_download(pinned["repo"], "tokenizer.json", revision=pinned["revision"])


@pytest.fixture(scope="module")
def theirs():
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.WhisperConfig(
        d_model=16,
        max_source_positions=100,
        max_target_positions=40,
        **{f"{part}_{k}": v for part in ("encoder", "decoder") for k, v in sizes.items()},
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    for parameter in model.parameters():  # Biases start at zero, and would hide mistakes.
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


@pytest.fixture(scope="module")
def folder(theirs, vocabulary, tmp_path_factory):
    theirs.save_pretrained(folder := tmp_path_factory.mktemp("whisper"))
    (folder / "tokenizer.json").symlink_to(vocabulary)
    return folder


@pytest.fixture(scope="module")
def ours(folder):
    return kasr.from_preset(folder)


def their_log_probs(model, samples, tokens):
    extractor = transformers.WhisperFeatureExtractor(chunk_length=2)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        logits = model(features, decoder_input_ids=torch.tensor([tokens])).logits[0]
    order = np.arange(logits.shape[-1])
    order[[0, END]] = END, 0
    return logits.log_softmax(-1).numpy()[:, order]


def test_log_probabilities_and_loss_agree_in_a_padded_batch(ours, theirs, speech):
    ours.decoding["language"], sound = "fr", speech["selfish"].samples
    rows = [(sound[:20000], [2425, 1002, 13]), (sound[8000:40000], [7])]
    batch = {
        "samples": np.stack([sound[:32000], sound[8000:40000]]),
        "sample_lengths": np.int32([20000, 32000]),
        "tokens": np.int32([rows[0][1], [7, 0, 0]]),
        "token_lengths": np.int32([3, 1]),
    }
    outputs, total = ours(batch), 0.0
    for (samples, text), found in zip(rows, outputs["log_probs"], strict=True):
        tokens = [START, FRENCH, TRANSCRIBE, NO_TIMESTAMPS, *text]
        expected = their_log_probs(theirs, samples, tokens)
        found = keras.ops.convert_to_numpy(found)[: len(tokens)]
        np.testing.assert_allclose(found, expected, atol=1e-3)
        total -= expected[range(len(tokens)), [*tokens[1:], 0]].sum()
    loss = ours.compute_loss(keras.tree.map_structure(keras.ops.array, batch), y_pred=outputs)
    assert float(keras.ops.stop_gradient(loss)) == pytest.approx(total / 6, abs=1e-3)


def test_a_greedy_search_writes_the_likeliest_token_each_time(ours, theirs, speech):
    samples, tokens = speech["selfish"].samples[:30000], [START, FRENCH, TRANSCRIBE, NO_TIMESTAMPS]
    decoding = ours.recognizer._prompted({"mode": "greedy"})
    (found,) = decoding.search(replace(decoding.hear(Window(0, samples)), language="fr"))
    assert len(found.tokens) == 35  # Random weights never end, so the decoder's length does.
    allowed = their_log_probs(theirs, samples, tokens + found.tokens)[3:-1, :START]
    allowed[:, ours.geometry.suppressed] = -np.inf
    assert found.tokens == allowed.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "Hello, Zoë! It's 3:45 p.m.",
        "甚至出现交易停滞。",
        "I'll pay $1,000 — «déjà vu» 🙂",
        "<|en|>",
    ],
)
@pytest.mark.any_backend
def test_text_splits_as_the_original_tokenizer_splits_it(ours, vocabulary, text):
    original = transformers.PreTrainedTokenizerFast(tokenizer_file=vocabulary)
    expected = original.encode(f" {text}", add_special_tokens=False, split_special_tokens=True)
    assert ours.tokenizer.encode(text) == [token or END for token in expected]
    assert ours.tokenizer.decode(ours.tokenizer.encode(text)) == text


def test_it_learns_with_lora_and_comes_back_from_a_preset(folder, speech, tmp_path):
    model, clip = kasr.from_preset(folder), speech["selfish"].samples
    model.enable_lora(4)
    assert all("lora" in variable.path for variable in model.trainable_weights)
    model.compile(keras.optimizers.Adam(2e-2), jit_compile=keras.backend.backend() == "jax")
    dataset = model.dataset(
        [(clip[:16000], "Unless."), (clip[16000:32000], "To be")], sample_rate=16000
    )
    losses = model.fit(dataset, epochs=6, verbose=0).history["loss"]
    assert losses[-1] < losses[0] - 0.5

    model.save_to_preset(tmp_path)
    outputs = [m(dataset[0][0])["log_probs"] for m in (model, kasr.from_preset(tmp_path))]
    np.testing.assert_allclose(*map(keras.ops.convert_to_numpy, outputs), atol=1e-3)
    with pytest.raises(kasr.InputError, match="longer than max_seconds=2"):
        model.dataset([(clip, "Unless.")], sample_rate=16000)


@pytest.mark.any_backend
def test_older_tokenizer_files_and_half_precision_are_read(theirs, folder, tmp_path):
    theirs.__class__.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(tmp_path)
    stored = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in stored["added_tokens"][:107]}
    (tmp_path / "vocab.json").write_text(json.dumps(stored["model"]["vocab"]))
    (tmp_path / "added_tokens.json").write_text(json.dumps(added))
    old, new = Preset.open(tmp_path), Preset.open(folder)
    assert (
        old.tokenizer().tokens[: NO_TIMESTAMPS + 1] == new.tokenizer().tokens[: NO_TIMESTAMPS + 1]
    )
    weights = new.weights()
    for name, value in old.weights().items():
        np.testing.assert_allclose(value, weights[name], rtol=1e-2)


def test_the_real_model_transcribes_on_this_backend(speech):
    result = kasr.from_preset("whisper_tiny").transcribe(speech["amiable"].path, beam_size=2)
    assert result.text == "He might even have been made amiable himself."
