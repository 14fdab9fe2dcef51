"""The lookup worker's request metrics."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from rfrec.queries import OPERATIONS
from rfrec.replies import Failure, RecommendReply, Reply, SimilarReply

BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
# `search` has the reply of `items`, and is counted with it.
_OPERATIONS = {reply: op for op, (_, reply) in reversed(OPERATIONS.items())}


class RequestCounts:
    """The requests of one interface, counted a batch at a time.

    The library's histogram takes one request at a time, which would cost more than answering it.
    """

    def __init__(self) -> None:
        self.answered = dict.fromkeys(_OPERATIONS, 0)
        self.failed = Counter({"bad_request": 0, "too_large": 0, "unavailable": 0})
        self.lists: Counter[tuple[type[Reply], str]] = Counter()
        self.lists[RecommendReply, "empty"] = self.lists[SimilarReply, "empty"] = 0
        """By the kind of reply and the source of its first item."""
        self.expired = 0
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0
        self._lock = threading.Lock()

    def add(self, replies: Sequence[Reply | Failure], seconds: float) -> None:
        """Count replies that each took this long."""
        with self._lock:
            self.buckets[bisect_left(BOUNDS, seconds)] += len(replies)
            self.seconds += seconds * len(replies)
            for reply in replies:
                if isinstance(reply, Failure):
                    self.failed[reply.error.code] += 1
                else:
                    self.answered[type(reply)] += 1
                    if isinstance(reply, RecommendReply | SimilarReply):
                        self.lists[type(reply), reply.items[0].source if reply.items else "empty"] += 1


class RequestMetrics(Collector):
    def __init__(self) -> None:
        self.redis = RequestCounts()
        self.http = RequestCounts()

    def collect(self) -> Iterator[Metric]:
        answered = CounterMetricFamily("rfrec_requests", "Requests answered.", labels=["interface", "op"])
        failed = CounterMetricFamily(
            "rfrec_request_failures", "Requests that got a failure.", labels=["interface", "code"]
        )
        latency = HistogramMetricFamily(
            "rfrec_request_seconds", "Time from taking a request to having its reply.", labels=["interface"]
        )
        lists = CounterMetricFamily(
            "rfrec_lists",
            "Lists, by the source of their first item, or `empty`.",
            labels=["interface", "op", "source"],
        )
        for interface, counts in (("redis", self.redis), ("http", self.http)):
            for kind, count in counts.answered.items():
                answered.add_metric([interface, _OPERATIONS[kind]], count)
            # A copy, because the serving thread may add a source meanwhile.
            for (kind, source), count in counts.lists.copy().items():
                lists.add_metric([interface, _OPERATIONS[kind], source], count)
            for code, count in counts.failed.items():
                failed.add_metric([interface, code], count)
            buckets = zip([*map(str, map(float, BOUNDS)), "+Inf"], accumulate(counts.buckets), strict=True)
            latency.add_metric([interface], list(buckets), counts.seconds)
        yield from (answered, failed, lists, latency)
        yield CounterMetricFamily(
            "rfrec_requests_expired",
            "Requests dropped because their deadline had passed.",
            self.redis.expired,
        )
