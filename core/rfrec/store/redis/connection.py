"""Pipelined commands with raw replies, the same on a single server, Sentinel and Cluster.

redis-py supplies the pools and the Cluster's layout. Commands go to its connections directly, because its
pipelines cost several times more than Redis takes to run them, and cannot send now and read later.
"""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from typing import Any

import hiredis
from redis import exceptions
from redis.crc import key_slot

from rfrec.errors import RfrecError
from rfrec.settings import Settings
from rfrec.store.redis.failures import check_server, explain, is_a_cluster
from rfrec.store.redis.pool import Argument, Command, InFlight, WarmPool
from rfrec.store.redis.urls import RedisUrl

__all__ = ["Argument", "Command", "Connection", "InFlight", "Script"]

_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException)
_MIGRATION_PAUSES_SECONDS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_SOURCES: dict[Argument, str] = {}
_WRITERS: set[Argument] = set()
# Undoes `_guarded`. It shares the script's second line, so that line numbers in errors stay right.
_DROP_GUARD = r"if #KEYS > 2 and KEYS[#KEYS] == KEYS[1] .. '\255' then KEYS[#KEYS] = nil end "


class Script:
    """`lua/NAME.lua`. A line `--include OTHER` stands for the text of `lua/OTHER.lua`."""

    def __init__(self, name: str) -> None:
        flags, _, body = self._read(name).partition("\n")
        writes = "no-writes" not in flags
        source = f"{flags}\n{_DROP_GUARD if writes else ''}{body}"
        self._digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
        _SOURCES[self._digest] = source
        if writes:
            _WRITERS.add(self._digest)

    def _read(self, name: str) -> str:
        lines = (files("rfrec.store") / "lua" / f"{name}.lua").read_text("utf-8").splitlines()
        return "\n".join(
            self._read(line.split()[1]) if line.startswith("--include ") else line for line in lines
        )

    def __call__(self, keys: Sequence[str | bytes], args: Sequence[Argument] = ()) -> Command:
        return ("EVALSHA", self._digest, len(keys), *keys, *args)


