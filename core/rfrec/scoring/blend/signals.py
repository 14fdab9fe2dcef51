"""The signals that the blend weighs, for one user and some items. `docs/algorithms.md` defines each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfrec import trend
from rfrec.formulas import Counts, Floats
from rfrec.model import VECTOR_LENGTH, Blend, Float32s
from rfrec.scoring.arrays import Indices
from rfrec.scoring.compiling import precompiled
from rfrec.scoring.interests import Interests
from rfrec.scoring.links import FADES, LinkSums, Numbers
from rfrec.scoring.row_map import RowMap
from rfrec.scoring.trends import Trends

RECENT = 30
"""Faded sums run over this many of the latest items."""
LINK_SCALE = 300.0
IDLE_EVENTS = 50
"""A store is idle when its events, faded by the longest half-life, count for fewer than this."""

_WAYS = ("last", "fast", "slow", "visit")
SIGNALS = (
    *(f"{links} {way}" for links in ("follows", "precedes") for way in (*_WAYS, "fast roots", "slow roots")),
    "affinity",
    *(f"trend {half_life}" for half_life in trend.HALF_LIVES),
    *("share", "learned count", "age", "pause", "history", "visit"),
    # The signals from here on are used as they are, and those above as logarithms.
    "mean rating",
    *(f"{cosine} {way}" for cosine in ("vector", "content") for way in _WAYS),
)
"""A stored network depends on these and their order. Their number is a multiple of four."""
FOLLOWS, PRECEDES, AFFINITY, TREND, SHARE, PAUSE, MEAN, VECTOR, CONTENT = map(
    SIGNALS.index,
    (
        "follows last",
        "precedes last",
        "affinity",
        "trend 30m",
        "share",
        "pause",
        "mean rating",
        "vector last",
        "content last",
    ),
)

_NO_TIMES = np.zeros(0, dtype=np.int64)


class Moment(NamedTuple):
    """Where a request stands in time."""

    store_time: int
    pause: float
    """Since the user's latest item, in milliseconds."""
    fades: Float32s
    """The weight of each recent item, newest first, in each of the `FADES` ways."""

    @classmethod
    def of(cls, interests: Interests, now: int | None, blend: Blend, trends: Trends) -> "Moment":
        """An idle store's clock stands at its last busy time, so old data answers as in its own day."""
        times = _NO_TIMES if interests.times is None else interests.times
        store_time = user_time = trends.latest if now is None else now
        if (
            trends.masses[-1] * 2 ** (min(trends.latest - store_time, 0) / trend.HALF_LIVES["90d"])
            < IDLE_EVENTS
        ):
            store_time = blend.busy_time
            user_time = max(store_time, int(times[0])) if len(times) else store_time
        pause = (
            max(user_time - int(times[0]), 0) if len(times) else 0 if len(interests) else trend.DAY * 1_000
        )
        return cls(store_time, pause, _fades(min(len(interests), RECENT), times, user_time))


def signals_of(
    rows: Indices,
    interests: Interests,
    moment: Moment,
    sequences: LinkSums,
    affinities: LinkSums,
    row_map: RowMap,
    blend: Blend,
) -> tuple[Float32s, Float32s]:
    """A column for each table row, and each one's affinity from the dislikes."""
    table, model_rows, fades = row_map.table, row_map.model_rows(rows), moment.fades
    signals = np.zeros((len(SIGNALS), len(rows)), dtype=np.float32)
    links = sequences.sums, sequences.slots, affinities.sums, affinities.slots
    disliked = _learned(model_rows, *links, blend.counts, blend.first_times, moment.store_time, signals)
    _live(
        rows,
        table.events,
        table.total_events,
        table.mean_ratings,
        moment.pause,
        len(interests),
        fades,
        signals,
    )
    table.trends.shares(rows, signals[TREND:SHARE])
    np.log(signals[:MEAN], out=signals[:MEAN])
    _cosines(
        interests.model_rows,
        fades,
        model_rows,
        blend.source_vectors,
        blend.target_vectors,
        signals[VECTOR:CONTENT],
    )
    if table.content.size:
        table.content.cosines(interests.rows, fades / (fades.sum(axis=0) + 0.1), rows, signals[CONTENT:])
    return signals, disliked


