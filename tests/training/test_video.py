import json

import numpy as np
import pytest
import soundfile

from kasr.media import Reader
from kasr.media.ticks import Clip, Layout
from kasr.recognition.evaluation import noisy
from kasr.training import Augmentation, Utterance, read_manifest
from kasr.training.augment_noise import Babble
from tests.media.films import clock, film, time_shown, tone

pytestmark = pytest.mark.any_backend

NOTHING = {name: 0.0 for name in vars(Augmentation()) if name.endswith("_probability")}
TICKS = Reader(50, (Layout().width,))


def beeping():
    """Three seconds, with a beep at 2 s."""
    sound = np.r_[np.zeros(32000), tone(0.1), np.zeros(14400)].reshape(75, -1)
    return Clip(np.ones((75, 2), bool), sound, clock(3)).ticks()


@pytest.mark.parametrize("speed", [0.85, 1.15])
def test_a_change_of_speed_keeps_sound_and_picture_together(speed):
    augment = Augmentation(**NOTHING | {"speed": (speed, speed), "speed_probability": 1})
    clip = Clip.of(augment(beeping(), 50, np.random.default_rng(0)))
    beep = np.argmax(np.abs(clip.sound).max(axis=1) > 0.1)
    assert len(clip.sound) == int(75 / speed)
    assert time_shown(clip.mouths)[beep] == pytest.approx(2, abs=0.05)


def test_one_stream_is_dropped_at_times_and_never_the_last():
    augment, rng = Augmentation(**NOTHING | {"drop_probability": 0.5}), np.random.default_rng(0)
    both, mute = beeping()[:4], beeping()[:4] * np.r_[0, np.ones(Layout().width - 1)]
    assert {tuple(augment(both, 50, rng)[0, :2]) for _ in range(30)} == {(1, 1), (1, 0), (0, 1)}
    assert {tuple(augment(mute, 50, rng)[0, :2]) for _ in range(30)} == {(0, 1)}


def test_babble_has_every_talker_and_meets_the_snr(tmp_path):
    for hertz, level in ((1000, 0.5), (3000, 0.01)):
        voice = level * np.sin(2 * np.pi * hertz * np.arange(16000) / 16000)
        soundfile.write(tmp_path / f"{hertz}.wav", voice, 16000)
    babble = Babble(tmp_path, seconds=5)
    spectrum = np.abs(np.fft.rfft(babble(16000, 16000, np.random.default_rng(0))))
    assert 0.1 < spectrum[1000] / spectrum[3000] < 10

    row = Utterance(film(tmp_path / "a.mp4", clock(1), 0.3 * tone(1)), "")
    (sound,), (ticks,) = (noisy(row, reader, babble, -5, seed=1) for reader in (Reader(), TICKS))
    assert 20 * np.log10(row.read().std() / (sound - row.read()).std()) == pytest.approx(
        -5, abs=0.05
    )
    np.testing.assert_allclose(Clip.of(ticks).sound.ravel(), sound, atol=1e-6)
    np.testing.assert_array_equal(Clip.of(ticks).mouths, Clip.of(row.read(TICKS)).mouths)


def test_a_manifest_can_say_that_a_large_video_is_cropped(tmp_path):
    film(tmp_path / "a.mp4", clock(0.2).repeat(2, 1).repeat(2, 2), tone(0.2))
    rows = [{"video": "a.mp4", "text": "a"}, {"video": "a.mp4", "text": "a", "cropped": True}]
    (path := tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [row.read(TICKS)[:, 1].mean() for row in read_manifest(path)] == [0, 1]
