"""Links from each item to those that come soon after it in users' histories, or soon before it."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from rfrec.formulas import Counts
from rfrec.learning.kernels.compiling import compiled
from rfrec.learning.kernels.ranges import in_ranges
from rfrec.learning.kernels.sparse import SparseRows, starts_of
from rfrec.learning.kernels.vectors import prefetch
from rfrec.learning.options import Options
from rfrec.model import Float32s, Neighbours

MIN_LINKS = 4
LINKS_PER_ITEM, SMALL_TOTAL = 9, 4_000_000
"""In all, one direction keeps this many for each item, or the total if that is more. It bounds the model."""

Int32s = NDArray[np.int32]


def fit_links(users: Int32s, items: Int32s, size: int, options: Options) -> tuple[Neighbours, Neighbours]:
    """Forwards and backwards. The rows come user by user in time order, and `size` items can occur.

    Each time that j comes d places from i, within `options.reach`, the link i → j gains decay^(d - 1).
    """
    counts = np.bincount(items, minlength=size)
    occurrences = SparseRows(starts_of(counts), np.empty(len(items), np.uint32), np.zeros(0, np.uint8))
    _find_occurrences(items, occurrences)
    gains, room = options.decay ** np.arange(options.reach, dtype=np.float32), _room(counts, options)

    def towards(step: int) -> Neighbours:
        kernel = partial(_link, users, items, occurrences, step, gains, room)
        parts = zip(*in_ranges(kernel, occurrences.starts, options.threads), strict=True)
        sizes, targets, weights = map(np.concatenate, parts)
        return Neighbours(starts_of(sizes).astype(np.int64), targets, weights)

    return towards(1), towards(-1)


def _room(counts: Counts, options: Options) -> Counts:
    """How many links each item may keep. In a large catalogue, rare items give up theirs first."""
    per_event = float(options.reach)
    while True:
        room: Counts = np.clip(per_event * counts, MIN_LINKS, options.sequence_links).astype(np.int64)
        if room.sum() <= max(SMALL_TOTAL, LINKS_PER_ITEM * len(counts)):
            return room
        per_event *= 0.8


@compiled
def _find_occurrences(items: Int32s, occurrences: SparseRows) -> None:
    free = occurrences.starts.copy()
    for row in range(len(items)):
        occurrences.others[free[items[row]]] = row
        free[items[row]] += 1


@compiled
def _link(
    users: Int32s,
    items: Int32s,
    occurrences: SparseRows,
    step: int,
    gains: Float32s,
    room: Counts,
    first: int,
    last: int,
) -> tuple[Counts, Int32s, Float32s]:
    """For a range of items: how many links each has, then all their targets and weights."""
    sizes, most = np.zeros(last - first, np.int64), room[first:last].sum()
    targets, weights = np.empty(most, np.int32), np.empty(most, np.float32)
    sums, touched = np.zeros(len(room), np.float32), np.empty(len(room) + 1, np.int32)
    met_sums, end = np.empty(len(room), np.float32), 0
    for item in range(first, last):
        met = 0
        for place in range(np.int64(occurrences.starts[item]), np.int64(occurrences.starts[item + 1])):
            # An item's occurrences are scattered, so each is a wait for memory unless it is asked for early.
            coming = np.int64(occurrences.others[min(place + 8, len(users) - 1)])
            for line in (coming, coming + step * len(gains)):
                prefetch(users, line)
                prefetch(items, line)
            row = np.int64(occurrences.others[place])
            for distance in range(len(gains)):
                near = row + step * (distance + 1)
                if not 0 <= near < len(users) or users[near] != users[row]:
                    break
                other = np.uint32(items[near])
                touched[met] = other
                met += sums[other] == 0
                sums[other] += gains[distance]
        for at in range(met):
            met_sums[at], sums[touched[at]] = sums[touched[at]], 0
        bar, ties = _bar(met_sums[:met], room[item])
        for at in range(met):
            if met_sums[at] > bar or (met_sums[at] == bar and ties > 0):
                ties -= met_sums[at] == bar
                targets[end], weights[end] = touched[at], met_sums[at]
                end += 1
        sizes[item - first] = min(met, room[item])
    return sizes, targets[:end], weights[:end]


@compiled
def _bar(values: Float32s, count: int) -> tuple[float, int]:
    """The best `count` values are those above a bar, and some of those equal to it. Returns both."""
    if len(values) <= count:
        return 0.0, 0
    # Positive floats are in the order of their bits, so the bar is found one bit at a time.
    bits, bar = values.view(np.int32), np.zeros(1, np.int32)
    for place in range(30, -1, -1):
        tried, reaching = np.int32(bar[0] | (1 << place)), 0
        for at in range(len(bits)):
            reaching += bits[at] >= tried
        if reaching >= count:
            bar[0] = tried
    for at in range(len(bits)):
        count -= bits[at] > bar[0]
    return float(bar.view(np.float32)[0]), count
