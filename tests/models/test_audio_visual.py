import json
import warnings

import numpy as np
import pytest

from kasr.media.ticks import Clip
from kasr.models import variables
from kasr.text import BLANK, GraphemeTokenizer
from tests.layers.helpers import assert_close, ints, noise, run
from tests.media.films import clock, film, tone
from tests.models.audio_visual_cases import tiny

TOKENIZER = GraphemeTokenizer([BLANK, " ", *"abc"])


def test_early_fusion_fits_uneven_videos_without_a_warning(tmp_path):
    """Keras's implicit masks warn, and break batch normalisation, once two streams are joined."""
    film(tmp_path / "long.mp4", clock(0.48), tone(0.48))
    film(tmp_path / "mute.mp4", clock(0.2))
    film(tmp_path / "uneven.mp4", clock(0.12), tone(0.36))
    rows = [{"video": f"{name}.mp4", "text": "ab"} for name in ("long", "mute", "uneven")]
    (manifest := tmp_path / "videos.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = tiny(TOKENIZER)
    dataset = model.dataset(manifest, max_buckets=1, augment=True, batch_multiple=4)
    assert len(set(dataset[0][0]["sample_lengths"])) == 4  # One row is only padding.
    before = variables.export(model)
    model.compile(optimizer="sgd")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "__array__ implementation")  # Keras's, on PyTorch.
        logs = model.fit(dataset, verbose=0).history
    assert np.isfinite(logs["loss"]).all()
    assert logs["skipped"] == [0]
    after = variables.export(model)
    assert all(np.isfinite(value).all() for value in after.values())
    for name in ("frontend/lips/stem/norm/moving_mean", "both/audio/projection/kernel"):
        assert not np.array_equal(before[name], after[name])


def test_late_fusion_weights_two_models_and_gives_a_missing_stream_no_say():
    model = tiny(TOKENIZER, "late", audio_weight=0.7)
    flags = np.array([[1, 1], [1, 0], [0, 1], [0, 0]], np.float32)[:, None, :, None]
    frames = np.concatenate([noise(4, 5, 2, 8), flags.repeat(5, axis=1)], axis=-1)
    tokens, lengths = ints([[0]] * 4), ints([5] * 4)
    cache = [np.zeros((4, 5 if n < 0 else n), np.float32) for (n,) in model.geometry.decoder_cache]

    def both_ways(encoded, frames, tokens, lengths, *cache):
        memory = model.decoder_start(encoded, None, lengths)
        fused = model.decoder_step(tokens, 0, *memory, *cache)[0][:, 0]
        apart = [
            (branch.speller(tokens[:, None], x, lengths)[0][:, 0, 0], branch.ctc(x))
            for branch, x in zip(model.branches, (frames[:, :, 0], frames[:, :, 1]), strict=True)
        ]
        return fused, *model.ctc_opinions(encoded), apart

    inputs = frames.reshape(4, 5, -1), frames[..., :-1], tokens, lengths, *cache
    fused, opinions, weights, ((heard, heard_ctc), (seen, seen_ctc)) = run(both_ways, *inputs)
    assert_close(weights[:3], [[0.7, 0.3], [1, 0], [0, 1]])
    assert_close(fused, weights[:, :1] * heard + weights[:, 1:] * seen)
    assert_close(opinions[0], [heard_ctc[0], seen_ctc[0]])
    assert_close(opinions[2], [seen_ctc[2], seen_ctc[2]])
    assert_close(np.exp(opinions[3, ..., 0]), 1)


def test_adaptation_favours_the_surer_stream():
    model = tiny(TOKENIZER, "late", audio_weight=0.5, adaptation=1.0)
    for branch in model.branches:
        branch.ctc.logits.kernel.assign(np.eye(8, 5, 1, np.float32))
    sure, unsure = np.r_[9, np.zeros(7), 1], np.r_[1, np.zeros(7), 1]
    encoded = np.array([[np.r_[sure, unsure]] * 9, [np.r_[unsure, sure]] * 9], np.float32)
    weights = run(model.ctc_opinions, encoded)[1]
    assert weights[0, 0] == pytest.approx(weights[1, 1])
    assert weights[0, 0] > 0.9


def test_a_conformer_reads_lips_alike_alone_and_in_a_batch():
    block = {"heads": 1, "hidden_width": 8, "kernel_size": 3, "macaron": False}
    model = tiny(
        TOKENIZER, "video", encoder={"type": "conformer", "units": 4, "depth": 1, "block": block}
    )
    ticks = Clip(np.ones((6, 2), bool), None, noise(6, 96, 96)).ticks().reshape(2, 6, -1)
    other = ticks.copy()
    other[0, 4:], other[1] = 9, -ticks[1]
    first, second = run(
        lambda lengths, *batches: [model.encode(x, lengths)[1] for x in batches],
        ints([4, 6]), ticks, other,
    )  # fmt: skip
    assert_close(first[0, :4], second[0, :4])
    assert not np.allclose(first[1], second[1], atol=1e-3)
