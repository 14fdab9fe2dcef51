"""Callers that stall or send too much, against a worker with capped memory and the usual 1,024 files."""

import json
import re
import resource
import socket
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from rfrec_cli.stack.process import Process
from rfrec_worker import connections
from testbed.commands import environment
from testbed.memory import peak_bytes
from testbed.polling import eventually
from tests.support.deployment import TABLE_ONE_EVENTS, deploy, http_url

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap on memory.")

MEMORY_BYTES = 1 << 30  # half of the chart's limit
# Two limits are lowered, so that the tests reach them sooner.
WORKER = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_BYTES}, {MEMORY_BYTES}))
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
from rfrec_worker import connections
connections.TRANSFER_SECONDS //= 10
connections.MAX_UNREAD_BYTES //= 64
from rfrec_cli.main import main
main()
"""
LARGE = json.dumps({"user": "Alice", "items": [f"{number:0256}" for number in range(10_000)]}).encode()


def head(length):
    return b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


@pytest.fixture(scope="module")
def worker(kafka_address, redis_url, tmp_path_factory):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    folder = tmp_path_factory.mktemp("logs")
    with deploy(kafka_address, redis_url, folder, TABLE_ONE_EVENTS) as deployment:
        command = [sys.executable, "-c", WORKER, "serve", "--http", "0"]
        process = Process("worker", command, folder / "capped.log", environment(deployment.settings, None))
        url = httpx.URL(http_url(process))
        # A new connection for each request, as a probe makes.
        with httpx.Client(base_url=url, headers={"Connection": "close"}, timeout=60, trust_env=False) as http:
            eventually(lambda: http.get("/readyz").is_success)
            yield SimpleNamespace(process=process, http=http, address=(url.host, url.port))
        assert process.stop() == 0
        assert "Traceback" not in process.output


@pytest.fixture
def connect(worker):
    """Opens a connection and sends some bytes. Afterwards the worker must take a large request again."""

    def connect(data):
        link = links.enter_context(socket.create_connection(worker.address, timeout=60))
        with suppress(ConnectionError):
            link.sendall(data)
        return link

    with ExitStack() as links:
        yield connect
    eventually(lambda: worker.http.post("/v1/predict", content=LARGE).is_success)
    assert peak_bytes(worker.process.pid) < MEMORY_BYTES / 2


def read_to_end(link):
    received = bytearray()
    with suppress(ConnectionError):
        while chunk := link.recv(1 << 20):
            received += chunk
    return bytes(received)


def metric(worker, name):
    return float(re.search(rf"^{re.escape(name)} (.+)", worker.http.get("/metrics").text, re.MULTILINE)[1])


def test_a_stalled_caller_is_dropped_within_a_minute():
    assert connections.TRANSFER_SECONDS < 60


def test_unfinished_uploads_are_bounded_and_then_dropped(worker, connect):
    upload = head(4_000_001) + b" " * 4_000_000
    links = [connect(upload) for _ in range(300)]
    assert worker.http.get("/v1/predict?user=Alice&items=I3").is_success
    answers = [read_to_end(link) for link in links]
    refusals = [answer for answer in answers if answer]
    assert 150 < len(refusals) < 300
    assert all(answer.startswith(b"HTTP/1.1 503") and b"overloaded" in answer for answer in refusals)
    worker.process.wait_for("uploads_full", 60)


def test_silent_and_half_sent_connections_are_closed_and_keep_nobody_out(worker, connect):
    starts = [b"", b"GET /healthz HTTP/1.1\r\nHost: loc", head(100) + b"{"]
    links = [connect(starts[number % 3]) for number in range(1100)]
    assert worker.http.get("/healthz").is_success
    reused = connect(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert reused.recv(1000).startswith(b"HTTP/1.1 200")
    reused.sendall(b"GET /heal")
    assert b"HTTP" not in read_to_end(reused)
    assert [read_to_end(link) for link in links] == [b""] * 1100
    assert metric(worker, "rfrec_http_connections") == 1
    assert metric(worker, 'rfrec_http_dropped_total{cause="timed_out"}') > 0
    worker.process.wait_for("timed_out", 60)


def test_replies_that_nobody_reads_are_bounded_and_then_dropped(worker, connect):
    body = json.dumps(json.loads(LARGE) | {"explain": True}).encode()

    def one_more_is_too_many():
        # Two replies, since the kernel may take all of one.
        connect((head(len(body)) + body) * 2)
        return metric(worker, 'rfrec_http_dropped_total{cause="replies_full"}')

    eventually(one_more_is_too_many, interval=0.5)
    eventually(lambda: metric(worker, "rfrec_http_connections") == 1, interval=0.2)


def test_a_small_request_overtakes_large_ones_and_abandoned_ones_are_skipped(worker, connect):
    answered = 'rfrec_requests_total{interface="http",op="predict"}'
    body = json.dumps({"user": "Alice", "items": list(range(10_000))}).encode()
    before = metric(worker, answered)
    with ExitStack() as crowd:
        for _ in range(200):
            crowd.enter_context(connect(head(len(body)) + body))
        assert worker.http.get("/v1/predict?user=Alice&items=I3").is_success
    # It is answered after every large request that was before it.
    assert worker.http.post("/v1/predict", content=body).is_success
    assert metric(worker, answered) - before < 200
