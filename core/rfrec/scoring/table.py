"""The catalogue in memory: each item's live counts, trend, hidden flag, title and tags."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfrec.formulas import Counts, Floats
from rfrec.kinds import ACTIONS, DISMISS, FIRST_ACTION
from rfrec.scale import Scale
from rfrec.scoring.arrays import Indices as Indices
from rfrec.scoring.arrays import grown as grown
from rfrec.scoring.compiling import precompiled
from rfrec.scoring.content import ContentIndex
from rfrec.scoring.id_order import IdOrder
from rfrec.scoring.latent import RowNumbers
from rfrec.scoring.trends import Trends

LOG_SIZE = 2**16
NO_TAGS: frozenset[str] = frozenset()


class ItemTable:
    """Arrays with a row for each item, which it keeps for good.

    An item is `listed` while it has a rating, an action, a title or a tag, and is not hidden.

    Every array has a spare last row that is never listed, so row -1 can stand for an unknown item.
    """

    def __init__(self, scale: Scale, shards: int = 1) -> None:
        self.scale = scale
        self.ids: list[str] = []
        self.index: dict[str, int] = {}
        self.tags: dict[int, frozenset[str]] = {}
        self.tagged: dict[str, set[int]] = {}
        self.titles: dict[int, str] = {}
        self.content, self.trends = ContentIndex(), Trends(shards)
        self.clock = 0
        """Counts changes. `changed_at` and `retagged_at` hold its value after each row's latest."""
        self.listed: NDArray[np.bool_] = np.zeros(1, dtype=np.bool_)
        self.sizes: Counts = np.zeros(1, dtype=np.int64)
        """Ratings."""
        self.events: Counts = np.zeros(1, dtype=np.int64)
        """Ratings and actions."""
        self.total_events = 0
        self.popularity: Floats = np.zeros(1)
        """Ratings in the scale's upper half, and actions but `dismiss`. With none, a number just below 0."""
        self.mean_ratings: Floats = np.zeros(1)
        """As a share of the scale, less a usual one, and shrunk towards 0 while there are few."""
        self.changed_at: Counts = np.zeros(1, dtype=np.int64)
        self.retagged_at: Counts = np.zeros(1, dtype=np.int64)
        self._places: Floats = np.zeros(1)
        self.hidden: NDArray[np.bool_] = np.zeros(1, dtype=np.bool_)
        self._is_described: NDArray[np.bool_] = np.zeros(1, dtype=np.bool_)
        self._partials: NDArray[np.uint32] = np.zeros((1, shards, len(scale) + len(ACTIONS)), dtype=np.uint32)
        """Each shard's count of each level, and then of each action."""
        self._id_order = IdOrder()
        self._log = np.zeros(LOG_SIZE, dtype=np.intp)
        self._distinct_tags: dict[frozenset[str], frozenset[str]] = {}

    @classmethod
    def of(cls, scale: Scale, items: Sequence[str], counts: Counts) -> ItemTable:
        """A table whose rows are the positions in `items`."""
        table = cls(scale)
        table.set_counts(items, counts)
        return table

    @property
    def capacity(self) -> int:
        return len(self.listed)

    @property
    def places(self) -> Floats:
        """For each row, a number that sorts as its id does."""
        self._id_order.extend(self.ids, self._places)
        return self._places

    def rows(self, items: Iterable[Any]) -> NDArray[np.intp]:
        """The row of each item, or -1."""
        return np.fromiter(map(self.index.get, items, repeat(-1)), dtype=np.intp)

    def names(self, rows: RowNumbers) -> list[str]:
        return list(map(self.ids.__getitem__, rows.tolist()))

    def counts(self, rows: RowNumbers) -> Counts:
        return self._all_counts(rows)[:, : len(self.scale)]

    def action_counts(self, rows: RowNumbers) -> Counts:
        return self._all_counts(rows)[:, len(self.scale) :]

    def changes(self, since: int) -> NDArray[np.intp] | None:
        """The rows changed after the clock read `since`, each once. None if that is too long ago."""
        if self.clock - since > LOG_SIZE:
            return None
        return np.unique(self._log[np.arange(since, self.clock) % LOG_SIZE])

    def set_counts(self, items: Sequence[str], counts: Counts, shard: int = 0) -> None:
        """Replace what one shard's users gave these items."""
        rows = self._add(items)
        self._partials[rows, shard, : len(self.scale)] = counts
        self._update(rows)

    def set_action_counts(self, items: Sequence[str], counts: Counts, shard: int = 0) -> None:
        """The same for actions, with a column for each of `ACTIONS`."""
        rows = self._add(items)
        self._partials[rows, shard, len(self.scale) :] = counts
        self._update(rows)

    def set_cells(self, items: Sequence[str], kinds: RowNumbers, counts: RowNumbers, shard: int = 0) -> None:
        """Replace one shard's count of one kind for each item. Of two for the same cell, the later wins."""
        rows, columns = self._add(items), self._columns(kinds)
        _, from_end = np.unique((rows * self._partials.shape[2] + columns)[::-1], return_index=True)
        last = len(rows) - 1 - from_end
        self._partials[rows[last], shard, columns[last]] = counts[last]
        self._update(rows[last])

    def add_to_cells(self, rows: Indices, kinds: RowNumbers, steps: Counts) -> None:
        """Move the first shard's counts, for a caller that has the events themselves."""
        cells = rows * self._partials[0].size + self._columns(kinds)
        np.add.at(self._partials.reshape(-1), cells, steps.astype(np.uint32))
        self._update(np.flatnonzero(np.bincount(rows)) if len(rows) > self.capacity // 8 else rows)

    def set_epochs(self, shard: int, epochs: Sequence[int], latest: int) -> None:
        """Say which epoch each of a shard's trend slots holds, and when its latest event was."""
        self.trends.set_epochs(shard, epochs, latest)

    def set_trend(self, items: Sequence[str], slots: RowNumbers, sums: RowNumbers, shard: int = 0) -> None:
        """Replace one shard's sum in one slot for each item. Of two for the same cell, the later wins."""
        self.trends.change(
            self._add(items), np.array(slots, np.intp), np.array(sums, np.int64), shard, replace=True
        )

    def set_titles(self, titles: Mapping[str, str]) -> None:
        rows = self._add(list(titles))
        for row, title in zip(rows.tolist(), titles.values(), strict=True):
            self.titles[row] = title
            if not title:
                del self.titles[row]
        self._describe(rows)

    def set_hidden(self, hidden: dict[str, bool]) -> None:
        rows = self._add(list(hidden))
        self.hidden[rows] = list(hidden.values())
        self._update(rows)

    def set_tags(self, tags: Mapping[str, Iterable[str]]) -> None:
        rows = self._add(list(tags))
        if len(self._distinct_tags) > LOG_SIZE:
            self._distinct_tags.clear()
        for row, names in zip(rows.tolist(), tags.values(), strict=True):
            old, new = self.tags.pop(row, NO_TAGS), frozenset(names)
            for name in old - new:
                self.tagged[name].remove(row)
                if not self.tagged[name]:
                    del self.tagged[name]
            for name in new - old:
                self.tagged.setdefault(name, set()).add(row)
            if new:
                # Many items have the same tags, and one set serves them all.
                self.tags[row] = self._distinct_tags.setdefault(new, new)
        self._describe(rows)
        self.retagged_at[rows] = self.clock

    def _describe(self, rows: Indices) -> None:
        texts = [(self.titles.get(row, ""), self.tags.get(row, NO_TAGS)) for row in rows.tolist()]
        self.content.set(rows, texts)
        self._is_described[rows] = list(map(any, texts))
        self._update(rows)

    def _columns(self, kinds: RowNumbers) -> Indices:
        return np.where(kinds < FIRST_ACTION, 0, len(self.scale) - FIRST_ACTION) + kinds.astype(np.intp)

    def _all_counts(self, rows: RowNumbers) -> Counts:
        result: Counts = self._partials.take(rows, axis=0).sum(axis=1, dtype=np.int64)
        return result

    def _add(self, items: Sequence[str]) -> NDArray[np.intp]:
        rows = self.rows(items)
        unknown = np.flatnonzero(rows < 0).tolist()
        if not unknown:
            return rows
        names = [items[position] for position in unknown]
        distinct = dict.fromkeys(names)
        size = len(self.ids) + len(distinct)
        if size >= self.capacity:
            for name, array in list(vars(self).items()):
                if isinstance(array, np.ndarray) and array is not self._log:
                    setattr(self, name, grown(array, size + size // 4 + 16))
            self.trends.grow(self.capacity)
        self.index.update(zip(distinct, range(len(self.ids), size), strict=True))
        self.ids.extend(distinct)
        rows[unknown] = self.rows(names)
        return rows

    def _update(self, rows: NDArray[np.intp]) -> None:
        totals = self.sizes, self.events, self.popularity, self.mean_ratings
        self.total_events += _total(rows, self._partials, self.scale.upper_half, *totals)
        self.listed[rows] = (
            (self.events.take(rows) > 0) | self._is_described.take(rows)
        ) & ~self.hidden.take(rows)
        self.clock += len(rows)
        self.changed_at[rows] = self.clock
        logged = rows[-LOG_SIZE:]
        self._log[np.arange(self.clock - len(logged), self.clock) % LOG_SIZE] = logged


@precompiled("intp[::1], u4[:, :, ::1], intp, i8[::1], i8[::1], f8[::1], f8[::1]")
def _total(
    rows: Indices,
    partials: NDArray[np.uint32],
    upper_half: int,
    sizes: Counts,
    events: Counts,
    popularity: Floats,
    mean_ratings: Floats,
) -> int:
    """Add up the counts of some rows. Returns how many more events they have than before."""
    levels, gained = partials.shape[2] - len(ACTIONS), 0
    for row in rows:
        ratings = actions = likes = stars = 0
        for shard in range(partials.shape[1]):
            for level in range(levels):
                count = partials[row, shard, level]
                ratings += count
                likes += count * (level >= upper_half)
                stars += count * (level + 1)
            for action in range(len(ACTIONS)):
                count = partials[row, shard, levels + action]
                actions += count
                likes += count * (FIRST_ACTION + action != DISMISS)
        gained += ratings + actions - events[row]
        sizes[row], events[row] = ratings, ratings + actions
        mean_ratings[row] = ((stars - ratings) / (levels - 1) - 0.6 * ratings) / (ratings + 5)
        # Among items that nobody likes, more ratings and higher ones come first.
        popularity[row] = likes if likes else -1 / (1 + stars)
    return gained
