"""Grouping clips by length into a few fixed shapes, with little padding."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

# Boundaries closer than this ratio are not worth telling apart.
_RESOLUTION = 1.02


@dataclass(frozen=True)
class Bucket:
    """Clips, by index, whose batches all have the shape `(batch_size, width)`."""

    members: np.ndarray
    batch_size: int
    width: int


def make_buckets(
    lengths: np.ndarray,
    batch_samples: float,
    max_buckets: int,
    multiple: int,
    slowest: float = 1,
    max_rows: float = np.inf,
) -> list[Bucket]:
    """The buckets, at most `max_buckets`, that pad an epoch least.

    A batch holds about `batch_samples`, in a number of rows that divides by `multiple`.
    `slowest` is the lowest speed that augmentation may play a clip at.
    """
    order = np.argsort(lengths, kind="stable")
    ordered = lengths[order]
    steps = np.floor(np.log(ordered) / np.log(_RESOLUTION))
    cuts = np.array([0, *np.flatnonzero(np.diff(steps)) + 1, len(ordered)])

    # Entry [i, j] describes the bucket that would hold the clips from cut i to cut j.
    first, last = cuts[:, None], cuts[None, :]
    counts = np.maximum(last - first, 1)
    # Room to slow the median clip fully; room for the longest would cost a tenth of every batch.
    medians = ordered[np.minimum((first + last) // 2, len(ordered) - 1)]
    widths = np.maximum(ordered[last - 1], np.ceil(medians / slowest))
    full_sizes = (
        np.maximum(np.round(np.minimum(batch_samples / widths, max_rows) / multiple), 1) * multiple
    )
    batches = np.ceil(counts / full_sizes)
    sizes = np.ceil(counts / batches / multiple) * multiple  # Evened out, to fill the last batch.
    # Every shape is compiled, so a further bucket has to save at least a batch of padding.
    costs = np.where(first < last, batches * sizes * widths + batch_samples, np.inf)

    return [
        Bucket(order[cuts[i] : cuts[j]], int(sizes[i, j]), int(widths[i, j]))
        for i, j in pairwise(_cheapest_path(costs, max_buckets))
    ]


def plan_epoch(
    buckets: list[Bucket], rng: np.random.Generator | None
) -> list[tuple[int, np.ndarray]]:
    """Each batch's bucket number and clips: shuffled by `rng`, or else shortest first."""
    plan = []
    for number, bucket in enumerate(buckets):
        members = bucket.members if rng is None else rng.permutation(bucket.members)
        batches = -(-len(members) // bucket.batch_size)
        plan += [(number, clips) for clips in np.array_split(members, batches)]
    return plan if rng is None else [plan[index] for index in rng.permutation(len(plan))]


def _cheapest_path(costs: np.ndarray, max_steps: int) -> list[int]:
    """The nodes from the first to the last, where a step from i to j costs `costs[i, j]`."""
    costs = np.where(np.eye(len(costs), dtype=bool), 0, costs)  # Standing still uses fewer steps.
    best, choices = costs[0], []
    for _ in range(max_steps - 1):
        totals = best[:, None] + costs
        best = totals.min(axis=0)
        choices.append(totals.argmin(axis=0))
    path = [len(costs) - 1]
    for previous in reversed(choices):
        path.append(int(previous[path[-1]]))
    return sorted({0, *path})
