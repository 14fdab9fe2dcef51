"""Sends events to Kafka, packed many to a record, and waits for them to be applied."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self

from kafka.partitioner.default import murmur2

from rfrec.errors import BadRequest, Refused, RfrecError
from rfrec.events import Event, EventChecker, encode
from rfrec.scale import Scale
from rfrec.settings import Settings
from rfrec.store import presence
from rfrec.store.meta import FORMAT
from rfrec.store.store import START_A_CONSUMER, Store
from rfrec.stream import kafka
from rfrec.stream.catching_up import Report, wait_for_offsets
from rfrec.stream.opening import open_store, recreated, require_same_topic
from rfrec.stream.ordering import Placement, TopicClock
from rfrec.stream.topics import Topics

log = logging.getLogger("rfrec")

EVENTS_PER_RECORD = 2000
RECORD_BYTES = 512 << 10
RECORDS_IN_FLIGHT = 64

_OPS_OF_FORMAT_1 = {"rate", "retract", "forget", "hide", "show", "tag"}


class _Send(NamedTuple):
    future: Any
    producer: Any
    time: int | None


class Publisher:
    """A producer of one store's events. It is safe across threads, but not across a fork.

    It needs Redis as well as Kafka, because the store's scale decides which ratings are valid.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self._lock = threading.Lock()
        self._unacknowledged: deque[_Send] = deque()
        self._sent: dict[int, int] = {}
        meta = self.store.read_meta()
        with ExitStack() as on_failure:
            self._topics = topics = on_failure.enter_context(Topics(settings))
            if meta is not None:
                require_same_topic(self.store, meta)
            topic = topics.require(settings.topic) if meta else topics.ensure_events()
            if meta is None or self.store.disagreement(meta):
                meta = open_store(self.store, topics, topic).meta
            elif not topic.could_be(meta.topic_id):
                raise recreated(topic)
            self._producer = kafka.producer(settings)
            on_failure.pop_all()
        self._checker, self._format = EventChecker(meta.scale), meta.format
        self._clock = TopicClock(topics, topic)
        self._is_spoilt = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_details: object) -> None:
        try:
            if failure is None:
                self.flush()
        finally:
            self.close()

    @property
    def scale(self) -> Scale:
        return self._checker.scale

    def send(self, event: Mapping[str, object]) -> None:
        """Check one event, send it, and wait until Kafka has it."""
        checker = self._checker
        try:
            checked = checker.check_outgoing(event)
        except BadRequest:
            checker = self.current_checker()
            checked = checker.check_outgoing(event)
        for send in list(self._send([checked], checker.scale)):
            self._acknowledge(send)

    def send_all(self, events: Sequence[Event], scale: Scale) -> None:
        """Send events that were checked against `scale`. Follow with `flush`.

        Events with one key keep their order, and go to the partition that a single event would.
        """
        for send in self._send(events, scale):
            self._unacknowledged.append(send)
            self._drain(RECORDS_IN_FLIGHT)

    def flush(self) -> dict[int, int]:
        """Wait until Kafka has everything sent so far, or raise. Returns the offsets after it."""
        self._drain(0)
        with self._lock:
            return dict(self._sent)

    def wait_applied(self, progress: Report | None = None) -> None:
        """Wait until the store has everything sent so far."""
        wait_for_offsets(self.store, self.flush(), progress)

    def warn_if_unattended(self) -> None:
        """For a caller that will not wait: say so if nothing is there to apply its events."""
        if not presence.alive(self.store, "consumer"):
            log.warning(
                "Kafka has the events, but no consumer is running to apply them. %s", START_A_CONSUMER
            )

    def close(self) -> None:
        self._producer.close(timeout=1)
        self._topics.close()
        self.store.close()

    def current_checker(self) -> EventChecker:
        """For the scale that the store has now. An empty store may have taken a new one."""
        if (meta := self.store.read_meta()) is not None and meta.scale != self.scale:
            self._checker = EventChecker(meta.scale)
        return self._checker

    def _send(self, events: Sequence[Event], scale: Scale) -> Iterator[_Send]:
        self._require_format(events)
        by_key: dict[str, list[bytes]] = defaultdict(list)
        for event, encoded in zip(events, encode(events, scale), strict=True):
            by_key[event.key].append(encoded)
        untimed = [event for event in events if not event.is_timed]
        producer = self._working_producer()
        with self._failing(producer):
            partitions = len(producer.partitions_for(self.settings.topic))
        placement = self._clock.place(partitions) if untimed else Placement()
        with self._failing(producer):
            homes = {key: (murmur2(key.encode()) & 0x7FFFFFFF) % partitions for key in by_key}
            by_partition: dict[int, list[bytes]] = defaultdict(list)
            for key, own in by_key.items():
                by_partition[homes[key]] += own
            for partition in placement.also_to:
                by_partition[partition] += encode(
                    [one for one in untimed if homes[one.key] != partition], scale
                )
            # A lone event goes as any producer would send it.
            lone_key = events[0].key.encode() if len(events) == 1 else None
            for partition, own in by_partition.items():
                for record in own if lone_key is not None else _records(own):
                    future = producer.send(
                        self.settings.topic,
                        record,
                        lone_key,
                        partition=partition,
                        timestamp_ms=placement.time,
                    )
                    yield _Send(future, producer, placement.time)

    def _require_format(self, events: Sequence[Event]) -> None:
        """An older consumer would reject the newer ops."""
        if self._format < FORMAT and (newer := {event.op for event in events} - _OPS_OF_FORMAT_1):
            self._format = self.store.require_meta().format
            if self._format < FORMAT:
                raise Refused(
                    f"The store has format {self._format}, which has no {min(newer)!r}. "
                    "Start this release's `rfrec consume`, which upgrades it."
                )

    def _working_producer(self) -> Any:
        """After one refused write, an idempotent producer fails every later one."""
        with self._lock:
            if self._is_spoilt:
                spoilt, self._producer, self._is_spoilt = self._producer, kafka.producer(self.settings), False
                spoilt.close(timeout=1)
            return self._producer

    @contextmanager
    def _failing(self, producer: Any) -> Iterator[None]:
        try:
            with kafka.translate_errors(self.settings):
                yield
        except RfrecError:
            self._is_spoilt |= producer is self._producer
            raise

    def _drain(self, allowed: int) -> None:
        while len(self._unacknowledged) > allowed:
            with self._lock:
                if not self._unacknowledged:
                    return
                oldest = self._unacknowledged[0]
            try:
                self._acknowledge(oldest)
            except RfrecError:
                # The caller hears of this failure, and the rest of its records must not fail the next caller.
                self._unacknowledged.clear()
                raise
            with self._lock:
                if self._unacknowledged and self._unacknowledged[0] is oldest:
                    self._unacknowledged.popleft()

    def _acknowledge(self, send: _Send) -> None:
        with self._failing(send.producer):
            place = send.future.get(kafka.DELIVERY_SECONDS + 1)
        if send.time not in (None, place.timestamp):
            self._clock.note_broker_times()
        with self._lock:
            self._sent[place.partition] = max(place.offset + 1, self._sent.get(place.partition, 0))


def _records(events: list[bytes]) -> Iterator[bytes]:
    for first in range(0, len(events), EVENTS_PER_RECORD):
        part = events[first : first + EVENTS_PER_RECORD]
        if len(joined := b",".join(part)) <= RECORD_BYTES or len(part) == 1:
            yield b"[%b]" % joined
        else:
            yield from _records(part[: len(part) // 2])
            yield from _records(part[len(part) // 2 :])
