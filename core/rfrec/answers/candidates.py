"""Which items one list may hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rfrec.answers.orders import Indices, Scorer, Shelf, best_first


class ListFields(Protocol):
    """What a request and a `Selection` have in common."""

    @property
    def n(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def exclude(self) -> Sequence[object]: ...
    @property
    def among(self) -> Sequence[object] | None: ...
    @property
    def tags(self) -> Sequence[object]: ...


@dataclass(frozen=True)
class Selection:
    """The list fields of a request, without its limits."""

    n: int = 10
    offset: int = 0
    exclude: Sequence[str] = ()
    among: Sequence[str] | None = None
    tags: Sequence[str] = ()


class Candidates:
    """The rows that pass a request's filters. Use it in `with`, which wipes its marks off `blocked`."""

    def __init__(
        self,
        shelf: Shelf,
        blocked: NDArray[np.bool_],
        fields: ListFields,
        rated: Indices | None = None,
        has_rated: Callable[[list[str]], NDArray[np.bool_]] | None = None,
    ) -> None:
        self._shelf, self._table, self._blocked, self._has_rated = shelf, shelf.table, blocked, has_rated
        self._among = None if fields.among is None else np.unique(self._table.rows(fields.among))
        self._marked = [] if rated is None else [rated]
        if fields.exclude:
            self._marked.append(self._table.rows(fields.exclude))

    def __enter__(self) -> Candidates:
        for rows in self._marked:
            self._blocked[rows] = True
        return self

    def __exit__(self, *_: object) -> None:
        for rows in self._marked:
            self._blocked[rows] = False

    @property
    def needs_checking(self) -> bool:
        """Whether rows that `allows` passes may still turn out to be rated."""
        return self._has_rated is not None

    def block(self, rows: Indices) -> None:
        self._marked.append(rows)
        self._blocked[rows] = True

    def allows(self, rows: Indices) -> NDArray[np.bool_]:
        allowed = self._shelf.holds(rows) & ~self._blocked.take(rows)
        return allowed if self._among is None else allowed & np.isin(rows, self._among)

    def model_mask(self) -> NDArray[np.bool_] | None:
        """The model's rows that `among` or the tags let through, or None if the request has neither."""
        if self._among is not None:
            return self._shelf.matching.mask(self._among)
        return self._shelf.model_mask() if self._shelf.tags else None

    def best(self, ranking: str, score: Scorer, count: int) -> Indices:
        """The first `count` candidates by a ranking that is the same for every user."""
        if self._among is not None:
            rows = self._among[self.allows(self._among)]
            rows = rows[best_first(self._table, rows, score(rows), len(rows))]
            return rows[self.first(rows, count)]
        found = np.zeros(0, dtype=np.intp)
        seen, depth = 0, count + 64
        while True:
            top = self._shelf.top(ranking, score, depth)
            rows = top[seen:][~self._blocked[top[seen:]]]
            found = np.concatenate([found, rows[self.first(rows, count - len(found))]])
            if len(found) == count or len(top) < depth:
                return found
            seen, depth = depth, 4 * depth

    def first(self, rows: Indices, count: int) -> Indices:
        """The positions of the first `count` of these allowed rows that the person has not rated."""
        if self._has_rated is None:
            return np.arange(min(count, len(rows)))
        found = np.zeros(0, dtype=np.intp)
        start, size = 0, 2 * count
        while len(found) < count and start < len(rows):
            rated = self._has_rated(self._table.names(rows[start : start + size]))
            found = np.concatenate([found, start + np.flatnonzero(~rated)])
            start, size = start + size, 4 * size
        return found[:count]
