import kaldi_native_fbank as kaldi
import numpy as np
import pytest

from kasr import layers
from tests.layers import reference
from tests.layers.helpers import (
    assert_close,
    ints,
    noise,
    randomized,
    run,
    with_noisy_padding,
)

torch = pytest.importorskip("torch")


def kaldi_features(samples, bins, rate):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.mel_opts.num_bins = bins
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(rate, (samples * 32_768).tolist())
    bank.input_finished()
    return np.reshape([bank.get_frame(i) for i in range(bank.num_frames_ready)], (-1, bins))


@pytest.mark.parametrize(("bins", "rate"), [(80, 16_000), (40, 8_000), (23, 22_050)])
def test_filterbank_matches_kaldi(bins, rate):
    tone = 0.3 * np.sin(np.arange(2000, dtype=np.float32) * 0.2) + 0.01 * noise(2000) + 0.05
    clips = [tone, 1e-4 * noise(2000), np.zeros(2000, np.float32), tone, tone, tone]
    lengths = ints([2000, 1234, 800, rate // 40, rate // 40 - 1, 0])
    samples = with_noisy_padding(np.stack(clips), lengths)
    features, counts = run(layers.Filterbank(bins, rate), samples, lengths)
    for i, length in enumerate(lengths):
        expected = kaldi_features(samples[i, :length], bins, rate)
        np.testing.assert_allclose(features[i, : counts[i]], expected, atol=2e-3)


def subsampled(layer, features):
    x = torch.tensor(features[None]).double()
    for convolution in (layer.first, layer.second):
        kernel, bias = (torch.tensor(reference.value(w)) for w in convolution.weights)
        x = torch.conv2d(x, kernel.permute(3, 2, 0, 1), bias, stride=2).relu()
    return reference.linear(layer.projection, x.permute(1, 2, 0).flatten(1).numpy())


def test_subsampling_gives_a_clip_the_frames_it_has_alone():
    layer, lengths = randomized(lambda: layers.Subsampling(8, 2), (None, None, 12)), [100, 50, 7, 6]
    x = with_noisy_padding(noise(4, 100, 12), lengths)
    frames, counts = run(layer, x, ints(lengths))
    assert counts.tolist() == [24, 11, 1, 0]
    for i in range(3):
        assert_close(frames[i, : counts[i]], subsampled(layer, x[i, : lengths[i]]))


def test_the_front_end_whole_and_in_steps():
    layer = randomized(lambda: layers.FilterbankFrontEnd(8, 12, 2), (None, None))
    lengths = ints([3400, 1360, 1359])
    samples = with_noisy_padding(0.1 * noise(3, 3400), lengths)
    expected = subsampled(layer.subsampling, (kaldi_features(samples[0], 12, 16_000) - 13) / 4)
    frames, counts = run(layer, samples, lengths)
    assert counts.tolist() == [4, 1, 0]
    assert_close(frames[0], expected, 1e-3)

    piece = samples[:1, 2 * layer.hop : 3 * layer.hop + layer.window]
    later, _ = run(layer.step, piece, ints([piece.shape[1]]), layer.state_shapes())
    assert_close(later[0], expected[2:], 1e-3)
