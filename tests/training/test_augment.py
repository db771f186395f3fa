import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import wavfile

from kasr.errors import InputError
from kasr.training.augment import Augmentation, room_response

pytestmark = pytest.mark.any_backend

EFFECTS = ("speed", "reverb", "noise", "telephone", "gain")


def tone(hertz, length=16000):
    return (0.1 * np.sin(2 * np.pi * hertz * np.arange(length) / 16000)).astype(np.float32)


def apply(effect, samples, **options):
    chances = {f"{name}_probability": float(name == effect) for name in EFFECTS}
    return Augmentation(**chances, **options)(samples, 16000, np.random.default_rng(0))


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * 16000 / len(samples)


def ratio_db(a, b):
    return 10 * np.log10(np.mean(a**2) / np.mean(b**2))


def test_speed_changes_length_and_pitch():
    faster = apply("speed", tone(400), speed=(1.25, 1.25))
    assert (len(faster), pitch(faster)) == (12800, 500)


def test_gain_stops_short_of_clipping():
    np.testing.assert_allclose(apply("gain", tone(400), gain_db=(-20, -20)), tone(400) / 10, 1e-5)
    np.testing.assert_allclose(apply("gain", tone(400), gain_db=(40, 40)), tone(400) * 10, 1e-5)


def test_noise_comes_at_the_ratio_asked_for():
    noise = apply("noise", tone(400), snr_db=(12, 12)) - tone(400)
    assert ratio_db(tone(400), noise) == pytest.approx(12, abs=0.01)


@pytest.mark.parametrize("length", [4000, 64000])
@pytest.mark.parametrize("source", [".", "noise.jsonl"])
def test_recorded_noise_is_looped_or_cut(tmp_path, source, length):
    wavfile.write(tmp_path / "hum.wav", 16000, tone(1000, length))
    (tmp_path / "noise.jsonl").write_text('{"audio": "hum.wav"}')
    noise = apply("noise", tone(400), noise=tmp_path / source, snr_db=(6, 6)) - tone(400)
    assert pitch(noise) == 1000
    assert ratio_db(tone(400), noise[-1000:]) == pytest.approx(6, abs=0.1)


def test_a_room_dies_away_in_its_reverberation_time():
    tail = room_response(0.5, 16000, np.random.default_rng(0))[1:]
    remaining_db = 10 * np.log10(np.cumsum(tail[::-1] ** 2)[::-1])  # Schroeder's decay curve.
    assert remaining_db[0] - remaining_db[4000] == pytest.approx(30, abs=1.5)


def test_reverberation_keeps_timing_and_power():
    click = np.zeros(8000, np.float32)
    click[1000] = 0.5
    wet = apply("reverb", click)
    assert wet.argmax() == 1000
    assert np.abs(wet[1100:]).max() > 1e-3 > np.abs(wet[:1000]).max()
    assert ratio_db(wet, click) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("hertz", "low", "high"), [(80, -99, -30), (1000, -1, 1), (5000, -99, -30)]
)
def test_the_telephone_band(hertz, low, high):
    assert low < ratio_db(apply("telephone", tone(hertz)), tone(hertz)) < high


@settings(derandomize=True, max_examples=40, deadline=None)
@given(length=st.integers(1, 3000), level=st.sampled_from([0, 1e-6, 1]), seed=st.integers(0, 99))
def test_any_clip_comes_out_seeded_bounded_and_fitting(length, level, seed):
    everything = Augmentation(**{f"{name}_probability": 1 for name in EFFECTS})
    samples = (level * np.random.default_rng(0).uniform(-1, 1, length)).astype(np.float32)
    once, again = (everything(samples, 16000, np.random.default_rng(seed), length) for _ in "12")
    np.testing.assert_array_equal(once, again)
    assert once.dtype == np.float32
    assert int(length / 1.1) <= len(once) <= length
    assert np.abs(once).max() <= 1


@pytest.mark.parametrize(
    "options", [{"noise_probability": 30}, {"snr_db": 10}, {"speed": (1.1, 0.9)}, {"speed": (0, 1)}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Augmentation(**options)


def test_missing_noise_is_found_at_once(tmp_path):
    (tmp_path / "noise.csv").write_text("audio\ngone.wav\n")
    with pytest.raises(InputError, match=r"noise\.csv:2: .*no such file"):
        Augmentation(noise=tmp_path / "noise.csv")
