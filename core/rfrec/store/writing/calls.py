"""Packs events into one call of `lua/apply.lua`."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any, assert_never

import msgspec
import numpy as np
from numpy.typing import NDArray

from rfrec import trend
from rfrec.events import OPS, Event, Rejection
from rfrec.kinds import ACTION_KINDS, FIRST_ACTION, is_dislike
from rfrec.scale import Scale
from rfrec.store.keys import Keys, ShardKeys
from rfrec.store.ledger import CODE_BITS, ERASE, LARGE_LEDGER, RETRACTED, TIME_SHIFT, unpack
from rfrec.store.meta import Meta
from rfrec.store.positions import Position
from rfrec.store.redis.connection import Command, Script

_APPLY = Script("apply")
_HIDDEN, _TAGS, _TITLES, _GROUPS = 1, 2, 3, 4
_BYTES_PER_WORK = 200

Target = str | tuple[str, int]
"""An item for its ratings, or an item and the kind of an action."""


class ApplyCall:
    """Events for one shard, with the moves of its positions that they make."""

    def __init__(self, shard: int) -> None:
        self.shard = shard
        self.moves: list[tuple[str, str, str, int]] = []
        self.markers: list[tuple[str, int, int]] = []
        self.events = self.rejected = self._cutoff = self._catalogue_work = 0
        # Numbered from 1, as Lua does.
        self._users: dict[str, int] = {}
        self._targets: dict[Target, int] = {}
        self._entries: list[int] = []
        self._entry_users: list[int] = []
        self._entry_targets: list[int] = []
        self._catalogue: list[tuple[int, str, str, str, bool]] = []
        self._catalogue_entries: list[int] = []

    @property
    def ids(self) -> int:
        return len(self._users) + len(self._targets)

    @property
    def work(self) -> int:
        """What the call costs Redis, in events.

        An event whose item is already in the call costs half, and a user's keys about as much as two events.
        A user who fills a call probably has a large ledger, whose index doubles the cost of each event.
        """
        users, entries = len(self._users), len(self._entries)
        ledgers = (entries + len(self._targets)) // 2 + 2 * users + entries // max(users, 1)
        return ledgers + self._catalogue_work

    def move(self, partition: int, start: Position, end: Position) -> None:
        self.moves.append((str(partition), start.encode(), end.encode(), end.offset))

    def add(self, partition: int, outcomes: list[Event | Rejection]) -> None:
        """A `forget` is only counted. Its marker and its erasures go in earlier calls."""
        users, targets, source = self._users, self._targets, partition << CODE_BITS
        entries, entry_users, entry_targets = self._entries, self._entry_users, self._entry_targets
        self.events += len(outcomes)
        for event in outcomes:
            if isinstance(event, Rejection):
                self.rejected += 1
                continue
            _, changes, clears = OPS[event.op]
            stamp = event.time << TIME_SHIFT | source
            match changes:
                case "ledger":
                    kind = event.kind
                    target = event.item if kind < FIRST_ACTION else (event.item, kind)
                    number = targets.get(target) or targets.setdefault(target, len(targets) + 1)
                    entry_targets.append(number if event.is_timed else -number)
                    entry_users.append(users.get(event.user) or users.setdefault(event.user, len(users) + 1))
                    entries.append(stamp if clears else stamp | kind + 1)
                case "flag":
                    self._set(_HIDDEN, event, stamp | (not clears), "")
                case "tags":
                    self._set(_TAGS, event, stamp, _json(event.tags))
                case "description":
                    if event.title is not None:
                        self._set(_TITLES, event, stamp, event.title)
                    for name, tags in (event.groups or {}).items():
                        self._set(_GROUPS, event, stamp, _json(tags), name)
                case "cutoff":
                    self._cutoff = max(self._cutoff, event.time)
                    # Every shard gets it, and the first one counts it.
                    self.events -= self.shard > 0
                case "marker":
                    pass
                case unknown:
                    assert_never(unknown)

    def erase(self, user: str, entries: Iterable[tuple[str, int]]) -> None:
        """Each entry is an item, and the kind of its action or 0."""
        for item, action in entries:
            target = (item, action) if action else item
            self._entry_targets.append(self._targets.setdefault(target, len(self._targets) + 1))
            self._entry_users.append(self._users.setdefault(user, len(self._users) + 1))
            self._entries.append(ERASE)

    def command(self, meta: Meta, keys: Keys) -> Command:
        shard, users = keys.shards(meta.shards)[self.shard], self._users
        by_user = np.argsort(owners := np.array(self._entry_users, dtype=np.int32), kind="stable")
        owners, signed = owners[by_user], np.array(self._entry_targets, dtype=np.int32)[by_user]
        entries = np.array(self._entries, dtype=">u8")[by_user].tobytes()
        times, codes = unpack(entries)
        adds = (codes != RETRACTED) & (codes != ERASE)
        item_ids, action_codes, target_keys = self._describe_targets(shard, with_others=not adds.all())
        declared = [
            *shard.counting,
            *(shard.positions, shard.rebuild, shard.retractors, shard.forgotten, shard.weights, shard.epochs),
            *shard.trend,
            *map(shard.ledger.__add__, users),
            *map(shard.user_counts.__add__, users),
            *target_keys,
            *((keys.hidden, keys.tags, keys.titles, keys.groups) if self._catalogue else ()),
        ]
        targets, events = np.abs(signed), codes != ERASE
        trending = (adds & ~is_dislike(codes - 1, meta.scale))[events]
        fields = (
            *(os.urandom(6).hex(), _labels(meta.scale), len(meta.scale), len(shard.ledger) + 1, LARGE_LEDGER),
            *(self.moves, self.events, self.rejected, self.markers, self._cutoff),
            *(np.bincount(owners)[1:].tolist(), signed.tolist(), item_ids, action_codes),
            *_count_cells(owners[adds], len(users) + targets[adds], codes[adds]),
            _trend_batches(targets[events], times[events], trending),
            *(int(times.max(initial=0)), self._catalogue),
        )
        catalogue_entries = np.array(self._catalogue_entries, dtype=">u8").tobytes()
        return _APPLY(declared, [meta.encoded, msgspec.msgpack.encode(fields), entries, catalogue_entries])

    def _set(self, where: int, event: Event, entry: int, value: str, group: str = "") -> None:
        self._catalogue.append((where, event.item, group, value, event.is_timed))
        self._catalogue_entries.append(entry)
        self._catalogue_work += 1 + len(value) // _BYTES_PER_WORK

    def _describe_targets(
        self, shard: ShardKeys, *, with_others: bool
    ) -> tuple[list[str], list[int], list[str]]:
        """The script's `item_ids` and `action_codes`, and the targets' keys."""
        items: list[Any] = list(self._targets)
        starts, action_codes = [shard.item_counts] * len(items), list[int]()
        if tuple in map(type, items):
            for place, target in enumerate(items):
                if type(target) is tuple:
                    items[place], starts[place] = target[0], shard.action_counts
                    action_codes += place + 1, target[1] + 1
        if with_others:
            starts += [
                shard.action_counts if start == shard.item_counts else shard.item_counts for start in starts
            ]
        return items, action_codes, list(map(str.__add__, starts, items + items))


def _json(tags: list[str] | None) -> str:
    return msgspec.json.encode(tags).decode()


@cache
def _labels(scale: Scale) -> dict[int, str]:
    return dict(enumerate(scale.labels, 1)) | {kind + 1: action for action, kind in ACTION_KINDS.items()}


def _count_cells(
    users: NDArray[np.int32], targets: NDArray[np.int32], codes: NDArray[np.uint8]
) -> list[list[int]]:
    """The script's `cells` and `differences`. Summing here saves time on Redis's one core."""
    cells = np.concatenate(
        [(users << CODE_BITS | codes)[codes <= FIRST_ACTION], targets << CODE_BITS | codes]
    )
    return [column.tolist() for column in np.unique(cells, return_counts=True)]


def _trend_batches(
    targets: NDArray[np.int32], times: NDArray[np.int64], adds: NDArray[np.bool_]
) -> list[Any]:
    found = trend.sum_by_epoch(targets, times, adds) if len(times) else ()
    return [(half_life, epoch, items.tolist(), sums.tolist()) for half_life, epoch, items, sums in found]
