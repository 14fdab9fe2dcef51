"""Servers that would answer a simple command and fail on a later one."""

from dataclasses import replace

import pytest

from rfrec import Client
from rfrec.errors import Refused
from rfrec.settings import Settings
from rfrec.store.queue import Delivery, RequestQueue
from rfrec.store.store import Store
from rfrec.stream.safety import redis_findings
from rfrec_cli.stack import programs
from rfrec_cli.stack.ports import free_port
from rfrec_cli.stack.redis_server import RedisServer
from testbed.commands import Services
from tests.faults.redises import Node, until
from tests.faults.rig import last_words


def assert_all_refuse(server, message, settings, folder):
    settings = replace(settings, redis=server.url)
    with pytest.raises(Refused, match=message):
        redis_findings(Store(settings))
    with pytest.raises(Refused, match=message), Client(settings) as client:
        client.predict("ann", "Heat")
    with Services(folder / "services", settings) as start:
        for service in (start("consume"), start("serve")):
            assert message in last_words(service)


def test_a_cluster_with_all_slots_on_one_address_is_not_taken_for_a_single_server(settings, tmp_path):
    with Node(tmp_path / "redis", "--cluster-enabled", "yes", "--cluster-port", free_port()) as node:
        node.run("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        until(lambda: "cluster_state:ok" in node.run("CLUSTER", "INFO"))
        assert_all_refuse(node, "is a Cluster. Start RFREC_REDIS with redis", settings, tmp_path)
        assert redis_findings(Store(Settings(redis=f"redis+cluster://{node.address}"))) == []


def test_a_sentinel_is_not_taken_for_its_primary(tmp_path):
    with RedisServer(tmp_path, sentinel=True) as sentinel, pytest.raises(Refused, match="is a Sentinel"):
        redis_findings(Store(Settings(redis=sentinel.url)))


def test_redis_6_is_refused_by_its_version(settings, tmp_path, monkeypatch):
    old = programs.from_conda_forge("redis-6.2", ["redis-server 6.2.*"]) / "bin/redis-server"
    monkeypatch.setattr(programs, "redis_server", lambda: old)
    with RedisServer(tmp_path / "redis") as server:
        assert_all_refuse(server, "Use 7.0 or later", settings, tmp_path)


def test_commands_behind_a_blocking_one_do_not_hang_valkey(tmp_path, monkeypatch):
    valkey = programs.from_conda_forge("valkey-9.1", ["valkey-server ==9.1.0"]) / "bin/valkey-server"
    monkeypatch.setattr(programs, "redis_server", lambda: valkey)
    with RedisServer(tmp_path) as server:
        queue = RequestQueue(Store(Settings(redis=server.url)))
        ids = queue.new_ids(1000)
        queue.reply([Delivery(id, id.encode(), 60) for id in ids[:-1]])

        assert queue.collect(ids) == [*map(str.encode, ids[:-1]), None]
