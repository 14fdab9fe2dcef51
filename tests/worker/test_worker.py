"""The lookup worker on the Redis lists. An empty store answers too, so these need no broker."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis

from rfrec import Client, Recommender, Settings, Unavailable
from rfrec.queries import MAX_REQUEST_BYTES, Predict
from rfrec.store import presence, queue
from rfrec.store.store import Store
from rfrec_cli.stack.ports import free_port
from rfrec_cli.stack.redis_server import RedisServer
from rfrec_worker.metrics import RequestCounts
from rfrec_worker.queue_server import QueueServer
from testbed.commands import Services, run_rfrec
from testbed.polling import eventually
from tests.support.deployment import ask_raw, http_url, reply_to

PREDICT = {"op": "predict", "user": "alice", "items": ["I3"]}


class Rig:
    """A Redis of the test's own, which it may stop, and workers on it."""

    def __init__(self, server, start):
        self.server, self._start = server, start
        self.settings = Settings(redis=server.url)
        self.redis = redis.Redis.from_url(server.url)

    def worker(self, *arguments):
        worker = self._start("serve", *arguments, settings=self.settings)
        worker.wait_for("Answering the requests")
        return worker

    def answer_in_one_thread(self, until):
        """A worker has two, whose replies interleave."""
        stop = threading.Event()
        with Recommender(self.settings) as recommender, ThreadPoolExecutor() as pool:
            pool.submit(QueueServer(recommender, RequestCounts()).run, stop)
            try:
                eventually(until)
            finally:
                stop.set()

    def push(self, *requests):
        encoded = (each if isinstance(each, bytes) else json.dumps(each) for each in requests)
        self.redis.lpush("rfrec:requests", *encoded)

    def reply(self, id):
        return reply_to(self.redis, "rfrec", id)

    def blocked(self):
        return self.redis.info("clients")["blocked_clients"]

    def pushes(self):
        return self.redis.info("commandstats").get("cmdstat_lpush", {"calls": 0})["calls"]


@pytest.fixture
def rig(tmp_path):
    with RedisServer(tmp_path / "redis") as server, Services(tmp_path) as start:
        yield Rig(server, start)


def test_a_backlog_is_answered_oldest_first_and_every_reply_expires(rig):
    rig.push(*({"id": "same", **PREDICT, "items": [number]} for number in range(2500)))
    rig.answer_in_one_thread(until=lambda: rig.redis.llen("rfrec:reply:same") == 2500)
    replies = map(json.loads, rig.redis.lrange("rfrec:reply:same", 0, -1))
    assert [reply["items"][0]["item"] for reply in replies] == [str(number) for number in range(2500)]
    assert 0 < rig.redis.ttl("rfrec:reply:same") <= 60
    assert [key for key in rig.redis.keys() if rig.redis.ttl(key) == -1] == []  # noqa: SIM118


def test_bad_requests_fail_alone(rig):
    rig.redis.set("rfrec:reply:taken", "not a list")
    failing = {
        "op": ({"id": "op", "op": "dance"}, "bad_request"),
        "cut": (b'{"id": "cut", "op": "predict", "us', "bad_request"),
        "bytes": (b'{"id": "bytes", "op": "similar", "item": "\xff"}', "bad_request"),
        "scale": ({"id": "scale", "op": "recommend", "ratings": {"I1": 9}}, "bad_request"),
        "many": ({"id": "many", **PREDICT, "items": list(range(10_001))}, "too_large"),
        "long": ({"id": "long", **PREDICT, "user": "x" * MAX_REQUEST_BYTES}, "too_large"),
        "deep": (b'{"id": "deep", "op": "predict", "items": ' + b"[" * 100_000, "too_large"),
    }
    unanswerable = [b"", b"null", b"\x00\xff", PREDICT, {"id": [], **PREDICT}, {"id": "taken", **PREDICT}]
    late = {"id": "late", **PREDICT, "deadline": time.time() - 1}
    rig.push(*unanswerable, late, *(request for request, _ in failing.values()), {"id": 7, **PREDICT})
    worker = rig.worker()
    assert rig.reply(7)["items"] == [{"item": "I3", "rating": 3.0, "item_ratings": 0}]
    assert {id: rig.reply(id)["error"]["code"] for id in failing} == {
        id: code for id, (_, code) in failing.items()
    }
    assert rig.redis.keys("rfrec:reply:*") == [b"rfrec:reply:taken"]
    assert rig.redis.ttl("rfrec:reply:taken") == -1
    assert worker.output.count("no usable `id`") == 1