class Connection:
    """Runs commands on whichever server holds their keys.

    It is safe across threads and after a fork, connects on first use, and repeats no command that ran.
    """

    def __init__(self, settings: Settings) -> None:
        self._url = RedisUrl(settings)
        self._single = None if self._url.kind == "cluster" else WarmPool(self._url.pool())
        self._cluster: Any = None
        self._nodes: dict[str, WarmPool] = {}
        self._layout_is_stale = self._is_checked = False
        self._sent_scripts: set[Argument] = set()

    def run(self, *command: Argument) -> Any:
        return self.run_all([command])[0]

    def run_all(self, commands: Sequence[Command]) -> list[Any]:
        return self.receive(self.send(commands))

    def send(self, commands: Sequence[Command], wait: Callable[[], None] | None = None) -> InFlight:
        """Start commands without waiting for them. Then `receive` or `abandon`.

        Those on one slot go in order. They are packed before `wait` is called, and go once it returns.
        """
        if self._single is None:
            commands = [*map(_guarded, commands)]
        in_flight, packed = InFlight(commands), [*map(self._pack, commands)]
        if wait is not None:
            wait()
        try:
            if commands and not self._is_checked:
                self._check(self._pool_for(commands[0]))
            if self._single is not None:
                in_flight.send(self._single, range(len(commands)), packed)
            else:
                by_node: dict[WarmPool, list[int]] = {}
                for index, command in enumerate(commands):
                    by_node.setdefault(self._pool_for(command), []).append(index)
                for pool, indices in by_node.items():
                    in_flight.send(pool, indices, [packed[index] for index in indices])
        except _FAILURES as error:
            in_flight.abandon()
            raise self._explain(error) from None
        return in_flight

    def receive(self, in_flight: InFlight) -> list[Any]:
        try:
            replies = in_flight.read()
            for index in in_flight.refused:
                replies[index] = self._try_again(in_flight.commands[index], replies[index])
        except _FAILURES as error:
            raise self._explain(error) from None
        return replies

    def run_on_primaries(self, *command: Argument) -> list[Any]:
        """Run a command that has no key, such as INFO, on each primary."""
        try:
            replies = [pool.exchange(command) for pool in self._primaries()]
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
        except _FAILURES as error:
            raise self._explain(error) from None
        return replies

    def scan(self, command: str, key: str, count: int = 1000) -> Iterator[list[bytes]]:
        """The pages of HSCAN or SSCAN. An element may come twice."""
        cursor = None
        while cursor != b"0":
            cursor, page = self.run(command, key, cursor or 0, "COUNT", count)
            yield page

    def slot(self, key: str | bytes) -> int:
        """Keys with the same slot may share a script. Off Cluster, all may."""
        return 0 if self._single is not None else key_slot(key.encode() if isinstance(key, str) else key)

    def close(self) -> None:
        if self._single is not None:
            self._single.pool.disconnect()
        elif self._cluster is not None:
            self._cluster.disconnect_connection_pools()

    def _check(self, pool: WarmPool) -> None:
        # Unlike INFO, HELLO needs no right. A proxy may not know it, and is then taken on trust.
        if isinstance(hello := pool.exchange(("HELLO", 2)), list):
            check_server(hello, self._url)
        self._is_checked = True

    def _pack(self, command: Command) -> bytes:
        # Sending a script whole the first time saves a second try, which would wait behind a blocking pop.
        if command[0] == "EVALSHA" and command[1] not in self._sent_scripts:
            self._sent_scripts.add(command[1])
            command = _with_source(command)
        packed: bytes = hiredis.pack_command(command)
        return packed

    def _try_again(self, command: Command, reply: Any) -> Any:
        """Repeat a command that Redis turned away unrun: its script is unknown, or its slot is moving."""
        if isinstance(reply, exceptions.NoScriptError):
            self._sent_scripts.clear()
        for pause in _MIGRATION_PAUSES_SECONDS:
            if not isinstance(
                reply, exceptions.NoScriptError | exceptions.AskError | exceptions.TryAgainError
            ):
                break
            if isinstance(reply, exceptions.AskError) and self._single is not None:
                raise is_a_cluster(self._url)
            if isinstance(reply, exceptions.MovedError):
                self._cluster.nodes_manager.move_slot(reply)
            elif isinstance(reply, exceptions.AskError):
                if node := self._cluster.get_node(reply.host, reply.port):
                    reply = self._pool_to(node).exchange(("ASKING",), _with_source(command))
                    continue
                self._layout_is_stale = True
            elif isinstance(reply, exceptions.TryAgainError):
                time.sleep(pause)
            reply = self._pool_for(command).exchange(_with_source(command))
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _layout(self) -> Any:
        if self._cluster is None:
            self._cluster = self._url.cluster()
        elif self._layout_is_stale:
            # By default this would also cut the links on which other threads are waiting.
            self._cluster.nodes_manager.initialize(disconnect_startup_nodes_pools=False)
        self._layout_is_stale = False
        return self._cluster

    def _pool_to(self, node: Any) -> WarmPool:
        plain = self._cluster.get_redis_connection(node).connection_pool
        if node.name not in self._nodes or self._nodes[node.name].pool is not plain:
            self._nodes[node.name] = WarmPool(plain)
        return self._nodes[node.name]

    def _pool_for(self, command: Command) -> WarmPool:
        if self._single is not None:
            return self._single
        key = command[3 if command[0] in ("EVALSHA", "EVAL", "BLMPOP") else 1]
        return self._pool_to(self._layout().get_node_from_key(key))

    def _primaries(self) -> list[WarmPool]:
        if self._single is not None:
            return [self._single]
        self._layout_is_stale = True
        owners = {nodes[0].name: nodes[0] for nodes in self._layout().nodes_manager.slots_cache.values()}
        return [self._pool_to(node) for node in owners.values()]

    def _explain(self, error: Exception) -> RfrecError:
        self._layout_is_stale = True
        self._sent_scripts.clear()
        return explain(error, self._url)


def _with_source(command: Command) -> Command:
    return ("EVAL", _SOURCES[command[1]], *command[2:]) if command[0] == "EVALSHA" else command


def _guarded(command: Any) -> Command:
    """Add a key that never exists to a script that writes several, so that it waits out a slot's move.

    Cluster starts a script whose keys are all still there, and then breaks it off if it touches one that it
    has just emptied. No id holds the byte 255.
    """
    if command[0] == "EVALSHA" and command[1] in _WRITERS and command[2] > 1:
        first, end = command[3].encode() if isinstance(command[3], str) else command[3], 3 + command[2]
        if key_slot(guard := first + b"\xff") == key_slot(first):
            return (*command[:2], command[2] + 1, *command[3:end], guard, *command[end:])
    return tuple(command)
