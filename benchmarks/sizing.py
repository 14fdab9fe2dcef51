"""CPU time for each event in the consumers, Redis and a worker, and the cores that higher rates need."""

import math
from contextlib import ExitStack

import psutil

from benchmarks.harness import fresh, running
from benchmarks.streams import CONSUME, produce, shuffled_movielens, wait_for_events
from rfrec.store.store import Store
from rfrec.stream.topics import PARTITIONS
from rfrec_cli.stack.process import Process
from testbed.polling import eventually

EVENTS = 500_000
RATES = (10_000, 100_000, 300_000, 1_000_000)
# A core that is planned to be busier than this has no room to catch up.
LOAD = 0.7


def cpu_seconds(store: Store, consumers: list[Process], worker: Process) -> tuple[float, float, float]:
    info = dict(
        line.split(":") for line in store.connection.run("INFO", "cpu").decode().split() if ":" in line
    )
    *in_consumers, in_worker = (sum(psutil.Process(one.pid).cpu_times()[:2]) for one in (*consumers, worker))
    return sum(in_consumers), float(info["used_cpu_sys"]) + float(info["used_cpu_user"]), in_worker


def shares_are_even(consumers: list[Process]) -> bool:
    shares = [
        consumer.output.rpartition("Consuming partitions [")[2].partition("]")[0] for consumer in consumers
    ]
    return all(share.count(",") + 1 == PARTITIONS // len(consumers) for share in shares)


def microseconds(consumer_count: int, shards: int) -> list[float]:
    with fresh(shards=shards) as settings, ExitStack() as stack:
        store = Store(settings)
        consumers = [stack.enter_context(running(settings, *CONSUME)) for _ in range(consumer_count)]
        worker = stack.enter_context(running(settings, "rfrec_cli", "serve"))
        worker.wait_for("Answering")
        eventually(lambda: shares_are_even(consumers))
        produce(settings, shuffled_movielens()[:EVENTS])
        first = wait_for_events(store, 1, consumers[0])
        before = cpu_seconds(store, consumers, worker)
        events = wait_for_events(store, EVENTS, consumers[0]) - first
        return [
            (end - start) / events * 1e6
            for start, end in zip(before, cpu_seconds(store, consumers, worker), strict=True)
        ]


def main() -> None:
    print("\n| Consumers | Shards | Consumers' µs an event | Redis's | A worker's |\n" + "| --- " * 5 + "|")
    costs = {}
    for shards in (1, 4, 16):
        for consumers in (1, 2, 4):
            costs[shards] = microseconds(consumers, shards)
            print(f"| {consumers} | {shards} |", *(f"{cost:.1f} |" for cost in costs[shards]), flush=True)

    print("\n| Events a second | Shards | Redis primaries | Consumers |\n| --- | --- | --- | --- |")
    for rate in RATES:
        cores = {
            shards: [math.ceil(rate * cost / 1e6 / LOAD) for cost in own] for shards, own in costs.items()
        }
        shards = min((shards for shards in cores if cores[shards][1] <= shards), default=max(cores))
        print(f"| {rate:,} | {shards} | {cores[shards][1]} | {cores[shards][0]} |")


if __name__ == "__main__":
    main()
