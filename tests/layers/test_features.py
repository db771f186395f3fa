import kaldi_native_fbank as kaldi
import numpy as np
import parselmouth
import pytest
from scipy import signal

from kasr.layers.features import FeatureFrontEnd
from kasr.layers.filterbank import Spectrogram
from kasr.layers.mfcc import MFCC
from kasr.layers.pitch import Pitch
from tests.layers.helpers import assert_close, ints, run, with_noisy_padding


def features_of(layer, samples):
    return run(layer, samples[None], ints([len(samples)]))[0][0]


def test_the_spectrogram_matches_scipy(speech):
    samples = speech["young_man"].samples

    def emphasised(frames):
        frames = frames - frames.mean(axis=-1, keepdims=True)
        return signal.lfilter([1, -0.97], 1, frames, zi=-0.97 * frames[..., :1])[0]

    window = signal.windows.hann(400) ** 0.85
    *_, spectra = signal.spectrogram(
        32_768.0 * samples.astype(float), 1, window, 400, 240, 512, emphasised, mode="complex"
    )
    expected = np.abs(spectra.T) * np.linalg.norm(window)
    actual = np.exp(features_of(Spectrogram(), samples) / 2)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=0.3)  # In 16-bit steps.


def test_cepstra_match_kaldi_and_their_deltas_match_scipy(speech):
    samples, options = speech["young_man"].samples, kaldi.MfccOptions()
    options.frame_opts.dither, options.use_energy, options.mel_opts.num_bins = 0, False, 23
    theirs = kaldi.OnlineMfcc(options)
    theirs.accept_waveform(16_000, (samples * 32_768).tolist())
    theirs.input_finished()
    parts = [np.array([theirs.get_frame(i) for i in range(theirs.num_frames_ready)])]
    for _ in range(2):
        parts.append(signal.savgol_filter(parts[-1], 5, 1, deriv=1, axis=0, mode="nearest"))
    np.testing.assert_allclose(features_of(MFCC(), samples), np.hstack(parts), atol=2e-3)


def test_pitch_matches_praat(speech):
    samples = np.concatenate([clip.samples for clip in speech.values()])
    voicing, pitch, _ = features_of(Pitch(noise_floor=0.02), samples / abs(samples).max()).T
    track = parselmouth.Sound(samples.astype(float), 16_000).to_pitch(0.01, 60, 500)
    theirs = np.log([track.get_value_at_time(0.0125 + i / 100) for i in range(len(pitch))])
    voiced = np.isfinite(theirs)
    errors = abs(pitch - theirs)[voiced]
    assert np.median(errors) < 0.01
    assert np.mean(errors > np.log(1.2)) < 0.03
    assert np.mean((voicing > 0.5) == voiced) > 0.88


def test_pitch_follows_a_glide_over_its_whole_range():
    hertz = np.geomspace(70, 450, 16_000)
    samples = signal.sawtooth(2 * np.pi * np.cumsum(hertz) / 8000).astype(np.float32)
    voicing, pitch, delta = features_of(Pitch(8000), samples)[3:-3].T
    assert voicing.min() > 0.8
    assert_close(pitch - np.log(hertz[100:-100:80][3:-3]), 0, 0.02)
    assert delta.mean() == pytest.approx(np.log(450 / 70) / 200, rel=0.02)


@pytest.mark.parametrize(
    ("kind", "width"),
    [("filterbank", 80), ("spectrogram", 257), ("mfcc", 39), ("filterbank_pitch", 83)],
)
def test_the_front_end_ignores_level_and_padding_and_bears_silence(speech, kind, width):
    layer, clip = FeatureFrontEnd(kind), speech["young_man"].samples[:24_000]
    lengths = ints([len(clip), len(clip), 8000, 399])
    batch = np.pad([clip, clip / 50, 0 * clip, clip], [(0, 0), (0, 900)])
    features, counts = run(layer, with_noisy_padding(batch, lengths), lengths)
    alone = features_of(layer, clip)
    assert counts.tolist() == [148, 148, 48, 0]
    assert alone.shape == (148, width) == (148, layer.width)
    assert_close(features[:2, :148], np.stack([alone, alone]), 2e-3)
    assert abs(alone.mean()) < 0.5 < alone.std() < 1.5
    assert abs(features[2, :48]).max() < 6
    assert np.isfinite(features).all()
