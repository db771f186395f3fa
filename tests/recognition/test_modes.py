"""The modes on a real network, against brute force and against each other's batches."""

import keras
import numpy as np
import pytest

from kasr import InputError, PresetError, backend, from_preset
from kasr.recognition import modes
from kasr.recognition.frames import Frames
from kasr.recognition.keras_runtime import KerasRuntime
from kasr.recognition.options import MODES, Options
from kasr.recognition.recognizer import Recognizer
from kasr.text.kneser_ney import train_ngrams
from tests.recognition.conftest import random_model
from tests.search import truth


def random_frames(seed, time):
    encoded = np.random.default_rng(seed).normal(size=(time, 16)).astype(np.float32)
    return Frames(0, encoded, truth.posteriors(seed, time, 4, spread=1.0))


def decoder_scores(model, frames, texts):
    tokens = np.array([[[*text, 0, 0, 0][:3] for text in texts]], np.int32)
    memory = model.memory(frames.encoded[None], frames.log_probs[None], np.array([len(frames)]))
    log_probs = keras.ops.convert_to_numpy(model.decoder(tokens, *memory))[0]
    return {
        text: sum(rows[i, token] for i, token in enumerate([*text, 0]))
        for text, rows in zip(texts, log_probs, strict=True)
    }


@pytest.mark.parametrize(("mode", "weight"), [("attention", 0), ("rescore", 0.6), ("joint", 0.6)])
def test_each_mode_ranks_every_text_as_brute_force_does(tiny, mode, weight, monkeypatch):
    monkeypatch.setattr(modes, "END_MARGIN", 1e9)
    monkeypatch.setattr(modes, "_MOST_RESCORED", 40)
    frames = random_frames(0, 3)
    ctc = truth.ctc_texts(frames.log_probs)
    texts = list(ctc) if weight else truth.all_texts(4, 3)
    expected = {
        text: weight * ctc.get(text, 0) + (1 - weight) * score + 0.2 * len(text)
        for text, score in decoder_scores(tiny, frames, texts).items()
    }
    options = Options(mode, beam_size=40, ctc_weight=0.6, length_bonus=0.2)
    (found,) = modes.search(tiny.recognizer.runtime, [frames], options, ())
    assert {tuple(text): score for text, score in found} == pytest.approx(expected, abs=1e-3)
    assert tuple(found[0].tokens) == max(expected, key=expected.get)


@pytest.fixture(scope="module")
def batched(tiny):
    runtime = KerasRuntime(tiny)
    runtime.batch_size = 3
    return Recognizer(runtime, tiny.tokenizer)


@pytest.mark.parametrize("mode", MODES)
def test_a_clip_decodes_the_same_alone_and_in_a_batch(tiny, batched, speech, mode):
    clips = [speech["selfish"].samples[4000:end] for end in (9000, 24000, 4000, 4001, 4399, 15000)]
    options = {"mode": mode, "beam_size": 3, "length_bonus": 1.0}
    options["lm"] = train_ngrams(["ab ba", "a bab"]) if mode in ("attention", "rescore") else None
    together = batched.transcribe(clips, sample_rate=16000, **options)
    assert any(transcript.text for transcript in together)
    for clip, transcript in zip(clips, together, strict=True):
        alone = tiny.transcribe(clip, sample_rate=16000, **options)
        assert dict(transcript.alternatives) == pytest.approx(dict(alone.alternatives), abs=2e-3)


@pytest.mark.skipif(not backend.compiles_loops(), reason="nothing is compiled")
def test_fifty_lengths_cause_a_handful_of_compilations(speech):
    model = random_model("filterbank")
    model.ctc.logits.bias.assign(np.float32([-9, -9, 0, 0]))  # So that every clip has words.
    clips = [speech["dashwood"].samples[: 8000 + 2000 * i] for i in range(50)]
    assert all(transcript.text for transcript in model.transcribe(clips, sample_rate=16000))
    assert 3 <= model.recognizer.runtime.compilations <= 7


def test_dropping_repeated_certain_frames_keeps_repeated_letters():
    path = [1, 1, 1, 0, 0, 1, 2, 2]
    frames = Frames(0, np.zeros((8, 1)), np.where(np.eye(3)[path], 0.0, -30.0))
    assert frames.essential().argmax(axis=1).tolist() == [1, 0, 1, 2]


@pytest.mark.any_backend
@pytest.mark.parametrize("seed", range(8))
def test_the_frames_that_a_search_skips_change_no_text_s_probability(seed):
    rng = np.random.default_rng(seed)
    probabilities = np.where(np.eye(3)[rng.choice([0, 0, 1, 2], 7)], 1.0, 1e-6)
    probabilities[rng.integers(7)] = rng.dirichlet([1, 1, 1])
    frames = Frames(0, np.zeros((7, 1)), np.log(probabilities))
    whole, kept = map(truth.ctc_texts, (frames.log_probs, frames.essential()))
    for text, score in whole.items():
        assert np.exp(kept.get(text, -np.inf)) == pytest.approx(np.exp(score), abs=2e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "fast"}, "Choose from greedy"),
        ({"beam": 4}, "no option 'beam'"),
        ({"beam_size": 0}, "beam_size"),
        ({"ctc_weight": float("nan")}, "ctc_weight"),
        ({"mode": "greedy", "hotwords": ["ab"]}, "any mode but 'greedy'"),
        ({"mode": "greedy", "lm": "lm.arpa"}, "any mode but 'greedy'"),
        ({"lm": "absent.arpa"}, "absent.arpa"),
        ({"chunk_ms": 0}, "chunk_ms"),
    ],
)
def test_a_bad_option_is_named(tiny, speech, options, cause):
    with pytest.raises(InputError, match=cause):
        tiny.transcribe(speech["young_man"].path, **options)


def test_a_language_model_acts_and_is_saved_with_the_model(speech, tmp_path):
    model, clip = random_model("filterbank"), speech["young_man"].path
    model.ctc.logits.bias.assign(np.float32([-1, -1, 0, 0]))
    model.decoding = {"mode": "beam", "lm_weight": 20}
    plain = model.transcribe(clip).text
    model.lm = train_ngrams(["ab ba ab ba"] * 50)
    assert set(model.transcribe(clip).text.split()) <= {"ab", "ba"} < {"ab", "ba", *plain.split()}
    assert model.transcribe(clip, lm_weight=0).text == plain

    model.save_to_preset(tmp_path / "preset")
    model.save(tmp_path / "model.keras")
    for again in (
        from_preset(tmp_path / "preset"),
        keras.saving.load_model(tmp_path / "model.keras"),
    ):
        assert again.lm.words == model.lm.words
    (tmp_path / "preset" / "ngrams.npz").unlink()
    with pytest.raises(PresetError, match=r"ngrams\.npz"):
        from_preset(tmp_path / "preset")
