import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kasr.training.buckets import make_buckets, plan_epoch

pytestmark = pytest.mark.any_backend


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    lengths=st.lists(st.integers(1, 500_000), min_size=1, max_size=80),
    batch_samples=st.integers(1000, 2_000_000),
    max_buckets=st.integers(1, 8),
    multiple=st.integers(1, 4),
    slowest=st.sampled_from([1, 0.9]),
)
def test_every_clip_fits_one_batch(lengths, batch_samples, max_buckets, multiple, slowest):
    lengths = np.array(lengths)
    buckets = make_buckets(lengths, batch_samples, max_buckets, multiple, slowest)
    plan = plan_epoch(buckets, np.random.default_rng(0))
    assert len(buckets) <= max_buckets
    assert len(plan) == len(plan_epoch(buckets, None))
    assert sorted(np.concatenate([clips for _, clips in plan])) == list(range(len(lengths)))
    for number, clips in plan:
        assert 0 < len(clips) <= buckets[number].batch_size
        assert buckets[number].batch_size % multiple == 0
        assert lengths[clips].max() <= buckets[number].width


def test_clusters_of_lengths_are_not_padded_at_all():
    buckets = make_buckets(np.repeat([400, 100, 200], 40), 800, max_buckets=8, multiple=1)
    assert [(b.batch_size, b.width) for b in buckets] == [(8, 100), (4, 200), (2, 400)]
