import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.errors import InputError
from kasr.media import Resampler, as_mono, duration, read_audio


def tone(hertz, rate, seconds=0.25):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)).astype("f4")


TONE = tone(440, 16000)


@pytest.mark.parametrize(
    "array",
    [
        TONE.astype(np.float64),
        TONE.astype(np.float16),
        TONE.tolist(),
        (TONE * 2**7).astype(np.int8),
        (TONE * 2**7 + 2**7).astype(np.uint8),
        (TONE * 2**15).astype(np.int16),
        (TONE * 2**15).astype(">i2"),
        (TONE * 2**15).astype(np.int32),
        (TONE * 2**15).astype(int).tolist(),
        (TONE * 2**31).astype(np.int32),
        (TONE * 2**63).astype(np.int64),
        TONE[None],
        TONE[:, None],
        np.stack([TONE, TONE]),
        np.stack([TONE, -TONE], axis=1),
    ],
)
def test_every_type_and_layout_gives_the_same_samples(array):
    np.testing.assert_allclose(read_audio(array, sample_rate=16000), TONE, atol=0.008)
    assert duration(array, sample_rate=16000) == 0.25


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_tensor(dtype):
    keras = pytest.importorskip("keras")
    tensor = keras.ops.cast(TONE, dtype)
    np.testing.assert_allclose(read_audio(tensor, sample_rate=16000), TONE, atol=0.002)


def test_no_samples_give_no_samples():
    assert read_audio([], sample_rate=44100).shape == (0,)


@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1)])
def test_live_blocks_of_one_sample_mix_like_the_whole(gains):
    stereo = np.outer(TONE[:100], gains)
    mixed = np.concatenate([as_mono(sample[None]) for sample in stereo])
    np.testing.assert_allclose(mixed, TONE[:100] * np.mean(np.abs(gains)))


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 96000])
def test_resampling_keeps_pitch_and_phase(rate):
    found = read_audio(tone(440, rate), sample_rate=rate)
    np.testing.assert_allclose(found[200:-200], TONE[200:-200], atol=1e-4)


def test_resampling_does_not_alias():
    assert np.abs(read_audio(tone(9000, 48000), sample_rate=48000)[200:-200]).max() < 1e-5


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    rate=st.sampled_from([8000, 16000, 22050, 44100, 48000]),
    cuts=st.lists(st.integers(0, 12000), max_size=30),
)
def test_resampling_does_not_depend_on_the_blocks(rate, cuts):
    samples = np.random.default_rng(0).uniform(-1, 1, 12000).astype(np.float32)
    resampler = Resampler(rate, 16000)
    for _ in range(2):  # A flush readies it for the next recording.
        pieces = [resampler.feed(block) for block in np.split(samples, sorted(cuts))]
        found = np.concatenate([*pieces, resampler.flush()])
        np.testing.assert_array_equal(found, read_audio(samples, sample_rate=rate))
    assert np.abs(found).max() <= 1


@pytest.mark.parametrize(
    ("array", "rate", "message"),
    [
        (TONE, None, "pass sample_rate="),
        (TONE, 16, "hertz"),
        (TONE * 32768, 16000, "divide 16-bit values"),
        ([0.0, np.nan], 16000, "NaN"),
        (np.zeros((2, 2, 100)), 16000, "shape"),
        (np.zeros((80, 300)), 16000, "shape"),
        ([[0.0], [0.0, 0.0]], 16000, "unequal"),
        (None, 16000, "expected audio"),
    ],
)
def test_unusable_samples_are_explained(array, rate, message):
    with pytest.raises(InputError, match=message):
        read_audio(array, sample_rate=rate)


def test_reading_audio_and_manifests_loads_no_framework():
    code = "import sys, kasr.media, kasr.training.manifest; sys.exit('keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
