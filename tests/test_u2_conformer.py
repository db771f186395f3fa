"""The bundled preset as a Keras model, on whichever backend runs."""

import numpy as np
import pytest

import kasr
from kasr import backend
from kasr.recognition.chunks import ChunkEncoder
from kasr.recognition.pipeline import posteriors
from tools.u2_conformer.architecture import BASE, converted_base


@pytest.fixture(scope="module")
def model():
    return kasr.from_preset("u2_conformer")


def test_it_transcribes_real_speech(model, speech):
    clips = [speech["young_man"], speech["amiable"]]
    results = model.transcribe([clip.path for clip in clips])
    assert [result.text for result in results] == [clip.text for clip in clips]
    assert model.transcribe(clips[0].path, mode="joint").text == clips[0].text


def test_it_streams_real_speech(model, speech):
    clip, stream = speech["amiable"], model.stream(chunk_ms=640)
    assert stream.feed(clip.samples[:32_000]).text.startswith("he might even")
    stream.feed(clip.samples[32_000:])
    assert stream.finish().text == clip.text


def test_the_bundled_graphs_compute_what_the_layers_do(model, int8, speech):
    """If this fails after a change to the layers, run `python -m tools.bundle_graphs`."""
    samples = speech["amiable"].samples

    def outputs(recognizer):
        chunks = ChunkEncoder(recognizer.runtime, 640).feed(samples)
        parts = [posteriors(recognizer.runtime, [samples]), *(c.log_probs for c in chunks)]
        return np.exp(np.concatenate(parts))

    assert np.abs(outputs(model.recognizer) - outputs(int8)).sum(axis=1).mean() < 0.02
    exact, exported = (
        dict(r.transcribe(speech["amiable"].path).alternatives) for r in (model, int8)
    )
    assert exported[speech["amiable"].text] == pytest.approx(exact[speech["amiable"].text], abs=0.2)


@pytest.mark.skipif(backend.name() != "tensorflow", reason="Keras has float64 only there")
def test_the_converted_base_gives_the_logits_of_transformers(speech):
    """In float64: in float32, Transformers differs from its own exact result by more than this."""
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    samples = speech["young_man"].samples
    peer = transformers.Wav2Vec2ForCTC.from_pretrained(BASE["repo"], revision=BASE["revision"])
    normalized = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
    with torch.no_grad():
        expected = peer.double()(torch.tensor(normalized).double()[None]).logits[0]
    base = converted_base("float64")
    encoded, _, (length,) = base.encode(samples[None], np.int32([len(samples)]))
    np.testing.assert_allclose(base.ctc.logits(encoded)[0, :length], expected, atol=1e-3, rtol=0)


def test_pictures_show_what_was_heard(model, int8, speech):
    clip = speech["young_man"]
    axes = kasr.plots.spectrogram(clip.path, int8.transcribe(clip.path).words).axes[0]
    assert [label.get_text() for label in axes.texts] == clip.text.split()
    axes = kasr.plots.posteriors(int8, clip.path).axes[0]
    assert "".join(label.get_text() for label in axes.texts).strip() == clip.text
    weights = kasr.plots.attention(model, clip.path, end=0.5).axes[0].images[0].get_array() ** 2
    np.testing.assert_allclose(weights.sum(axis=1), np.ones(24), atol=1e-4)
    mask = kasr.plots.chunk_mask(kasr.layers.ChunkMask(2, 1), 6, 2).axes[0].images[0].get_array()
    assert mask[::2].tolist() == [[1, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0], [0, 0, 1, 1, 1, 1]]