@precompiled("intp, i8[::1], i8")
def _fades(size: int, times: Counts, now: int) -> Float32s:
    fades, fast, slow = np.zeros((size, FADES), np.float32), 1.0, 1.0
    for at in range(size):
        age = max(now - times[at], 0) if len(times) else 0
        fades[at, 0], fades[at, 1], fades[at, 2] = at == 0, fast, slow
        fades[at, 3] = slow / (1 + age / (30 * trend.MINUTE))
        fast, slow = 0.6 * fast, 0.9 * slow
    return fades


@precompiled("intp[::1], f4[:, ::1], u4[::1], f4[:, ::1], u4[::1], i4[::1], i8[::1], i8, f4[:, ::1]")
def _learned(
    rows: Indices,
    sums: Float32s,
    slots: Numbers,
    affinities: Float32s,
    affinity_slots: Numbers,
    counts: NDArray[np.int32],
    first_times: Counts,
    now: int,
    out: Float32s,
) -> Float32s:
    disliked = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        row = rows[at]
        for signal in range(AFFINITY):
            out[signal, at] = 1 + LINK_SCALE * sums[slots[row], signal]
        out[AFFINITY, at] = 1 + LINK_SCALE * max(affinities[affinity_slots[row], 0], 0)
        disliked[at] = affinities[affinity_slots[row], 1]
        out[SHARE + 1, at] = 1 + (counts[row] if row >= 0 else 0)
        out[SHARE + 2, at] = 1 + (max(now - first_times[row], 0) / trend.HOUR if row >= 0 else 0)
    return disliked


@precompiled("intp[::1], i8[::1], i8, f8[::1], f8, intp, f4[:, ::1], f4[:, ::1]")
def _live(
    rows: Indices,
    events: Counts,
    total: int,
    mean_ratings: Floats,
    pause: float,
    history: int,
    fades: Float32s,
    out: Float32s,
) -> None:
    visit = 0.01
    for at in range(len(fades)):
        visit += fades[at, 3]
    for at in range(len(rows)):
        out[SHARE, at], out[MEAN, at] = (events[rows[at]] + 1) / (total + 1), mean_ratings[rows[at]]
        out[PAUSE, at], out[PAUSE + 1, at], out[PAUSE + 2, at] = 1 + pause / 10_000, 1 + history, visit


@precompiled("intp[::1], f4[:, ::1], intp[::1], i1[:, ::1], i1[:, ::1], f4[:, ::1]", any_order=True)
def _cosines(
    recent: Indices,
    fades: Float32s,
    rows: Indices,
    sources: NDArray[np.int8],
    targets: NDArray[np.int8],
    out: Float32s,
) -> None:
    """Of each row's target vector with the faded sums of the recent items' source vectors."""
    size = targets.shape[1]
    sums, scales = np.zeros((FADES, size), np.float32), np.empty(FADES, np.float32)
    for way in range(FADES):
        for at in range(len(fades)):
            if recent[at] >= 0:
                for k in range(size):
                    sums[way, k] += fades[at, way] * np.float32(sources[recent[at], k])
        squares = 1e-12
        for k in range(size):
            squares += sums[way, k] ** 2
        scales[way] = 1 / (VECTOR_LENGTH * np.sqrt(squares))
    for at in range(len(rows)):
        if rows[at] >= 0:
            a = b = c = d = np.float32(0)
            for k in range(size):
                value = np.float32(targets[rows[at], k])
                a, b = a + value * sums[0, k], b + value * sums[1, k]
                c, d = c + value * sums[2, k], d + value * sums[3, k]
            out[0, at], out[1, at] = a * scales[0], b * scales[1]
            out[2, at], out[3, at] = c * scales[2], d * scales[3]
