"""Sums over the learned links of the items in a history. Rows are the model's, and -1 has no links."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rfrec.model import Float32s, Neighbours
from rfrec.scoring.arrays import Indices
from rfrec.scoring.compiling import inlined, precompiled

FADES = 4
"""The ways in which `add_faded` weighs a history at once."""
ROOT_SCALE = np.float32(1 / 300)
"""The weight that is its own root."""

Numbers = NDArray[np.uint32]


class LinkSums:
    """Scratch space with some columns for each row that is reached. Use it in `with`, which empties it again.

    The rows get *slots* in `sums` as they are reached, which keeps the sums within the processor's cache.
    Any other row has slot 0, whose sums are 0.
    """

    def __init__(self, size: int, columns: int) -> None:
        self.sums: Float32s = np.zeros((size + 1, columns), dtype=np.float32)
        self.slots: Numbers = np.zeros(size + 1, dtype=np.uint32)
        self._rows: Numbers = np.zeros(size + 1, dtype=np.uint32)
        self._count, self._is_closed = 0, False

    def __enter__(self) -> LinkSums:
        return self

    def __exit__(self, *_: object) -> None:
        _clear(self.sums, self.slots, self._rows, self._count)
        self._count, self._is_closed = 0, False

    def limit_to(self, rows: Indices) -> None:
        """Before any sum: only these rows are wanted, which makes the sums quicker."""
        self._count, self._is_closed = _reach_all(rows, self.slots, self._rows), True

    @property
    def reached(self) -> Numbers:
        """The row in each slot from 1."""
        return self._rows[: self._count]

    def add(self, links: Neighbours, rows: Indices, column: int, lowest: float = -np.inf) -> None:
        """A weight under `lowest` counts as that."""
        scratch = self.sums, self.slots, self._rows, self._count, self._is_closed
        self._count = _add(links.starts, links.items, links.weights, rows, lowest, column, *scratch)

    def add_faded(self, links: Neighbours, rows: Indices, fades: Float32s, column: int) -> None:
        """Add the links of `rows[r]` to the `FADES` columns from `column`, times `fades[r]`.

        Two further columns get the links' square roots, times `fades[r, 1]` and `fades[r, 2]`. These favour a
        row that many items lead to over one that a single item leads to strongly.
        """
        scratch = self.sums, self.slots, self._rows, self._count, self._is_closed
        self._count = _add_faded(links.starts, links.items, links.weights, rows, fades, column, *scratch)


_LINKS, _SCRATCH = "i8[::1], i4[::1], f4[::1], intp[::1]", "f4[:, ::1], u4[::1], u4[::1], u8, b1"


@inlined
def _reach(row: np.uint32, slots: Numbers, reached: Numbers, count: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The row's slot, and the new count. A branch here would be mispredicted half the time."""
    is_new = np.uint64(slots[row] == 0)
    reached[count] = row
    count += is_new
    slots[row] = slot = slots[row] + is_new * count
    return slot, count


@precompiled("intp[::1], u4[::1], u4[::1]")
def _reach_all(rows: Indices, slots: Numbers, reached: Numbers) -> int:
    count = np.uint64(0)
    for row in rows:
        if row >= 0:
            _, count = _reach(np.uint32(row), slots, reached, count)
    return int(count)


@precompiled(f"{_LINKS}, f4, u8, {_SCRATCH}")
def _add(
    starts: NDArray[np.int64],
    items: NDArray[np.int32],
    weights: Float32s,
    rows: Indices,
    lowest: float,
    column: int,
    sums: Float32s,
    slots: Numbers,
    reached: Numbers,
    known: int,
    is_closed: bool,
) -> int:
    count = np.uint64(known)
    for row in rows:
        if row >= 0:
            # Unsigned indices need no test for a negative one.
            for link in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                item = np.uint32(items[link])
                if not is_closed or slots[item]:
                    slot, count = _reach(item, slots, reached, count)
                    sums[slot, column] += max(weights[link], lowest)
    return int(count)


@precompiled(f"{_LINKS}, f4[:, ::1], u8, {_SCRATCH}")
def _add_faded(
    starts: NDArray[np.int64],
    items: NDArray[np.int32],
    weights: Float32s,
    rows: Indices,
    fades: Float32s,
    column: int,
    sums: Float32s,
    slots: Numbers,
    reached: Numbers,
    known: int,
    is_closed: bool,
) -> int:
    count = np.uint64(known)
    for at in range(len(fades)):
        row = rows[at]
        if row >= 0:
            fade = fades[at, 0], fades[at, 1], fades[at, 2], fades[at, 3]
            for link in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                item = np.uint32(items[link])
                if not is_closed or slots[item]:
                    (slot, count), weight = _reach(item, slots, reached, count), weights[link]
                    for way in range(FADES):
                        sums[slot, column + np.uint64(way)] += weight * fade[way]
                    root = np.sqrt(weight * ROOT_SCALE)
                    sums[slot, column + np.uint64(FADES)] += root * fade[1]
                    sums[slot, column + np.uint64(FADES + 1)] += root * fade[2]
    return int(count)


@precompiled("f4[:, ::1], u4[::1], u4[::1], intp")
def _clear(sums: Float32s, slots: Numbers, reached: Numbers, count: int) -> None:
    flat = sums.reshape(-1)
    for at in range((count + 1) * sums.shape[1]):
        flat[at] = 0
    for at in range(count):
        slots[reached[at]] = 0
