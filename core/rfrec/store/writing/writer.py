"""Applies batches to the store, each event exactly once. It knows nothing of Kafka."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rfrec.errors import Unavailable
from rfrec.events import OPS, Event, Rejection
from rfrec.store.keys import shard_of
from rfrec.store.meta import Meta
from rfrec.store.positions import START, SWEEP, Position, Positions, decode_positions, lowest_offsets
from rfrec.store.redis.connection import InFlight
from rfrec.store.store import Store
from rfrec.store.writing.batch import Batch, Span
from rfrec.store.writing.calls import ApplyCall
from rfrec.store.writing.erasing import covered_entries, latest_time

# Redis takes a few microseconds an event, and no call should hold it for more than about 10 ms.
# Lua also takes under 8,000 arguments for a command, and a call has at most twice this many.
WORK_PER_CALL = 2000
NEW_ID_COST = 3
"""A call of new ids costs this many times more, at worst: Redis makes keys, and its tables fault in pages."""
USERS_PER_SCAN = 20

_FORGETS = {name for name, op in OPS.items() if op.changes == "marker"}


class Moved(Unavailable):
    """The store is not where this writer left it. Open it again, and read from where it is."""


class Applied(NamedTuple):
    """How many events the store has passed, and how many of them were outdated or bad."""

    events: int = 0
    stale: int = 0
    rejected: int = 0


class _Share(NamedTuple):
    """The events of one span that one shard still lacks."""

    span: Span
    rows: Sequence[int]
    outcomes: list[Event | Rejection]


class Writer:
    """Cuts batches into script calls for each shard, and tracks the positions that they move.

    `positions` runs ahead of the store while a batch is in flight. After any error, make a new writer.
    """

    def __init__(self, store: Store, meta: Meta, positions: list[Positions]) -> None:
        self.meta = meta
        self.positions = positions
        self.confirmed = self._sent = self.offsets()
        """The offsets that every shard is known to have reached."""
        self._store = store
        self._shards = store.shard_keys(meta)
        rereads = store.connection.run_all([("HGETALL", shard.reread) for shard in self._shards])
        self._reread = list(map(decode_positions, rereads))
        self._in_flight: InFlight | None = None
        self._calls: list[ApplyCall] = []
        self._tally = Applied()
        self._new_share = 1.0
        """Of the users and items in the latest calls."""

    def offsets(self) -> dict[int, int]:
        return lowest_offsets(self.positions)

    def rejections(self, batch: Batch) -> Iterator[tuple[int, Position, Rejection]]:
        """The bad events that the store has not passed yet. Shard 0 counts them."""
        for span in batch.spans:
            for position, rejection in batch.rejections(span, self.positions[0].get(span.partition, START)):
                yield span.partition, position, rejection

    def submit(self, batch: Batch) -> None:
        """Send a batch without waiting for it, once the batch before is in. A `forget` is waited for."""
        self._send(
            [call for shard, shares in enumerate(self._shares(batch)) for call in self._cut(shard, shares)]
        )
        self._sent = self.offsets()

    def sweep(self) -> Iterator[None]:
        """Erase the actions that a `prune` covers, a few users at each step. Batches may go in between."""
        for shard, keys in enumerate(self._shards):
            cutoff = int(self._store.connection.run("HGET", keys.totals, "pruned") or 0)
            if cutoff <= self.positions[shard].get(SWEEP, START).offset:
                continue
            # If Redis loses any step from here on, the last one fails and the sweep starts again.
            self._step(ApplyCall(shard), SWEEP)
            # In this order: a user who takes everything back meanwhile moves from the first to the second.
            for users in (keys.users, keys.retractors):
                for page in self._store.connection.scan("SSCAN", users, USERS_PER_SCAN):
                    before = dict.fromkeys(map(bytes.decode, page), cutoff)
                    yield from self._erase(shard, SWEEP, before, only_actions=True)
            self._move(call := ApplyCall(shard), SWEEP, Position(cutoff))
            self._run([call])

    def finish(self) -> Applied:
        """Wait for the batch in flight. Returns what was applied since the tally was last taken."""
        self._receive()
        return self.take_tally()

    def take_tally(self) -> Applied:
        tally, self._tally = self._tally, Applied()
        return tally

    def abandon(self) -> None:
        if self._in_flight is not None:
            self._in_flight.abandon()

    def jump(self, partition: int, first: int, end: int) -> None:
        """Accept a loss: move each shard that is outside the log to the log's nearer end."""
        for shard, positions in enumerate(self.positions):
            offset = positions.get(partition, START).offset
            if not first <= offset <= end:
                self._move(call := ApplyCall(shard), partition, Position(min(max(offset, first), end)))
                self._run([call])

    def _shares(self, batch: Batch) -> list[list[_Share]]:
        shares: list[list[_Share]] = [[] for _ in self._shards]
        for span in batch.spans:
            for shard, rows in enumerate(self._rows_by_shard(batch, span)):
                if isinstance(rows, range):
                    outcomes = batch.outcomes[rows.start : rows.stop]
                else:
                    outcomes = [batch.outcomes[row] for row in rows]
                if until := self._reread[shard].get(span.partition):
                    # These have had their effect, and must not be placed after the events that followed them.
                    again = bisect_left(rows, span.rows_from(until).start)
                    outcomes[:again] = map(_as_timed, outcomes[:again])
                shares[shard].append(_Share(span, rows, outcomes))
        return shares

    def _rows_by_shard(self, batch: Batch, span: Span) -> Sequence[Sequence[int]]:
        lacking = [span.rows_from(positions.get(span.partition, START)) for positions in self.positions]
        if len(lacking) == 1:
            return lacking
        rows: list[list[int]] = [[] for _ in lacking]
        for row in range(span.rows[0], span.rows[-1]):
            event = batch.outcomes[row]
            homes: Sequence[int] = (0,)
            if isinstance(event, Event) and event.user:
                homes = (shard_of(event.user, len(rows)),)
            elif isinstance(event, Event) and OPS[event.op].changes == "cutoff":
                homes = range(len(rows))
            for shard in homes:
                if row >= lacking[shard].start:
                    rows[shard].append(row)
        return rows

    def _cut(self, shard: int, shares: list[_Share]) -> list[ApplyCall]:
        """The calls that are still to send. Those before a `forget` have been run."""
        calls, stride = [ApplyCall(shard)], max(1, WORK_PER_CALL // 20)
        most_work = WORK_PER_CALL / (1 + (NEW_ID_COST - 1) * self._new_share)
        for span, rows, outcomes in shares:
            partition, stored = span.partition, self.positions[shard].get(span.partition, START)
            for start, stop, forgets in _segments(outcomes):
                for taken in range(start, stop, stride):
                    is_forgetting = forgets and taken == start
                    if is_forgetting or calls[-1].work >= most_work:
                        # The `step` stays until the span's end, since the rest of it may hold the `forget`.
                        step = self.positions[shard].get(partition, START).step
                        self._move(calls[-1], partition, span.position_of(rows[taken])._replace(step=step))
                        if is_forgetting:
                            self._run(calls)
                            self._forget(shard, partition, forgets)
                            calls = []
                        calls.append(ApplyCall(shard))
                    calls[-1].add(partition, outcomes[taken : min(taken + stride, stop)])
            end = Position(span.next_offset)
            self._move(calls[-1], partition, end if end.offset > stored.offset else stored)
        return calls

    def _forget(self, shard: int, partition: int, forgets: list[Event]) -> None:
        """Write the markers, then erase what they cover, all before the position passes them."""
        call = ApplyCall(shard)
        for event in forgets:
            time = event.time
            if not event.is_timed:
                # It covers all that stands before it in its partition, whatever the clocks said.
                time = max(time, latest_time(self._store, self._shards[shard], event.user, partition))
            call.markers.append((event.user, time, partition))
        self._step(call, partition)
        for _ in self._erase(shard, partition, {user: time + 1 for user, time, _ in call.markers}):
            pass

    def _erase(
        self, shard: int, partition: int, before: Mapping[str, int], *, only_actions: bool = False
    ) -> Iterator[None]:
        size = max(1, WORK_PER_CALL // (2 * NEW_ID_COST))  # Removing a key costs as much as making it.
        for found in covered_entries(self._store, self._shards[shard], before, only_actions=only_actions):
            call = ApplyCall(shard)
            for user, entries in found.items():
                for first in range(0, len(entries), size):
                    if call.work >= size:
                        self._step(call, partition)
                        call = ApplyCall(shard)
                    call.erase(user, entries[first : first + size])
            # Also with nothing to erase, so that whoever waits sees that the work goes on.
            self._step(call, partition)
            yield

    def _step(self, call: ApplyCall, partition: int) -> None:
        position = self.positions[call.shard].get(partition, START)
        self._move(call, partition, position._replace(step=os.urandom(6).hex()))
        self._run([call])

    def _move(self, call: ApplyCall, partition: int, end: Position) -> None:
        call.move(partition, self.positions[call.shard].get(partition, START), end)
        self.positions[call.shard][partition] = end

    def _send(self, calls: list[ApplyCall]) -> None:
        commands = [call.command(self.meta, self._store.keys) for call in calls]
        self._calls, self._in_flight = calls, self._store.connection.send(commands, wait=self._receive)

    def _run(self, calls: list[ApplyCall]) -> None:
        self._send(calls)
        self._receive()

    def _receive(self) -> None:
        if self._in_flight is None:
            return
        in_flight, self._in_flight = self._in_flight, None
        replies = self._store.connection.receive(in_flight)
        if int in map(type, replies):
            raise Moved("The store is not where this consumer left it.")
        events, stale, rejected = self._tally
        ids = new_ids = 0
        for call, (its_stale, its_new_ids) in zip(self._calls, replies, strict=True):
            events, stale, rejected = events + call.events, stale + its_stale, rejected + call.rejected
            ids, new_ids = ids + call.ids, new_ids + its_new_ids
        self._new_share = new_ids / ids if ids else self._new_share
        self._tally, self.confirmed = Applied(events, stale, rejected), self._sent


def _as_timed(outcome: Event | Rejection) -> Event | Rejection:
    return replace(outcome, is_timed=True) if isinstance(outcome, Event) else outcome


def _segments(outcomes: list[Event | Rejection]) -> Iterator[tuple[int, int, list[Event]]]:
    """Cut outcomes into runs, each with the `forget` events that may be done together at its start.

    One may go ahead of other users' events, but not of its own user's.
    """
    start, forgets = 0, list[Event]()
    if not _FORGETS.isdisjoint([getattr(outcome, "op", "") for outcome in outcomes]):
        users: set[str] = set()
        for place, event in enumerate(outcomes):
            if isinstance(event, Event):
                if event.op in _FORGETS:
                    if event.user in users or len(forgets) == USERS_PER_SCAN:
                        yield start, place, forgets
                        start, forgets, users = place, [], set()
                    forgets.append(event)
                users.add(event.user)
    yield start, len(outcomes), forgets
