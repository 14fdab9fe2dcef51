"""Reads the whole store in pieces small enough that lookups barely notice."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, count
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rfrec.descriptions import titles_and_tags
from rfrec.errors import Unavailable
from rfrec.events import Event
from rfrec.interactions import Interactions
from rfrec.kinds import op_of
from rfrec.store.keys import ShardKeys, shard_of
from rfrec.store.ledger import ENTRY_BYTES, RETRACTED, TIME_SHIFT, field_of, marker_time, split_fields, unpack
from rfrec.store.meta import Meta
from rfrec.store.redis.connection import Script
from rfrec.store.store import Store
from rfrec.trend import SLOTS

# Redis runs a pipeline of small commands in one go, so a round trip is sized by the entries it will read.
ENTRIES_PER_TRIP = 500
MOST_USERS_PER_TRIP = 100
# Few enough that their Python objects stay in the cache.
ENTRIES_PER_CHUNK = 5_000

_SCAN = Script("scan")


class Entries(NamedTuple):
    """The whole ledgers of some users, end to end: `sizes[0]` rows for `users[0]`, and so on."""

    users: list[str]
    sizes: list[int]
    items: list[bytes]
    times: NDArray[np.int64]
    codes: NDArray[np.uint8]
    """0 for a `retract` or an `undo`, and otherwise the kind + 1."""
    actions: NDArray[np.uint8]
    """The kind of the action, also for an `undo`, or 0 for a rating."""

    def item_rows(self, numbers: Mapping[bytes, int]) -> NDArray[np.int32]:
        # Hashing them all first, then looking up in one loop of C, lets a large dict's cache misses overlap.
        hash(items := tuple(self.items))
        return np.array(itemgetter(*items)(numbers) if items else (), dtype=np.int32, ndmin=1)


@dataclass(frozen=True)
class Snapshot:
    meta: Meta
    interactions: Interactions
    forgotten: dict[str, int]
    """Each marker as it was before any ledger was read."""


def snapshot(store: Store) -> Snapshot:
    """Every current rating and action. Consumers may run; each ledger is read as it is at its turn."""
    meta = store.require_meta()
    forgotten, cutoff = dict(markers(store, meta)), store.cutoff()
    user_ids: list[str] = []
    item_numbers: dict[bytes, int] = defaultdict(count().__next__)
    # Each column grows in place, so that it is never in memory twice.
    columns = array("i"), array("i"), array("B"), array("q")
    for entries in ledgers(store, meta):
        users = np.arange(len(user_ids), len(user_ids) + len(entries.users), dtype=np.int32).repeat(
            entries.sizes
        )
        user_ids += entries.users
        # Sorting a chunk while it is in the cache spares a slower sort of the whole.
        live = np.lexsort((entries.times, users))
        live = live[current(entries, forgotten, cutoff)[live]]
        parts: list[NDArray[Any]] = [users, entries.item_rows(item_numbers), entries.codes - 1, entries.times]
        for column, part in zip(columns, parts, strict=True):
            column.frombytes(part[live].tobytes())
    require_whole(store, meta)
    users, items, kinds, times = map(np.asarray, columns)
    user_ids, users = _in_use(user_ids, users)
    item_ids, items = _in_use([item.decode() for item in item_numbers], items)
    rows = Interactions.build(meta.scale, user_ids, item_ids, users, items, kinds, times, repeats=True)
    titles, tags = titles_and_tags(catalogue(store))
    return Snapshot(meta, replace(rows, titles=titles, tags=tags), forgotten)


def current(
    entries: Entries, forgotten: dict[str, int], cutoff: int = 0, *, retractions: bool = False
) -> NDArray[np.bool_]:
    """Which rows count, or also take something back, and are not about to be forgotten or pruned."""
    forget_times = np.repeat([forgotten.get(user, -1) for user in entries.users], entries.sizes)
    stays = (entries.times > forget_times) & ((entries.actions == 0) | (entries.times >= cutoff))
    result: NDArray[np.bool_] = stays & (retractions | (entries.codes != RETRACTED))
    return result


def state(store: Store, meta: Meta, user: str | None = None) -> Iterator[list[Event]]:
    """Chunks of events that give an empty store this one's whole state, or all that it has on one user."""
    forgotten, cutoff = dict(markers(store, meta)), store.cutoff()
    # These go first, so that a store that is loading the events never shows what they cover.
    yield [Event("forget", name, time=time) for name, time in forgotten.items() if user in (None, name)]
    if user is None:
        yield [Event("prune", time=cutoff)] if cutoff else []
        yield from catalogue_pages(store)
    for entries in ledgers(store, meta, user):
        users = np.array(entries.users, dtype=object).repeat(entries.sizes).tolist()
        numbers = (column.tolist() for column in (entries.codes, entries.actions, entries.times))
        rows = zip(users, map(bytes.decode, entries.items), *numbers, strict=True)
        yield [
            Event(op_of(code - 1), name, item, code - 1, time)
            if code
            else Event("undo" if action else "retract", name, item, action, time)
            for name, item, code, action, time in compress(
                rows, current(entries, forgotten, cutoff, retractions=True).tolist()
            )
        ]


def entry_times(store: Store, meta: Meta, events: Sequence[Event]) -> list[int | None]:
    """The time of the ledger entry that each rating, action, `retract` or `undo` would meet, if any."""
    shards = store.shard_keys(meta)
    commands = [
        (
            "HGET",
            shards[shard_of(event.user, meta.shards)].ledger + event.user,
            field_of(event.item, event.kind),
        )
        for event in events
    ]
    return [entry and int.from_bytes(entry) >> TIME_SHIFT for entry in store.connection.run_all(commands)]