def large(id, **fields):
    return {"id": id, **PREDICT, "items": [f"item{number}" for number in range(5_000)], **fields}


def test_small_requests_pass_a_backlog_of_large_ones_which_keep_their_order(rig):
    costly = {"id": "same", "op": "recommend", "user": "alice", "n": 1_000}
    rig.push(*(large("same", items=[f"{first} {number}" for number in range(5_000)]) for first in range(40)))
    rig.push(*(costly | {"exclude": [number]} for number in range(40)), {"id": "same", **PREDICT})
    rig.answer_in_one_thread(until=lambda: rig.redis.llen("rfrec:reply:same") == 81)
    replies = map(json.loads, rig.redis.lrange("rfrec:reply:same", 0, -1))
    firsts = [reply["items"][0]["item"] for reply in replies if reply["items"]]
    assert firsts.index("I3") <= 3
    assert [first for first in firsts if first != "I3"] == [f"{first} 0" for first in range(40)]


def test_a_take_is_bounded_in_bytes_and_a_full_line_refuses_at_once(rig, monkeypatch):
    monkeypatch.setattr(queue, "MAX_LARGE_BYTES", 10 * len(json.dumps(large(99))))
    rig.push(*(large(id) for id in range(10, 100)))
    requests = queue.RequestQueue(Store(rig.settings))
    taken = requests.reply_and_take([], wait=False)
    assert (taken.more, taken.large) == (True, 10)
    assert sum(map(len, taken.requests[:-1])) < queue.BATCH_BYTES
    with Recommender(rig.settings) as recommender:
        QueueServer(recommender, RequestCounts())._serve(taken, threading.Event())
    assert rig.reply(20)["error"]["code"] == "unavailable"
    # A request that is sent again keeps its place, and adds no work.
    last_in_line, refused = (json.dumps(large(id)).encode() for id in (19, 20))
    before = requests.waiting()
    assert (requests.defer([last_in_line]), requests.waiting()) == ([], before)
    assert (requests.is_queued(last_in_line), requests.is_queued(refused)) == (True, False)


def test_work_that_nobody_waits_for_is_dropped_and_unread_replies_go_soon(rig):
    metrics = f"127.0.0.1:{free_port()}"
    rig.push(
        *(large(id, deadline=time.time() - 1) for id in range(20)), large("last", deadline=time.time() + 40)
    )
    rig.worker("--metrics", metrics)
    eventually(lambda: rig.redis.exists("rfrec:reply:last"))
    assert rig.redis.keys("rfrec:reply:*") == [b"rfrec:reply:last"]
    assert rig.redis.ttl("rfrec:reply:last") <= 43
    with httpx.Client(trust_env=False) as http:
        eventually(lambda: "rfrec_requests_expired_total 20.0" in http.get(f"http://{metrics}/metrics").text)


@pytest.mark.parametrize("skew", [-3_600, 3_600])
def test_a_clients_deadline_goes_by_the_clock_of_redis(rig, monkeypatch, skew):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + skew)
    with Client(rig.settings, timeout=30) as client, ThreadPoolExecutor() as pool:
        presence.beat(Store(rig.settings), "worker", "a worker that is starting")
        asked = pool.submit(client.predict, "alice", "I3")
        request = json.loads(eventually(lambda: rig.redis.lindex("rfrec:requests", 0)))
        assert request["deadline"] - now() == pytest.approx(30, abs=10)
        rig.worker()
        assert asked.result().item == "I3"


def test_sigterm_loses_no_request_and_the_worker_leaves(rig):
    worker = rig.worker()
    eventually(lambda: presence.alive(Store(rig.settings), "worker"))
    rig.push(*({"id": "same", **PREDICT, "items": list(range(50))} for _ in range(5000)))
    eventually(lambda: rig.redis.llen("rfrec:requests") < 5000, interval=0.001)
    assert worker.stop() == 0
    answered = rig.redis.llen("rfrec:reply:same")
    assert answered >= 1000
    assert answered + rig.redis.llen("rfrec:requests") == 5000
    assert presence.alive(Store(rig.settings), "worker") == 0


