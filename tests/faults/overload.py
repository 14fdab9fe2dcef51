"""A lookup worker under a crowd of large requests and a huge file of tags, with small requests beside them.

python -m tests.faults.overload [--callers N] [--items N]
"""

import argparse
import multiprocessing
import os
import socket
import statistics
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import redis

from rfrec import Client, Settings, Unavailable
from rfrec.queries import MAX_ITEMS, MAX_REQUEST_BYTES, Predict
from rfrec_cli.stack.kafka_server import KafkaServer
from rfrec_cli.stack.redis_server import RedisServer
from testbed.commands import Services, run_rfrec
from testbed.memory import peak_bytes
from testbed.polling import eventually
from tests.support.deployment import http_url

WORKER_BYTES = 2 << 30
"""The chart's limit. The catalogue is part of this load, so it gets the whole of it."""
UNREAD_REPLY_BYTES = 100 << 20
UPLOADS = 100
GENRES = 20


def overload(kafka_address, folder, callers=200, items=1_000_000):
    """Raises if a small request fails or memory passes its bound, and prints what it measured."""
    with RedisServer(folder / "redis") as server, redis.Redis.from_url(server.url) as plain:
        settings = Settings(kafka=kafka_address, redis=server.url, topic="overload", prefix="overload")
        with Services(folder, settings) as start, Client(settings) as client:
            start("consume").wait_for("Consuming")
            client.publish(
                ({"user": n % 99, "item": n % 1000, "rating": 4} for n in range(20_000)), wait=True
            )
            worker = start("serve", "--http", "0")
            eventually(lambda: client.recommend(1).items, ignoring=(Unavailable,))
            path = folder / "tags.csv"
            path.write_text(
                "item,tags\n" + "".join(f"{n},genre{n % GENRES}|shop{n % 997}\n" for n in range(items))
            )

            def tag():
                with _unfinished_uploads(http_url(worker)), ThreadPoolExecutor() as pool:
                    tagging = pool.submit(
                        run_rfrec, "tag", "--file", path, "--wait", settings=settings, timeout=900
                    )
                    outcome = _crowd(settings, plain, callers)
                    tagging.result()
                eventually(lambda: not client.recommend(1).rebuilding, timeout=300, ignoring=(Unavailable,))
                return outcome

            rows = [
                _beside_probes(
                    f"{callers:,} large callers", client, lambda: _crowd(settings, plain, callers)
                ),
                _beside_probes(
                    f"The same, {UPLOADS} unfinished uploads, {items:,} items tagged", client, tag
                ),
            ]
            tagged = client.tags("genre", GENRES).tags
            assert sum(entry.items for entry in tagged) == items
            peak = peak_bytes(worker.pid)
            reloads = worker.output.count("item table is loading again")
    print(
        "\n| Load | Took | One prediction beside it | One list beside it | Outcome |\n" + "| --- " * 5 + "|"
    )
    print(*rows, sep="\n")
    print(f"The worker reached {peak >> 20:,} MB, and reloaded its table {reloads} times.")
    assert peak < WORKER_BYTES


def _call_at_once(settings, callers):
    """Each asks once for the most that it may."""
    request = Predict(user=1, items=list(range(MAX_ITEMS)))

    def ask(_):
        try:
            return "answered" if len(client.answer(request).items) == MAX_ITEMS else "cut short"
        except Unavailable as error:
            return "refused at once" if "Too many" in str(error) else "timed out"

    with Client(settings) as client, ThreadPoolExecutor(callers) as pool:
        return Counter(pool.map(ask, range(callers)))


def _crowd(settings, plain, callers):
    """Some may be turned away, but little must be left behind."""
    # They stand for other machines. Here, and at the usual priority, their threads would starve the servers.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.nice, (19,)) as process:
        outcomes = process.submit(_call_at_once, settings, callers).result()
    unread = sum(plain.memory_usage(key) or 0 for key in plain.scan_iter("overload:reply:*", 1000))
    assert outcomes["answered"] and not outcomes["cut short"] and unread < UNREAD_REPLY_BYTES
    eventually(lambda: not plain.keys("overload:reply:*"))
    return ", ".join([*(f"{count} {what}" for what, count in outcomes.items()), f"{unread >> 20} MB unread"])


@contextmanager
def _unfinished_uploads(url):
    head = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % MAX_REQUEST_BYTES
    with ExitStack() as links:
        for _ in range(UPLOADS):
            link = links.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)
            )
            # The worker may turn it away before it is all sent.
            with suppress(ConnectionError):
                link.sendall(head + bytes(MAX_REQUEST_BYTES - 1))
        yield


def _beside_probes(name, client, load):
    done = threading.Event()

    def probe(ask):
        waits = []
        while not done.wait(0.05):
            started = time.monotonic()
            assert ask()
            waits.append(time.monotonic() - started)
        return f"median {statistics.median(waits):.3f} s, longest {max(waits):.2f} s"

    asks = lambda: client.predict(1, 1), lambda: client.recommend(1, not_tags=["genre0"]).items
    with ThreadPoolExecutor() as pool:
        probes, started = [pool.submit(probe, ask) for ask in asks], time.monotonic()
        try:
            outcome = load()
        finally:
            done.set()
        cells = [
            name,
            f"{time.monotonic() - started:.0f} s",
            *(job.result() for job in probes),
            outcome,
        ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--callers", type=int, default=200)
    parser.add_argument("--items", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder, KafkaServer(Path(folder, "kafka")) as broker:
        overload(broker.address, Path(folder), **vars(parser.parse_args()))


if __name__ == "__main__":
    main()
