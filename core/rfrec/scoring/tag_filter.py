"""The items that have or lack some tags, followed as the table changes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rfrec.scoring.table import NO_TAGS, Indices, ItemTable, grown
from rfrec.scoring.top_k import Scorer, TopK

FILTER_BYTES = 2**27
MAX_FILTERS = 1_024
FEW_ROWS = 300


class TagFields(Protocol):
    @property
    def tags(self) -> Sequence[object]: ...
    @property
    def any_tags(self) -> Sequence[object]: ...
    @property
    def not_tags(self) -> Sequence[object]: ...


class TagRule(NamedTuple):
    """Which tags an item must have. An empty set asks nothing."""

    all_of: frozenset[str] = NO_TAGS
    any_of: frozenset[str] = NO_TAGS
    none_of: frozenset[str] = NO_TAGS

    def allows(self, tags: frozenset[str]) -> bool:
        has_one = not self.any_of or not self.any_of.isdisjoint(tags)
        return has_one and self.all_of <= tags and self.none_of.isdisjoint(tags)


class TagFilter:
    """The listed items whose tags pass a rule."""

    def __init__(self, table: ItemTable, rule: TagRule) -> None:
        self.table, self._rule = table, rule
        self.narrows = any(rule)
        self._tops: dict[str, TopK] = {}
        self._members = self._passing = np.zeros(0, dtype=np.bool_)
        self._few_rows: Indices | None = None
        self._clock = self._passing_clock = -1
        self._known_rows = 0

    def holds(self, rows: Indices) -> NDArray[np.bool_]:
        listed = self.table.listed.take(rows)
        return listed & self._current_members().take(rows) if self.narrows else listed

    def passing(self) -> NDArray[np.bool_]:
        """`holds` for every row of the table. Do not change it."""
        table = self.table
        if not self.narrows:
            return table.listed
        if self._passing_clock != table.clock or len(self._passing) != table.capacity:
            self._passing, self._passing_clock = table.listed & self._current_members(), table.clock
            size = np.count_nonzero(self._passing)
            self._few_rows = np.flatnonzero(self._passing) if size <= FEW_ROWS else None
        return self._passing

    def few_rows(self) -> Indices | None:
        """`rows`, if tags narrow them to no more than `FEW_ROWS`."""
        self.passing()
        return self._few_rows

    def size_bound(self) -> int:
        tagged, (all_of, any_of, _) = self.table.tagged, self._rule
        most = sum(len(tagged.get(tag, ())) for tag in any_of) if any_of else len(self.table.ids)
        return min([most, *(len(tagged.get(tag, ())) for tag in all_of)])

    def rows(self) -> Indices:
        return np.flatnonzero(self.passing())

    def top(self, ranking: str, score: Scorer, count: int) -> Indices:
        """The first `count` rows by a ranking, or all if there are fewer."""
        if ranking not in self._tops:
            self._tops[ranking] = TopK()
        return self._tops[ranking].top(self, score, count)

    def _having_any(self, tags: Iterable[str]) -> NDArray[np.bool_]:
        mask = np.zeros(self.table.capacity, dtype=np.bool_)
        for tag in tags:
            mask[np.fromiter(self.table.tagged.get(tag, ()), dtype=np.intp)] = True
        return mask

    def _read_members(self) -> NDArray[np.bool_]:
        all_of, any_of, none_of = self._rule
        members = ~self._having_any(none_of)
        members[len(self.table.ids) :] = False
        if all_of:
            rarest, *others = sorted((self.table.tagged.get(tag, set()) for tag in all_of), key=len)
            rows = np.fromiter(rarest.intersection(*others) if others else rarest, dtype=np.intp)
            members &= np.bincount(rows, minlength=len(members)) > 0
        return members & self._having_any(any_of) if any_of else members

    def _current_members(self) -> NDArray[np.bool_]:
        table = self.table
        if self._clock == table.clock and len(self._members) == table.capacity:
            return self._members
        few = 0 <= self._clock >= table.clock - self.size_bound()
        if (changed := table.changes(self._clock) if few else None) is None:
            self._members = self._read_members()
        else:
            if len(self._members) < table.capacity:
                self._members = grown(self._members, table.capacity)
            # A new item has no tags, which is enough for a rule that only forbids some.
            new = np.arange(self._known_rows, len(table.ids))
            rows = np.concatenate([changed[table.retagged_at[changed] > self._clock], new])
            self._members[rows] = [self._rule.allows(table.tags.get(row, NO_TAGS)) for row in rows.tolist()]
        self._clock, self._known_rows = table.clock, len(table.ids)
        return self._members


class TagFilters:
    """The filters used most recently, within a bound on their memory."""

    def __init__(self, table: ItemTable) -> None:
        self._table = table
        self._everything = TagFilter(table, TagRule())
        self._recent: OrderedDict[TagRule, TagFilter] = OrderedDict()

    def of(self, fields: TagFields) -> TagFilter:
        asked = fields.tags, fields.any_tags, fields.not_tags
        if not any(asked):
            return self._everything
        return self._filter(TagRule(*[frozenset(map(str, tags)) for tags in asked]))

    def _filter(self, rule: TagRule) -> TagFilter:
        tag_filter = self._recent.pop(rule, None) or TagFilter(self._table, rule)
        # Callers may ask for any number of tags that no item has, and must not push the real ones out.
        if tag_filter.size_bound():
            self._recent[rule] = tag_filter
        while len(self._recent) > min(MAX_FILTERS, max(16, FILTER_BYTES // (2 * tag_filter.table.capacity))):
            self._recent.popitem(last=False)
        return tag_filter
