import io
import sys
from itertools import count, islice

import numpy as np
import pytest

from kasr.errors import InputError
from kasr.media import mouth, read_audio
from kasr.media.audio_visual import read_ticks, tick_duration
from kasr.media.ticks import Clip, Layout
from tests.media.films import clock, film, portrait, time_shown, tone

pytestmark = pytest.mark.any_backend


def read(source, layout=None, **options):
    return Clip.of(np.concatenate(list(read_ticks(source, layout or Layout(), **options))))


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("rate", [10, 25, 30, 60])
def test_each_tick_has_the_nearest_picture_and_its_own_sound(tmp_path, rate):
    clip = read(film(tmp_path / "a.mp4", clock(2, rate), tone(2), rate))
    assert clip.present.shape == (50, 2)
    assert clip.present.all()
    error = time_shown(clip.mouths) - np.arange(50) / 25
    assert np.abs(error[:-1]).max() < 0.5 / rate + 0.03  # A grey level is 0.02 s.
    np.testing.assert_allclose(clip.sound.ravel(), tone(2), atol=1e-4)


@pytest.mark.parametrize(
    ("seen", "heard", "delay"), [(2.4, 1.2, 0), (1.2, 2.4, 0), (1.2, 2.4, 0.8)]
)
def test_tracks_may_start_and_end_apart(tmp_path, seen, heard, delay):
    path = film(tmp_path / "a.mkv", clock(seen), tone(heard), picture_delay=delay)
    clip, times = read(path), np.arange(60) / 25 + 0.01
    expected = np.c_[times < heard, (delay < times) & (times < delay + seen)]
    np.testing.assert_array_equal(clip.present, expected)
    assert tick_duration(path, Layout()) == pytest.approx(2.4, abs=0.04)


def test_a_part_is_a_slice_of_the_whole_from_any_kind_of_source(tmp_path):
    path = film(tmp_path / "a.mp4", clock(4), tone(4))
    whole = read(path)
    for source in (path, path.read_bytes(), io.BytesIO(path.read_bytes())):
        part = read(source, start=2.4, end=3.6)
        np.testing.assert_array_equal(part.mouths, whole.mouths[60:90])
        np.testing.assert_allclose(part.sound, whole.sound[60:90], atol=1e-6)
    with pytest.raises(InputError, match=r"a\.mp4: it ends before start=5"):
        read(path, start=5)


def test_sound_alone_and_a_muted_track_are_flagged(tmp_path, speech):
    path = speech["young_man"].path
    clip = read(path)
    assert clip.present[:, 0].all()
    assert not clip.present[:, 1].any()
    np.testing.assert_array_equal(clip.sound.ravel()[:32000], read_audio(path)[:32000])
    assert read(film(tmp_path / "a.mp4", clock(1), 0 * tone(1))).present.tolist() == [[0, 1]] * 25


def test_what_cannot_be_used_is_named(tmp_path, speech):
    wall = film(tmp_path / "wall.mp4", np.tile(np.arange(160), (5, 160, 1)))
    (junk := tmp_path / "junk.mp4").write_bytes(b"not a film" * 99)
    for source, layout, message in [
        (wall, Layout(), "wall.mp4: it has no sound, and no face was found in it"),
        (wall, Layout(video=False), "wall.mp4: it has no sound, and this model only listens"),
        (speech["young_man"].path, Layout(audio=False), "no picture, and this model only reads"),
        (junk, Layout(), "junk.mp4: not video, or damaged"),
        (tmp_path / "gone.mp4", Layout(), "gone.mp4: no such file"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source, layout)
    assert read(wall, cropped=True).present[:, 1].all()


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match="'av' extra"):
        read(film(tmp_path / "a.mp4", [portrait()]))


@pytest.mark.parametrize(("turns", "rotation"), [(0, 0), (1, -90), (2, 0), (3, 0)])
def test_the_mouth_is_found_whichever_way_the_film_lies(tmp_path, turns, rotation):
    path = film(tmp_path / "a.mp4", [np.rot90(portrait(), turns)] * 5, rotation=rotation)
    found = mouth.opencv().resize(read(path).mouths[2], (47, 47))
    around = portrait()[64:123, 60:119]  # Her mouth is in the middle.
    nearby = (around[y : y + 47, x : x + 47] for y in range(13) for x in range(13))
    assert max(likeness(found, square) for square in nearby) > 0.85


def test_a_crop_is_turned_as_its_file_says(tmp_path):
    path = film(tmp_path / "a.mp4", np.rot90(clock(0.2), 1, (1, 2)), rotation=-90)
    assert np.abs(read(path).mouths - clock(0.2)).mean() < 2


def test_the_crop_follows_a_face_through_jitter_misses_and_false_alarms(monkeypatch):
    rng, searches, taken = np.random.default_rng(0), count(), count()

    def find(picture):
        if (n := next(searches)) % 7 == 3 or n >= 30:
            return None
        return mouth.Face(0, 0, 40) if n == 12 else mouth.Face(20 + 2 * n + rng.normal(0, 2), 9, 80)

    monkeypatch.setattr(mouth, "FaceFinder", lambda: find)
    ramp = np.tile(np.arange(200, dtype=np.uint8), (140, 1))  # A crop's grey is its position.
    crops = list(islice(mouth.mouths(ramp for _ in taken), 190))
    assert next(taken) < 190 + 40  # An endless film is not read ahead.
    places = np.array([crop.mean() for crop in crops[25:120]])
    assert np.abs(places - (59.5 + 0.4 * np.arange(25, 120))).max() < 4
    assert np.abs(np.diff(places)).max() < 1.6
    assert all(crop is None for crop in crops[160:])
