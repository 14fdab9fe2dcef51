"""The top of a ranking that is the same for every user, kept exact as the table changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rfrec.formulas import Floats
from rfrec.scoring.selection import in_order
from rfrec.scoring.table import Indices, ItemTable

if TYPE_CHECKING:
    from rfrec.scoring.tag_filter import TagFilter

Scorer = Callable[[Indices], Floats]
"""Scores table rows. A row's score may change only when the row does."""

MIN_TOP_K = 512


def best_first(table: ItemTable, rows: Indices, scores: Floats, count: int) -> Indices:
    """The positions of the `count` highest scores, highest first, with ties in the order of the ids."""
    return in_order(scores, table.places.take(rows), count)


class TopK:
    """Every row of a filter that ranks at or above a boundary, in order.

    A changed row leaves, and comes back if it now clears the boundary. The filter is read whole only at
    first, and when a request reaches deeper than the rows that are left.
    """

    def __init__(self) -> None:
        self._rows: Indices = np.zeros(0, dtype=np.intp)
        self._scores: Floats = np.zeros(0)
        self._boundary: tuple[float, int] | None = (np.inf, -1)
        """The score and the row that last marked the end. None while it holds every row of the filter."""
        self._room = MIN_TOP_K
        self._deepest = self._work = 0
        self._clock = -1

    def top(self, tag_filter: TagFilter, score: Scorer, count: int) -> Indices:
        self._deepest = max(self._deepest, count)
        if self._work > 4 * tag_filter.size_bound():
            self._shrink()
        current = self._clock == tag_filter.table.clock or self._follow(tag_filter, score)
        if not current or (self._boundary is not None and len(self._rows) < count):
            self._room = max(MIN_TOP_K, 2 * count)
            rows = tag_filter.rows()
            self._boundary = None
            self._keep(tag_filter.table, rows, score(rows), self._room)
        self._clock = tag_filter.table.clock
        return self._rows[:count]

    def _shrink(self) -> None:
        """Once upkeep has cost more than a new read would, keep only what recent requests needed."""
        self._room = min(self._room, max(MIN_TOP_K, 2 * self._deepest))
        self._deepest = self._work = 0
        if len(self._rows) > self._room:
            self._rows, self._scores = self._rows[: self._room].copy(), self._scores[: self._room].copy()
            self._boundary = float(self._scores[-1]), int(self._rows[-1])

    def _follow(self, tag_filter: TagFilter, score: Scorer) -> bool:
        table = tag_filter.table
        if self._clock < 0 or table.clock - self._clock > max(tag_filter.size_bound(), MIN_TOP_K):
            return False
        if (changed := table.changes(self._clock)) is None:
            return False
        changed = changed[tag_filter.holds(changed)]
        scores = score(changed)
        if self._boundary is not None:
            lowest, last = self._boundary
            clears = (scores > lowest) | ((scores == lowest) & (table.places[changed] <= table.places[last]))
            changed, scores = changed[clears], scores[clears]
        self._work += len(self._rows)
        stays = table.changed_at[self._rows] <= self._clock
        if len(changed) or not stays.all():
            rows = np.concatenate([self._rows[stays], changed])
            self._keep(table, rows, np.concatenate([self._scores[stays], scores]), self._room)
        return True

    def _keep(self, table: ItemTable, rows: Indices, scores: Floats, count: int) -> None:
        order = best_first(table, rows, scores, count)
        self._rows, self._scores = rows[order], scores[order]
        if len(order) < len(rows):
            self._boundary = float(self._scores[-1]), int(self._rows[-1])