def test_the_client_gets_its_answer_when_a_worker_is_killed_with_the_request_in_hand(rig):
    spare = rig.worker()
    victim = rig.worker()
    spare.send(signal.SIGSTOP)
    with Client(rig.settings, timeout=60) as client, ThreadPoolExecutor() as pool:

        def request_in_the_frozen_victims_hand():
            victim.send(signal.SIGCONT)
            client.predict("alice", "I3")
            eventually(lambda: rig.blocked() == 2, interval=0.001)  # Both its threads.
            victim.send(signal.SIGSTOP)
            before = rig.pushes()
            asked = pool.submit(client.predict, "alice", "I5")
            eventually(lambda: rig.pushes() > before, interval=0.001)
            # Still in the list if the victim's pop ran out first.
            return not rig.redis.llen("rfrec:requests") and not asked.done() and (asked, before)

        time.sleep(0.7)  # Lets the frozen spare's own pop run out.
        asked, before = eventually(request_in_the_frozen_victims_hand)
        victim.kill()
        spare.send(signal.SIGCONT)
        assert asked.result().item == "I5"
        assert rig.pushes() >= before + 2


def test_a_client_that_gives_up_takes_its_request_back(rig):
    presence.beat(Store(rig.settings), "worker", "a worker that is stuck")
    with pytest.raises(Unavailable, match=r"No lookup worker answered within 0\.1 s"):
        Client(rig.settings, timeout=0.1).predict("alice", "I3")
    assert rig.pushes() == 1
    assert not rig.redis.exists("rfrec:requests")


def test_the_worker_waits_out_redis_says_so_once_and_carries_on(rig):
    metrics = f"127.0.0.1:{free_port()}"
    worker = rig.worker("--http", "0", "--metrics", metrics)
    with httpx.Client(base_url=http_url(worker), trust_env=False, timeout=30) as http:
        assert http.post("/v1/predict", json=PREDICT).is_success
        client = Client(rig.settings, timeout=60)
        before = client.predict("alice", "I3")
        rig.server.kill()
        worker.wait_for("Waiting, and trying again")
        refused = http.post("/v1/predict", json=PREDICT)
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "unavailable")
        assert http.get("/v1/status").status_code == 503
        assert http.get("/healthz").is_success
        for path in ("/readyz", f"http://{metrics}/readyz"):
            eventually(lambda path=path: "Cannot reach Redis" in http.get(path).text)
            assert http.get(path).status_code == 503
        assert "rfrec_worker_ready 0.0" in http.get(f"http://{metrics}/metrics").text

        rig.server.start()
        assert ask_raw(redis.Redis.from_url(rig.server.url), "rfrec", PREDICT)["items"][0]["rating"] == 3
        assert client.predict("alice", "I3") == before
        assert eventually(lambda: http.post("/v1/predict", json=PREDICT).is_success)
    worker.wait_for("The outage is over")
    assert worker.output.count("Waiting, and trying again") == 1
    assert "Traceback" not in worker.output


def test_a_worker_that_redis_turns_away_stops_and_says_why(rig):
    rig.redis.config_set("requirepass", "right")
    result = run_rfrec("serve", settings=rig.settings, env={"RFREC_REDIS_PASSWORD": "mistyped"}, check=False)
    assert result.returncode == 1
    assert "refused the login" in result.stderr.splitlines()[-1]
    assert "mistyped" not in result.stderr


def test_one_batch_is_answered_across_cluster_slots(tmp_path, caplog):
    options = [
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        free_port(),
        "--cluster-announce-ip",
        "127.0.0.1",
    ]
    with RedisServer(tmp_path / "redis", arguments=options) as server, Services(tmp_path) as start:
        rig = Rig(server, start)
        rig.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: rig.redis.set("up", 1), ignoring=(redis.RedisError,))
        rig.settings = Settings(redis=f"redis+cluster://{server.address}")
        rig.push(*({"id": number, **PREDICT} for number in range(50)))
        rig.worker()
        assert [rig.reply(number)["id"] for number in range(50)] == list(range(50))
        with Client(rig.settings, timeout=60) as client:
            assert client.predict_pairs([(user, "I3") for user in range(50)]).tolist() == [3] * 50
            assert "missing or rebuilding" in caplog.text
            many = Predict(user="alice", items=list(range(1_000)))
            assert [len(reply.items) for reply in client.answer_all([many] * 5)] == [1_000] * 5
