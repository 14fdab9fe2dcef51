"""The queue of requests and the replies, from the worker's side and from the caller's.

Callers push to one list. A worker moves the large requests that it finds there to a line of their own, and
answers those one at a time between batches, so that a small request never waits for a backlog of large ones.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from secrets import token_urlsafe
from typing import Any, NamedTuple, TypeVar

from rfrec.queries import REPLY_SECONDS, Request, cost
from rfrec.replies import Failure
from rfrec.store.redis.connection import Command, Script
from rfrec.store.store import Store

BATCH = 1_000
BATCH_BYTES = 2 << 20
LARGE_BYTES = 32 << 10
"""A longer request counts as large without being decoded."""
ROUND_COST = 20_000
MAX_LARGE_REQUESTS = 5_000
MAX_LARGE_BYTES = 64 << 20
"""A large request is refused if the line would hold more than this, were all in it of that request's size."""
WAIT_SECONDS = 0.5
"""How long a pop blocks, and so how soon its caller looks up to see what else has happened."""
CLOCK_SECONDS = 60
PACKET_BYTES = 1200

_REPLY, _TAKE, _DEFER, _CLOCK = map(Script, ("reply", "take", "defer", "clock"))

Asked = TypeVar("Asked", bound=Request | Failure)


class Delivery(NamedTuple):
    id: str | int
    reply: bytes
    seconds: int
    """How long it is kept if nobody reads it."""


class Taken(NamedTuple):
    requests: list[bytes]
    more: bool = False
    """Whether the list holds more."""
    large: int = 0
    """How many large requests are in line."""


def rounds(requests: Iterable[Asked]) -> Iterator[list[Asked]]:
    """Cut requests into runs whose replies are small enough to hold in memory and to write at once."""
    run: list[Asked] = []
    work = 0
    for request in requests:
        run.append(request)
        work += cost(request)
        if work >= ROUND_COST or len(run) == BATCH:
            yield run
            run, work = [], 0
    if run:
        yield run


def _line_limits() -> tuple[int, int, int]:
    return MAX_LARGE_REQUESTS, MAX_LARGE_BYTES, REPLY_SECONDS


def _fit_one_packet(commands: Sequence[Command]) -> bool:
    # About ten bytes hold a number, or frame a string.
    sizes = (10 + len(part) if isinstance(part, str | bytes) else 10 for one in commands for part in one)
    return all(total <= PACKET_BYTES for total in accumulate(sizes))


class RequestQueue:
    def __init__(self, store: Store) -> None:
        self._connection = store.connection
        self._requests = store.keys.requests
        self._large = store.keys.large_requests
        self._reply = store.keys.reply
        self._clock_offset = self._clock_expiry = 0.0

    def now(self) -> float:
        """Unix seconds by Redis's clock, which callers and workers share. Deadlines go by it."""
        if time.monotonic() >= self._clock_expiry:
            seconds, microseconds = map(int, self._connection.run(*_CLOCK([self._requests])))
            self._clock_offset = seconds + microseconds / 1e6 - time.time()
            self._clock_expiry = time.monotonic() + CLOCK_SECONDS
        return time.time() + self._clock_offset

    def reply(self, deliveries: Iterable[Delivery]) -> None:
        self._connection.run_all(self._reply_commands(deliveries))

    def reply_and_take(self, deliveries: Iterable[Delivery], *, wait: bool) -> Taken:
        """Deliver, and take the oldest requests. With `wait`, block for a while if there are none."""
        commands = self._reply_commands(deliveries)
        first: list[bytes] = []
        if wait:
            # A lone request costs this one round trip and no script.
            pop = "BLMPOP", WAIT_SECONDS, 1, self._requests, "RIGHT"
            popped, more = self._block(commands, pop, [("EXISTS", self._requests, self._large)])
            commands, first = [], popped[1] if popped else []
            # A long one goes back at once, to get in line before those that came after it.
            if not more or sum(map(len, first)) > LARGE_BYTES:
                return Taken(first, more > 0)
        limits = *_line_limits(), BATCH - len(first), BATCH_BYTES, LARGE_BYTES
        requests, left, large = self._connection.run_all(
            [*commands, _TAKE([self._large, self._requests], limits)]
        )[-1]
        return Taken(first + requests, left > 0, large)

    def defer(self, requests: Sequence[bytes]) -> list[bytes]:
        """Put large requests in line, and return those for which there is no room."""
        placed = self._connection.run_all(
            [_DEFER([self._large], [*_line_limits(), data]) for data in requests]
        )
        return [request for request, is_in in zip(requests, placed, strict=True) if not is_in]

    def next_large(self) -> list[bytes]:
        """The first in line, if there is one."""
        popped, _ = self._connection.run_all(
            [("ZPOPMIN", self._large), ("EXPIRE", self._large, REPLY_SECONDS)]
        )
        return list(popped[:1])

    def waiting(self) -> int:
        return sum(self._connection.run_all([("LLEN", self._requests), ("ZCARD", self._large)]))

    def new_ids(self, count: int) -> list[str]:
        """Ids that nobody can guess. Their hash tag keeps the replies on the request list's Cluster node."""
        stem = f"{{{self._requests}}}{token_urlsafe(12)}"
        return [f"{stem}{number}" for number in range(count)]

    def collect(self, ids: Sequence[str], *, after_sending: Sequence[bytes] = ()) -> list[bytes | None]:
        """Block for the reply to the last id, and return each id's reply if it has come."""
        sending: list[Command] = []
        if after_sending:
            sending += [
                ("LPUSH", self._requests, *after_sending),
                ("EXPIRE", self._requests, REPLY_SECONDS, "NX"),
            ]
        pop = "BLPOP", self._reply + ids[-1], WAIT_SECONDS
        last, *others = self._block(sending, pop, [("LPOP", self._reply + id) for id in ids[:-1]])
        return [*others, last and last[1]]

    def is_queued(self, request: bytes) -> bool:
        return (
            self._connection.run("ZSCORE", self._large, request) is not None
            or self._connection.run("LPOS", self._requests, request) is not None
        )

    def take_back(self, requests: Iterable[bytes]) -> None:
        """Any in the line of large requests stay there, and are dropped at their deadline."""
        self._connection.run_all([("LREM", self._requests, 1, request) for request in requests])

    def _block(self, before: list[Command], pop: Command, after: list[Command]) -> list[Any]:
        """The replies to a blocking pop and to the commands after it.

        Valkey 9 hangs for good if it reads only part of a command that follows a blocking one.
        """
        run_all, commands = self._connection.run_all, [*before, pop, *after]
        if after and not _fit_one_packet(commands):
            return [run_all([*before, pop])[-1], *run_all(after)]
        return run_all(commands)[len(before) :]

    def _reply_commands(self, deliveries: Iterable[Delivery]) -> list[Command]:
        calls: defaultdict[tuple[int, int], tuple[list[str], list[bytes]]] = defaultdict(lambda: ([], []))
        for id, reply, seconds in deliveries:
            key = f"{self._reply}{id}"
            keys, replies = calls[self._connection.slot(key), seconds]
            keys.append(key)
            replies.append(reply)
        return [_REPLY(keys, [seconds, *replies]) for (_, seconds), (keys, replies) in calls.items()]
