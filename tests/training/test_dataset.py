import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import wavfile

from kasr.errors import InputError
from kasr.media import read_audio
from kasr.training.augment import Augmentation
from kasr.training.dataset import SpeechDataset
from kasr.training.manifest import Utterance

pytestmark = pytest.mark.any_backend

CLIPS = Path(__file__).parents[2] / "examples/audio/clips.jsonl"
ALPHABET = "_ abcdefghijklmnopqrstuvwxyz"


class Letters:
    def normalize(self, text):
        return text.lower().strip(".")

    def missing(self, text):
        return set(self.normalize(text)) - set(ALPHABET)

    def encode(self, text):
        return [ALPHABET.index(letter) for letter in self.normalize(text)]


MODEL = SimpleNamespace(sample_rate=16000, tokenizer=Letters(), frame_count=lambda n: n // 320)


def hiss(length):
    return np.random.default_rng(length).uniform(-0.1, 0.1, length).astype(np.float32)


def fifty_lengths(**options):
    pairs = [(hiss(1000 + 200 * i), "ab"[: 1 + i % 2]) for i in range(50)]
    return SpeechDataset(pairs, MODEL, sample_rate=16000, batch_seconds=1.5, **options)


def rows(dataset):
    for (batch,) in dataset:
        for samples, length, tokens, count in zip(*batch.values(), strict=True):
            assert not samples[length:].any()
            assert not tokens[count:].any()
            if length:
                yield samples[:length], "".join(ALPHABET[token] for token in tokens[:count])


def fingerprint(dataset):
    return [batch["samples"].tobytes() for (batch,) in dataset]


def test_an_epoch_holds_each_clip_once_with_its_text():
    clips = map(json.loads, CLIPS.read_text().splitlines())
    expected = {clip["text"]: read_audio(CLIPS.parent / clip["audio"]) for clip in clips}
    dataset = SpeechDataset(CLIPS, MODEL)
    found = list(rows(dataset))
    assert sorted(text for _, text in found) == sorted(expected)
    for samples, text in found:
        np.testing.assert_array_equal(samples, expected[text])
    assert [array.dtype.name for array in dataset[0][0].values()] == ["float32"] + 3 * ["int32"]


def test_fifty_lengths_take_few_shapes_and_little_padding():
    batches = [batch for (batch,) in fifty_lengths()]
    assert len({(batch["samples"].shape, batch["tokens"].shape) for batch in batches}) <= 4
    speech = sum(batch["sample_lengths"].sum() for batch in batches)
    assert speech > 0.72 * sum(batch["samples"].size for batch in batches)


def test_batches_depend_on_the_seed_and_epoch_but_not_on_the_workers():
    dataset = fifty_lengths(augment=True, workers=1)
    first = fingerprint(dataset)
    assert first == fingerprint(fifty_lengths(augment=True, workers=4))
    assert first == fingerprint(dataset[index] for index in range(len(dataset)))
    assert first != fingerprint(fifty_lengths(augment=True, seed=1))
    dataset.seek(1)
    assert first != fingerprint(dataset)


def test_without_shuffling_clips_come_shortest_first():
    lengths = [len(samples) for samples, _ in rows(fifty_lengths(shuffle=False))]
    assert lengths == list(range(1000, 11000, 200))


def test_batch_sizes_divide_among_devices():
    dataset = fifty_lengths(batch_multiple=4)
    assert {len(batch["samples"]) % 4 for (batch,) in dataset} == {0}
    assert len(list(rows(dataset))) == 50


def test_equally_long_clips_have_room_to_be_slowed():
    slow = Augmentation(speed=(0.8, 0.8), speed_probability=1)
    dataset = SpeechDataset([(hiss(4000), "a")] * 3, MODEL, sample_rate=16000, augment=slow)
    assert [len(samples) for samples, _ in rows(dataset)] == [5000] * 3


def test_sources_can_be_mixed():
    flac = CLIPS.with_name("amiable.flac")
    source = [
        CLIPS,
        Utterance(flac, "Part.", start=1, end=1.5),
        (io.BytesIO(flac.read_bytes()), b"file"),
        (hiss(4000), "array"),
    ]
    dataset = SpeechDataset(iter(source), MODEL, sample_rate=8000)
    lengths = {text: len(samples) for samples, text in rows(dataset)}
    assert (lengths["part"], lengths["array"]) == (8000, 8000)
    assert lengths["file"] == lengths["he might even have been made amiable himself"]


@pytest.fixture
def faulty(tmp_path):
    wavfile.write(tmp_path / "short.wav", 16000, hiss(3200))
    wavfile.write(tmp_path / "long.wav", 1000, hiss(31000))
    wavfile.write(tmp_path / "nan.wav", 16000, np.append(hiss(9000), np.float32("nan")))
    (tmp_path / "cut.flac").write_bytes(CLIPS.with_name("amiable.flac").read_bytes()[:20000])
    (tmp_path / "train.csv").write_text(
        "audio,text,end,channel\nshort.wav,abcdefghij\ngone.wav,Zoë\nlong.wav,a\n"
        "short.wav,aaaaaa\nshort.wav,\nshort.wav,a,200\nshort.wav,a,,1\nnan.wav,a\ncut.flac,a\n",
        encoding="utf-8",
    )
    return tmp_path / "train.csv"


def test_one_report_names_every_bad_row(faulty):
    with pytest.raises(InputError, match="8 of 9 rows") as report:
        SpeechDataset(faulty, MODEL)
    causes = [
        "no such file; the tokenizer cannot write 'ë'",
        "31.0 s is longer than max_seconds=30",
        "needs 11 frames, but 0.20 s gives 10",
        "no words",
        "0 to 200 s is not a part",
        "no channel 1",
        "NaN",
        "cut short",
    ]
    lines = str(report.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 3):
        assert line.startswith(f"  train.csv:{number}: ")
        assert cause in line


def test_bad_rows_can_be_left_out(faulty):
    with pytest.warns(UserWarning, match="Left out 7 of 9 rows"):
        dataset = SpeechDataset(faulty, MODEL, on_error="skip", allow_empty_text=True)
    assert [row.origin for row in dataset.utterances] == ["train.csv:2", "train.csv:6"]
    faulty.with_name("short.wav").unlink()
    with pytest.warns(UserWarning, match="no such file"):
        assert not list(rows(dataset))


def test_text_must_fit_after_speeding_up():
    with pytest.raises(InputError, match=r"item 0: .* gives 9 when sped up 1\.1 times"):
        SpeechDataset([(hiss(3200), "abcdefghij")], MODEL, sample_rate=16000, augment=True)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no rows"),
        ([(hiss(999), "a")], {}, "sample_rate="),
        ([{"audio": "a.wav"}], {}, "item 0: expected a manifest"),
        (CLIPS, {"on_error": "ignore"}, "on_error"),
        (CLIPS, {"batch_seconds": 0}, "batch_seconds"),
    ],
)
def test_misuse_is_explained(source, options, message):
    with pytest.raises(InputError, match=message):
        SpeechDataset(source, MODEL, **options)
