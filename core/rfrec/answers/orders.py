"""The top of each ranking, for each set of tags, kept exact as the table changes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rfrec.answers.matching import Matching
from rfrec.answers.table import NO_TAGS, ItemTable, grown
from rfrec.formulas import Floats

Indices = NDArray[np.intp]
Scorer = Callable[[Indices], Floats]
"""Scores table rows. A row's score may change only when the row does."""

MIN_HEAD = 512
SHELF_BYTES = 2**27
MAX_SHELVES = 1_024


def sort_keys(scores: Floats, places: Floats) -> NDArray[np.complex128]:
    """numpy orders complex numbers by their real part and then their imaginary part."""
    keys = np.empty(len(scores), dtype=np.complex128)
    keys.real, keys.imag = -scores, places
    return keys


def best_first(table: ItemTable, rows: Indices, scores: Floats, count: int) -> Indices:
    """The positions of the `count` highest scores, highest first, with ties in the order of the ids."""
    if len(rows) <= 2 * count + 64:
        return np.argsort(sort_keys(scores, table.places[rows]), kind="stable")[:count]
    cutoff = np.partition(scores, -count)[-count]
    above, tied = np.flatnonzero(scores > cutoff), np.flatnonzero(scores == cutoff)
    if (room := count - len(above)) < len(tied):
        tied = tied[np.argpartition(table.places[rows[tied]], room)[:room]]
    chosen = np.concatenate([above, tied])
    return chosen[best_first(table, rows[chosen], scores[chosen], count)]


class Shelf:
    """The listed items that have all of some tags."""

    def __init__(self, matching: Matching, tags: frozenset[str]) -> None:
        self.table, self.matching, self.tags = matching.table, matching, tags
        self._heads: dict[str, Head] = {}
        self._members = self._model_mask = np.zeros(0, dtype=np.bool_)
        self._clock = -1

    def holds(self, rows: Indices) -> NDArray[np.bool_]:
        listed = self.table.listed.take(rows)
        return listed & self._current_members().take(rows) if self.tags else listed

    def model_mask(self) -> NDArray[np.bool_]:
        """Whether each of the model's rows has the tags."""
        self._current_members()
        return self._model_mask

    def size_bound(self) -> int:
        return min((len(self.table.tagged.get(tag, ())) for tag in self.tags), default=len(self.table.ids))

    def rows(self) -> Indices:
        if not self.tags:
            return np.flatnonzero(self.table.listed)
        rows = self._tagged_rows()
        return rows[self.table.listed[rows]]

    def top(self, ranking: str, score: Scorer, count: int) -> Indices:
        """The first `count` rows by a ranking, or all if there are fewer."""
        if ranking not in self._heads:
            self._heads[ranking] = Head()
        return self._heads[ranking].top(self, score, count)

    def _tagged_rows(self) -> Indices:
        rarest, *others = sorted((self.table.tagged.get(tag, set()) for tag in self.tags), key=len)
        return np.fromiter(rarest.intersection(*others) if others else rarest, dtype=np.intp)

    def _current_members(self) -> NDArray[np.bool_]:
        table = self.table
        if self._clock == table.clock:
            return self._members
        few = 0 <= self._clock >= table.clock - self.size_bound()
        if (changed := table.changes(self._clock) if few else None) is None:
            self._members = np.zeros(table.capacity, dtype=np.bool_)
            self._members[rows := self._tagged_rows()] = True
            self._model_mask = self.matching.mask(rows)
        else:
            if len(self._members) < table.capacity:
                self._members = grown(self._members, table.capacity)
            retagged = changed[table.retagged_at[changed] > self._clock]
            self._members[retagged] = [self.tags <= table.tags.get(row, NO_TAGS) for row in retagged.tolist()]
            self._model_mask[self.matching.model_rows(retagged)] = self._members[retagged]
        self._clock = table.clock
        return self._members


class Head:
    """Every row of a shelf that ranks at or above a boundary, in order.

    A changed row leaves, and comes back if it now clears the boundary. The shelf is read whole only at
    first, and when a request reaches deeper than the rows that are left.
    """

    def __init__(self) -> None:
        self._rows: Indices = np.zeros(0, dtype=np.intp)
        self._scores: Floats = np.zeros(0)
        self._boundary: tuple[float, int] | None = (np.inf, -1)
        """The score and the row that last marked the end. None while the head is the whole shelf."""
        self._room = MIN_HEAD
        self._deepest = self._work = 0
        self._clock = -1

    def top(self, shelf: Shelf, score: Scorer, count: int) -> Indices:
        self._deepest = max(self._deepest, count)
        if self._work > 4 * shelf.size_bound():
            self._shrink()
        current = self._clock == shelf.table.clock or self._follow(shelf, score)
        if not current or (self._boundary is not None and len(self._rows) < count):
            self._room = max(MIN_HEAD, 2 * count)
            rows = shelf.rows()
            self._boundary = None
            self._keep(shelf.table, rows, score(rows), self._room)
        self._clock = shelf.table.clock
        return self._rows[:count]

    def _shrink(self) -> None:
        """Once upkeep has cost more than a new read would, keep only what recent requests needed."""
        self._room = min(self._room, max(MIN_HEAD, 2 * self._deepest))
        self._deepest = self._work = 0
        if len(self._rows) > self._room:
            self._rows, self._scores = self._rows[: self._room].copy(), self._scores[: self._room].copy()
            self._boundary = float(self._scores[-1]), int(self._rows[-1])

    def _follow(self, shelf: Shelf, score: Scorer) -> bool:
        table = shelf.table
        if self._clock < 0 or table.clock - self._clock > max(shelf.size_bound(), MIN_HEAD):
            return False
        if (changed := table.changes(self._clock)) is None:
            return False
        changed = changed[shelf.holds(changed)]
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


class Shelves:
    """The shelves used most recently, within a bound on their memory."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._everything = Shelf(matching, NO_TAGS)
        self._recent: OrderedDict[frozenset[str], Shelf] = OrderedDict()

    def __getitem__(self, tags: frozenset[str]) -> Shelf:
        if not tags:
            return self._everything
        shelf = self._recent.pop(tags, None) or Shelf(self._matching, tags)
        # Callers may ask for any number of tags that no item has, and must not push the real ones out.
        if shelf.size_bound():
            self._recent[tags] = shelf
        while len(self._recent) > min(MAX_SHELVES, max(16, SHELF_BYTES // (2 * shelf.table.capacity))):
            self._recent.popitem(last=False)
        return shelf
