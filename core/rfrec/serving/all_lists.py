"""Every user's list, from one model and one state of the catalogue, on all cores."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from copy import copy

from rfrec.errors import Unavailable
from rfrec.learning.options import usable_cores
from rfrec.pacing import run_as_batch_work
from rfrec.queries import Recommend
from rfrec.serving import catalogue
from rfrec.serving.engine import Engine
from rfrec.serving.user_states import stored_user
from rfrec.store.snapshot import require_whole
from rfrec.store.store import Store

USERS_PER_READ = 4
"""Few enough that a live lookup never waits long for Redis."""
ROWS_PER_TASK = 2_000

Format = Callable[[str, int, list[str], list[float]], str]
"""Makes text of a user, the position of their first item, and their items with the scores."""


class AllLists:
    """Answers one request for each user that the store held when this was made.

    The table and the model stay as they were then, and forked processes share them. Histories are read live.
    """

    def __init__(self, store: Store, request: Recommend) -> None:
        self._store, self._request = store, request
        self._meta = store.require_meta()
        require_whole(store, self._meta)
        self._engine = Engine(store)
        builder, self._ranker = self._engine.refresh()
        self.version = builder.version
        self.unknown_tags = catalogue.unknown_tags(self._ranker.table, request)
        # A scan may repeat a user. A temporary database drops repeats and sorts, in bounded memory.
        self._users = sqlite3.connect("")
        self._users.execute("CREATE TABLE users (id BLOB PRIMARY KEY) WITHOUT ROWID")
        for shard in store.shard_keys(self._meta):
            for page in store.connection.scan("SSCAN", shard.users):
                self._users.executemany("INSERT OR IGNORE INTO users VALUES (?)", zip(page))
        self.user_count: int = self._users.execute("SELECT count(*) FROM users").fetchone()[0]

    def run(self, format: Format, processes: int | None = None) -> Iterator[tuple[int, bytes]]:
        """Yield a number of users and the text of their lists, again and again, in the order of the ids."""
        processes = processes or usable_cores()
        rows = self._users.execute("SELECT id FROM users ORDER BY id")
        running: deque[Future[tuple[int, bytes]]] = deque()
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _start, (self, format))
        try:
            while users := rows.fetchmany(max(ROWS_PER_TASK // max(self._request.n, 10), 1)):
                running.append(pool.submit(_run_task, [user.decode() for (user,) in users]))
                if len(running) > 2 * processes:
                    yield running.popleft().result()
            yield from (task.result() for task in running)
        except BrokenProcessPool:
            raise Unavailable("A process died, perhaps for lack of memory. Try fewer --processes.") from None
        finally:
            pool.shutdown(cancel_futures=True)
        require_whole(self._store, self._meta)

    def close(self) -> None:
        self._users.close()

    def _texts(self, users: list[str], format: Format) -> Iterator[str]:
        request, ranker = copy(self._request), self._ranker
        for start in range(0, len(users), USERS_PER_READ):
            step = users[start : start + USERS_PER_READ]
            result = self._engine.reader.read(self._meta, step, (), step)
            if result is None or result.rebuilding:
                raise Unavailable(
                    "The store began to rebuild. Wait for `rfrec status --wait`, then try again."
                )
            for position, user in enumerate(step):
                request.user, state = user, stored_user(result, self.version, user, position)
                # With nothing left, the user has been forgotten since the scan.
                if len(state.items):
                    listing = self._engine.list_for(request, state, ranker, result)
                    yield format(
                        user, request.offset + 1, ranker.table.names(listing.rows), listing.scores.tolist()
                    )


_job: tuple[AllLists, Format]


def _start(lists: AllLists, format: Format) -> None:
    global _job
    _job = lists, format
    # Ctrl-C is for the parent to handle, and the services on this machine come first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    run_as_batch_work()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's processes would wait for work for ever if the command were killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_task(users: list[str]) -> tuple[int, bytes]:
    lists, format = _job
    return len(users), "".join(lists._texts(users, format)).encode()