def trend_epochs(store: Store, shard: ShardKeys) -> tuple[list[int], int]:
    """The epoch in each slot, or -1, and the latest time of any rating or action, or 0."""
    *epochs, latest = store.connection.run("HMGET", shard.epochs, *range(SLOTS), "latest")
    return [int(epoch or -1) for epoch in epochs], int(latest or 0)


def trend(store: Store, shard: ShardKeys) -> Iterator[tuple[int, list[str], list[int]]]:
    """Pages of a slot, items and their sums, like `Changes.trend_sums`. Read `trend_epochs` first."""
    for slot, key in enumerate(shard.trend):
        for page in store.connection.scan("HSCAN", key):
            yield slot, list(map(bytes.decode, page[::2])), list(map(int, page[1::2]))


def require_whole(store: Store, meta: Meta) -> None:
    """Call after a long read, which a loss in Redis may have cut short without a sign."""
    if store.is_rebuilding(meta):
        raise Unavailable("The store is rebuilding. Wait for `rfrec status --wait`, then try again.")


def ledgers(store: Store, meta: Meta, user: str | None = None) -> Iterator[Entries]:
    """Every ledger, or one user's, retractions included. Each user comes once."""
    shards = store.shard_keys(meta)
    if user is not None:
        yield from read_ledgers(store, shards[shard_of(user, meta.shards)], [user])
        return
    for shard in shards:
        yield from read_ledgers(
            store, shard, sorted(members(store, shard.users) | members(store, shard.retractors))
        )


def members(store: Store, key: str) -> set[str]:
    return {member.decode() for page in store.connection.scan("SSCAN", key) for member in page}


def matching_keys(store: Store, shard: ShardKeys, pattern: str) -> set[str]:
    """On the server that holds a shard."""
    keys: set[str] = set()
    cursor = None
    while cursor != b"0":
        cursor, page = store.connection.run(*_SCAN([shard.meta], [cursor or 0, pattern]))
        keys.update(key.decode(errors="replace") for key in page)
    return keys


def read_ledgers(store: Store, shard: ShardKeys, users: list[str]) -> Iterator[Entries]:
    sizes: list[int] = []
    flat: list[bytes] = []
    first = done = 0
    trip = 1
    while done < len(users):
        keys = [shard.ledger + user for user in users[done : done + trip]]
        pages = store.connection.run_all([("HSCAN", key, 0, "COUNT", ENTRIES_PER_TRIP) for key in keys])
        before = len(flat)
        for key, (cursor, page) in zip(keys, pages, strict=True):
            if cursor != b"0":
                page = [part for pair in read_hash(store, key).items() for part in pair]
            sizes.append(len(page) // 2)
            flat += page
        done += len(keys)
        entries = (len(flat) - before) // 2
        trip = min(max(1, ENTRIES_PER_TRIP * len(keys) // max(entries, 1)), 2 * trip, MOST_USERS_PER_TRIP)
        if len(flat) >= 2 * ENTRIES_PER_CHUNK or done == len(users):
            items, actions = split_fields(flat[::2])
            yield Entries(users[first:done], sizes, items, *unpack(b"".join(flat[1::2])), actions)
            first, sizes, flat = done, [], []


def read_hash(store: Store, key: str) -> dict[bytes, bytes]:
    """A hash of any size."""
    fields: dict[bytes, bytes] = {}
    for page in store.connection.scan("HSCAN", key):
        fields.update(zip(page[::2], page[1::2], strict=True))
    return fields


def markers(store: Store, meta: Meta) -> Iterator[tuple[str, int]]:
    """Each forgotten user, with the time of their latest `forget`."""
    for shard in store.shard_keys(meta):
        yield from (
            (user.decode(), marker_time(marker)) for user, marker in read_hash(store, shard.forgotten).items()
        )


def catalogue(store: Store) -> Iterator[Event]:
    """The event that set each item's flag, its tags, its title and each of its groups. One may come twice."""
    return chain.from_iterable(catalogue_pages(store))


def catalogue_pages(store: Store) -> Iterator[list[Event]]:
    """The same, with one read of Redis for each page."""
    keys = store.keys
    for key in (keys.hidden, keys.tags, keys.titles, keys.groups):
        for page in store.connection.scan("HSCAN", key):
            events = []
            times, codes = unpack(b"".join(value[:ENTRY_BYTES] for value in page[1::2]))
            for field, value, time, code in zip(
                page[::2], page[1::2], times.tolist(), codes.tolist(), strict=True
            ):
                item, _, group = field.partition(b"\xff")
                event, text = Event("describe", item=item.decode(), time=time), value[ENTRY_BYTES:]
                if key == keys.hidden:
                    event.op = "hide" if code else "show"
                elif key == keys.tags:
                    event.op, event.tags = "tag", msgspec.json.decode(text)
                elif key == keys.titles:
                    event.title = text.decode()
                else:
                    event.groups = {group.decode(): msgspec.json.decode(text)}
                events.append(event)
            yield events


def _in_use(ids: list[str], rows: NDArray[np.int32]) -> tuple[list[str], NDArray[np.int32]]:
    """Drop the ids that only retractions mention."""
    used = np.zeros(len(ids), dtype=bool)
    used[rows] = True
    if used.all():
        return ids, rows
    return [ids[index] for index in np.flatnonzero(used)], (np.cumsum(used, dtype=np.int32) - 1)[rows]
