"""Picks the rows with the highest values that a request's filters allow, with a heap."""

from typing import NamedTuple

import numpy as np

from rfrec.formulas import Floats
from rfrec.model import Float32s
from rfrec.scoring.arrays import Indices, Mask
from rfrec.scoring.compiling import inlined, precompiled
from rfrec.scoring.links import Numbers

BLOCK = 32
"""`best_in_column` passes over this many rows at once when their peak is too low."""

_FILTER = "b1[::1], b1[::1], f8[::1]"


class RowFilter(NamedTuple):
    """A table row is allowed if it is `passing` and not `blocked`. Of two equals, the lower place wins."""

    passing: Mask
    blocked: Mask
    places: Floats


@inlined
def _push(values: Float32s | Floats, rows: Indices, places: Floats, value: float, row: int) -> None:
    """Replace the heap's root, which is its worst entry, unless the new one is worse still."""
    if value == values[0] and places[row] > places[rows[0]]:
        return
    at = 0
    while 2 * at + 1 < len(values):
        child, other = 2 * at + 1, 2 * at + 2
        if other < len(values) and (
            values[other] < values[child]
            or (values[other] == values[child] and places[rows[other]] > places[rows[child]])
        ):
            child = other
        if value < values[child] or (value == values[child] and places[row] > places[rows[child]]):
            break
        values[at], rows[at], at = values[child], rows[child], child
    values[at], rows[at] = value, row


@precompiled("f8[::1], f8[::1], intp")
def in_order(values: Floats, places: Floats, count: int) -> Indices:
    """The positions of the `count` highest values, from the highest. They are all finite."""
    count = min(count, len(values))
    best, positions, order = np.full(count, -np.inf), np.zeros(count, np.intp), np.empty(count, np.intp)
    for at in range(len(values) if count else 0):
        if values[at] >= best[0]:
            _push(best, positions, places, values[at], at)
    for at in range(count - 1, -1, -1):
        order[at] = positions[0]
        _push(best, positions, places, np.inf, 0)
    return order


@precompiled(f"f4[::1], intp[::1], intp, {_FILTER}")
def best_of(
    values: Float32s, rows: Indices, count: int, passing: Mask, blocked: Mask, places: Floats
) -> Indices:
    """Up to `count` allowed `rows`, in no order: those with the highest `values` above 0."""
    best, best_rows = np.zeros(count, np.float32), np.full(count, -1, np.intp)
    for at in range(len(rows)):
        if values[at] >= best[0] and values[at] > 0 and passing[rows[at]] and not blocked[rows[at]]:
            _push(best, best_rows, places, values[at], rows[at])
    return best_rows[best > 0]


@precompiled(f"f4[:, ::1], u4[::1], intp, intp, f4, intp[::1], intp, {_FILTER}")
def best_linked(
    sums: Float32s,
    reached: Numbers,
    first: int,
    second: int,
    share: float,
    table_rows: Indices,
    count: int,
    passing: Mask,
    blocked: Mask,
    places: Floats,
) -> Indices:
    """The same for the rows of a `LinkSums`, by one column plus a `share` of a second."""
    best, best_rows = np.zeros(count, np.float32), np.full(count, -1, np.intp)
    for at in range(len(reached)):
        value = sums[at + 1, np.uint64(first)] + share * sums[at + 1, np.uint64(second)]
        if value >= best[0] and value > 0:
            row = table_rows[reached[at]]
            if passing[row] and not blocked[row]:
                _push(best, best_rows, places, value, row)
    return best_rows[best > 0]


@precompiled(f"f4[::1], f4[::1], f4, intp, {_FILTER}")
def best_in_column(
    column: Float32s, peaks: Float32s, lowest: float, count: int, passing: Mask, blocked: Mask, places: Floats
) -> Indices:
    """The same for a value in every row, if above `lowest`. A `BLOCK` has no value above its peak."""
    best, best_rows = np.zeros(count, np.float32), np.full(count, -1, np.intp)
    for block in range(len(peaks)):
        if peaks[block] >= best[0] and peaks[block] > lowest:
            for row in range(BLOCK * block, min(BLOCK * (block + 1), len(column))):
                if column[row] > lowest and column[row] >= best[0] and passing[row] and not blocked[row]:
                    _push(best, best_rows, places, column[row], row)
    return best_rows[best > 0]
