"""A user with 200,000 ratings and an item with 5 million, and the longest that each step holds Redis.

python -m tests.faults.extremes [--raters N]
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rfrec.client.client import Client
from rfrec.settings import Settings
from rfrec.store.snapshot import snapshot
from rfrec_cli.stack.kafka_server import KafkaServer
from tests.faults.redises import Node
from tests.faults.rig import Rig
from tests.faults.soak import close_quietly
from tests.support.replay import EPOCH, Replay

USER_RATINGS = 200_000
EVENTS_PER_RECORD = 5000


def rate(rig, count, pair_of):
    for first in range(0, count, EVENTS_PER_RECORD):
        events = [
            {"user": user, "item": item, "rating": 1 + number % 5, "timestamp": EPOCH + number}
            for number in range(first, min(first + EVENTS_PER_RECORD, count))
            for user, item in [pair_of(number)]
        ]
        rig.traffic.send_records([(first // EVENTS_PER_RECORD % rig.traffic.partitions, events)])
        # The figures below are known without one, and it would take gigabytes.
        rig.traffic.replay = Replay()
    rig.catch_up()


def heavy_user(rig, client):
    """Yields the name of each step once it is done and checked."""
    rate(rig, USER_RATINGS, lambda number: ("heavy", f"i{number}"))
    assert rig.total("ratings") == USER_RATINGS
    yield "rated"
    assert rig.until(lambda: client.predict_items("heavy", ["i7"])).user_ratings == USER_RATINGS
    assert rig.until(lambda: client.recommend("heavy")).items == []
    yield "predicted and recommended"
    assert len(snapshot(rig.store).interactions.ratings) == USER_RATINGS
    yield "snapshotted"
    rig.traffic.send_records([(0, [{"op": "forget", "user": "heavy", "timestamp": EPOCH + USER_RATINGS}])])
    rig.catch_up()
    keys = rig.store.keys.first
    left = (
        keys.ledger + "heavy",
        keys.user_counts + "heavy",
        keys.users,
        keys.items,
        keys.recency,
        keys.large,
    )
    assert (rig.total("ratings"), rig.store.connection.run("EXISTS", *left)) == (0, 0)
    yield "forgotten"


def popular_item(rig, client, raters):
    def listed():
        return [entry.item for entry in client.recommend("nobody", rank="popular").items]

    rate(rig, raters, lambda number: (f"u{number}", "hit"))
    yield "rated"
    assert rig.until(lambda: client.predict("u1", "hit")).item_ratings == raters
    rig.until(lambda: listed() == ["hit"])
    yield "predicted and recommended"
    assert len(snapshot(rig.store).interactions.ratings) == raters
    yield "snapshotted"
    rig.traffic.send_records([(0, [{"op": "hide", "item": "hit", "timestamp": EPOCH}])])
    rig.until(lambda: listed() == [])
    yield "hidden"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--raters", type=int, default=5_000_000)
    raters = parser.parse_args().raters
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = KafkaServer(folder / "kafka").start()
        stack.callback(broker.kill)
        slow_log = ("--slowlog-log-slower-than", 500, "--slowlog-max-len", 100_000)
        node = stack.enter_context(Node(folder / "redis", *slow_log))
        rig = Rig(Settings(kafka=broker.address, redis=node.url), folder)
        stack.callback(close_quietly, rig)
        rig.patience = 1800
        rig.consume()
        rig.start("serve")
        client = stack.enter_context(Client(rig.settings))
        print("| Subject | Step | Longest command | Commands over 10 ms |\n| --- | --- | --- | --- |")
        for subject, steps in (
            (f"User, {USER_RATINGS:,} ratings", heavy_user(rig, client)),
            (f"Item, {raters:,} ratings", popular_item(rig, client, raters)),
        ):
            for step in steps:
                log = rig.store.connection.run("SLOWLOG", "GET", -1)
                taken = [entry[2] / 1000 for entry in log if entry[3][0] != b"SLOWLOG"]
                longest = f"{max(taken):.1f} ms" if taken else "under 0.5 ms"
                print(f"| {subject} | {step} | {longest} | {sum(ms > 10 for ms in taken)} |", flush=True)
                node.run("SLOWLOG", "RESET")


if __name__ == "__main__":
    main()
