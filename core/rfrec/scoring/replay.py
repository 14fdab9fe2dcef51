"""Steps through events in time order, and answers in between as a lookup worker would have."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfrec import trend
from rfrec.formulas import DEFAULT_WEIGHT, Counts, Floats
from rfrec.interactions import Interactions
from rfrec.kinds import FIRST_ACTION, is_dislike
from rfrec.model import Model
from rfrec.replies import HalfLife, Rank, Scheme
from rfrec.scoring.arrays import Indices
from rfrec.scoring.candidates import Selection
from rfrec.scoring.compiling import precompiled
from rfrec.scoring.ranker import Ranker
from rfrec.scoring.table import ItemTable
from rfrec.scoring.trends import HALF_LIVES
from rfrec.scoring.user import UserState

_CHUNKS = 64
"""The past is counted in this many parts, which bounds the memory."""


class _Entries(NamedTuple):
    """One user's, oldest first."""

    items: "array[int]"
    kinds: "array[int]"
    times: "array[int]"


class Replay:
    """A store in memory that holds `past`, with a model in service. Users and items index the ids of `past`.

    A `rewound` replay knows all of `past` too, but its trend takes in an event only once a request's `now`
    has reached it. Such requests must come in time order.
    """

    def __init__(
        self, past: Interactions, model: Model, user_weights: Floats | None = None, rewound: bool = False
    ) -> None:
        self._past, self._user_weights = past, user_weights
        self._item_ids = np.array(past.item_ids, dtype=object)
        self._starts = np.searchsorted(past.users, np.arange(len(past.user_ids) + 1, dtype=past.users.dtype))
        self._entries: dict[int, _Entries] = {}
        self._pending: list[tuple[int, int, int, int]] = []
        self._table = table = ItemTable(past.scale)
        table.set_hidden(dict.fromkeys(past.item_ids, False))
        table.set_titles({item: title for item, title in past.titles.items() if item in table.index})
        table.set_tags({item: tags for item, tags in past.tags.items() if item in table.index})
        if past.times is not None and not rewound:
            # A new epoch costs a pass over the table, so a sample that adds nothing brings most at once.
            items, times = past.items[::_CHUNKS].astype(np.intp), past.times[::_CHUNKS]
            self._add_to_trend(items, past.kinds[::_CHUNKS], times, np.zeros_like(times))
        size = len(past) // _CHUNKS + 1
        for start in range(0, len(past), size):
            part = slice(start, start + size)
            items, kinds = past.items[part].astype(np.intp), past.kinds[part]
            table.add_to_cells(items, kinds, steps := np.ones(len(items), dtype=np.int64))
            if past.times is not None and not rewound:
                self._add_to_trend(items, kinds, past.times[part], steps)
        self._waiting, self._waiting_times = np.zeros((2, 0), dtype=np.int64)
        if past.times is not None and rewound:
            self._waiting = np.argsort(past.times)
            self._waiting_times = past.times[self._waiting]
        self._ranker = Ranker(table, model)

    def add(self, user: int, item: int, kind: int, time: int) -> None:
        """The user's latest event. It replaces their rating of that item, or their same action on it."""
        entries = self._entries_of(user)
        at = -1
        for _ in range(entries.items.count(item)):
            at = entries.items.index(item, at + 1)
            if max(entries.kinds[at], FIRST_ACTION - 1) == max(kind, FIRST_ACTION - 1):
                self._pending.append(
                    (entries.items.pop(at), entries.kinds.pop(at), entries.times.pop(at), -1)
                )
                break
        entries.items.append(item)
        entries.kinds.append(kind)
        entries.times.append(time)
        self._pending.append((item, kind, time, 1))

    def recommend(
        self, user: int, rank: Rank, n: int = 10, now: int | None = None, half_life: HalfLife | None = None
    ) -> Indices:
        ranker, fields = self.ranker_at(now), Selection(n=n, half_life=half_life)
        return ranker.recommend(self.user_state(user, now), rank, fields=fields).rows

    def predict(self, user: int, item: int, now: int | None = None, scheme: Scheme = "latent") -> float:
        return float(self.ranker_at(now).predict(self.user_state(user, now), scheme, np.array([item]))[0])

    def ranker_at(self, now: int | None) -> Ranker:
        """The ranker, with its table brought up to date. The table's rows are the items' indices."""
        if self._pending:
            items, kinds, times, steps = np.array(self._pending, dtype=np.int64).T.copy()
            self._pending.clear()
            self._table.add_to_cells(items, kinds, steps)
            if self._past.times is not None:
                self._add_to_trend(items, kinds, times, steps)
        if len(self._waiting) and now is not None and (due := self._waiting_times.searchsorted(now, "right")):
            rows, times = self._waiting[:due], self._waiting_times[:due]
            self._waiting, self._waiting_times = self._waiting[due:], self._waiting_times[due:]
            items = self._past.items[rows].astype(np.intp)
            self._add_to_trend(items, self._past.kinds[rows], times, np.ones(due, dtype=np.int64))
        return self._ranker

    def user_state(self, user: int, now: int | None) -> UserState:
        items, kinds, times = map(np.array, self._entries_of(user))
        weight = DEFAULT_WEIGHT if self._user_weights is None else float(self._user_weights[user])
        names, known_times = self._item_ids.take(items).tolist(), None if self._past.times is None else times
        state = UserState.of(self._past.scale, names, kinds, known_times, now, weight)
        state.in_order = True
        return state

    def _entries_of(self, user: int) -> _Entries:
        if (entries := self._entries.get(user)) is None:
            past, own = self._past, slice(self._starts[user], self._starts[user + 1])
            times = np.zeros(len(past.items[own])) if past.times is None else past.times[own]
            columns: Sequence[NDArray[Any]] = past.items[own], past.kinds[own], times
            entries = _Entries(*(array("q", column.astype(np.int64).tobytes()) for column in columns))
            self._entries[user] = entries
        return entries

    def _add_to_trend(self, items: Indices, kinds: NDArray[np.integer], times: Counts, steps: Counts) -> None:
        """Do what the store does: keep the latest epochs, and add each event to those that it falls in."""
        trends, counts = self._table.trends, ~is_dislike(kinds, self._past.scale)
        if len(times := times[counts]):
            epochs, weights = trend.weigh(times[:, None], HALF_LIVES)
            kept = trends.epochs[0].copy()
            changes = _trend_changes(items[counts], epochs, weights * steps[counts, None], kept)
            trends.set_epochs(0, kept.ravel(), int(times.max()))
            trends.change(*changes, 0, replace=False)


@precompiled("intp[::1], i8[:, ::1], i8[:, ::1], i8[:, ::1]")
def _trend_changes(
    items: Indices, epochs: Counts, amounts: Counts, kept: Counts
) -> tuple[Indices, Indices, Counts]:
    """Let newer epochs replace the oldest in `kept`. Returns the items, slots and amounts within those."""
    for span, own in enumerate(kept):
        for epoch in epochs[:, span]:
            if epoch > own.min() and epoch not in own:
                own[own.argmin()] = epoch
    found, size = np.empty((3, epochs.size), np.int64), 0
    for at in range(len(items)):
        for slot in range(trend.SLOTS):
            span = slot // trend.KEPT_EPOCHS
            if epochs[at, span] == kept[span, slot % trend.KEPT_EPOCHS]:
                found[0, size], found[1, size], found[2, size] = items[at], slot, amounts[at, span]
                size += 1
    return found[0, :size], found[1, :size], found[2, :size]
