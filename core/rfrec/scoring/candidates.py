"""Which items one list may hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rfrec.replies import HalfLife
from rfrec.scoring.selection import RowFilter
from rfrec.scoring.table import Indices
from rfrec.scoring.tag_filter import FEW_ROWS, TagFields, TagFilter
from rfrec.scoring.top_k import Scorer, best_first


class ListFields(TagFields, Protocol):
    """What a request and a `Selection` have in common."""

    @property
    def n(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def exclude(self) -> Sequence[object]: ...
    @property
    def among(self) -> Sequence[object] | None: ...


class RecommendFields(ListFields, Protocol):
    @property
    def keep_seen(self) -> bool: ...
    @property
    def half_life(self) -> HalfLife | None: ...


@dataclass(frozen=True)
class Selection:
    """The list fields of a request, without its limits."""

    n: int = 10
    offset: int = 0
    exclude: Sequence[object] = ()
    among: Sequence[object] | None = None
    tags: Sequence[object] = ()
    any_tags: Sequence[object] = ()
    not_tags: Sequence[object] = ()
    keep_seen: bool = False
    half_life: HalfLife | None = None


class Candidates:
    """The rows that pass a request's filters. Use it in `with`, which wipes its marks off `blocked`."""

    def __init__(
        self,
        tag_filter: TagFilter,
        blocked: NDArray[np.bool_],
        fields: ListFields,
        seen: Indices | None = None,
    ) -> None:
        self._tag_filter, self._table, self._blocked = tag_filter, tag_filter.table, blocked
        self._among = None if fields.among is None else np.unique(self._table.rows(fields.among))
        self._marked = [] if seen is None else [seen]
        if fields.exclude:
            self._marked.append(self._table.rows(fields.exclude))

    def __enter__(self) -> Candidates:
        for rows in self._marked:
            self._blocked[rows] = True
        return self

    def __exit__(self, *_: object) -> None:
        for rows in self._marked:
            self._blocked[rows] = False

    def block(self, rows: Indices) -> None:
        self._marked.append(rows)
        self._blocked[rows] = True

    def allows(self, rows: Indices) -> NDArray[np.bool_]:
        allowed = self._tag_filter.holds(rows) & ~self._blocked.take(rows)
        return allowed if self._among is None else allowed & np.isin(rows, self._among)

    def row_filter(self) -> RowFilter:
        """The same as `allows`, for compiled code."""
        if self._among is None:
            return RowFilter(self._tag_filter.passing(), self._blocked, self._table.places)
        passing = np.zeros(self._table.capacity, dtype=np.bool_)
        passing[self._among] = self._tag_filter.holds(self._among)
        return RowFilter(passing, self._blocked, self._table.places)

    def all_if_few(self) -> Indices | RowFilter:
        """The rows, if tags or `among` narrow them to no more than `FEW_ROWS`. Otherwise `row_filter`."""
        among = self._among
        rows = self._tag_filter.few_rows() if among is None else among[self._tag_filter.holds(among)]
        return self.row_filter() if rows is None or len(rows) > FEW_ROWS else rows[~self._blocked.take(rows)]

    def best(self, ranking: str, score: Scorer, count: int) -> Indices:
        """The first `count` candidates by a ranking that is the same for every user."""
        if self._among is not None:
            rows = self._among[self.allows(self._among)]
            return rows[best_first(self._table, rows, score(rows), count)]
        depth = count + 64
        while True:
            top = self._tag_filter.top(ranking, score, depth)
            found = top[~self._blocked[top]][:count]
            if len(found) == count or len(top) < depth:
                return found
            depth *= 4
