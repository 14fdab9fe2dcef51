"""The consumer's loop. The store, never the group's offsets, says where to read."""

import gc
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kafka import errors

from rfrec.errors import Unavailable
from rfrec.service.monitor import Monitor
from rfrec.service.outage import Outage
from rfrec.settings import Settings
from rfrec.store.store import Store
from rfrec.store.writing.batch import Batch
from rfrec.store.writing.writer import Moved
from rfrec.stream import kafka
from rfrec.stream.rejected import RejectedWriter
from rfrec_consumer import metrics
from rfrec_consumer.group import RECORDS_PER_POLL, Group
from rfrec_consumer.handler import Handler
from rfrec_consumer.heartbeat import Heartbeat
from rfrec_consumer.watchdog import Watchdog

log = logging.getLogger("rfrec")

HOUSEKEEPING_SECONDS = 1.0
BUSY_SWEEP_SECONDS, IDLE_SWEEP_SECONDS = 0.02, 0.25


class Consumer:
    """Polls the topic and applies its records.

    After an error or a position mismatch, it discards the handler and rereads the offsets from Redis.
    """

    def __init__(self, settings: Settings, stop: threading.Event, *, accept_loss: bool = False) -> None:
        self._settings, self._stop = settings, stop
        self._store = Store(settings)
        self._watchdog = Watchdog(self._store, stop, accept_loss=accept_loss)
        self._rejected = RejectedWriter(settings)
        self._outage = Outage(stop)
        self._sweeping: Iterator[None] | None = None
        self._group: Group | None = None
        self._handler: Handler | None = None
        self._next_housekeeping = self._started = 0.0

    def run(self) -> None:
        """Blocks until `stop` is set, then finishes the batch in hand and leaves the group."""
        metrics.OUTAGE.set_function(lambda: self._outage.cause is not None)
        metrics.REBUILDING.set_function(lambda: self._watchdog.rebuilding)
        try:
            with (
                Monitor(self._settings, self._not_ready_reason),
                Heartbeat(self._settings, lambda: self._outage.cause),
            ):
                while not self._stop.is_set():
                    self._try_turn()
                if self._handler is not None and self._group is not None:
                    with suppress(Unavailable):
                        self._commit(self._handler, self._group)
        finally:
            self._disconnect_kafka()

    def _not_ready_reason(self) -> str | None:
        if self._outage.cause:
            return self._outage.cause
        if self._watchdog.rebuilding:
            return "The store is rebuilding."
        return None if self._handler else "This consumer has not been assigned its partitions yet."

    def _try_turn(self) -> None:
        try:
            with kafka.translate_errors(self._settings):
                self._turn()
        except Moved:
            self._drop_handler()
        except Unavailable as error:
            self._drop_handler()
            if isinstance(error, kafka.KafkaUnavailable):
                self._disconnect_kafka()
                # A dead client's sockets and buffers sit in cycles, and a waiting process rarely collects.
                gc.collect()
            self._outage.wait(error)

    def _turn(self) -> None:
        if self._group is None:
            # Whatever would stop this consumer should do so before it takes partitions from the others.
            self._watchdog.open([])
            self._group = Group(self._settings, self._settings.topic, self._settings.prefix)
        group = self._group
        if not group.joining and (group.needs_start or self._handler is None):
            self._start(group)
        if time.monotonic() >= self._next_housekeeping:
            self._keep_house(group)
        polled = self._poll(group)
        if group.joining or group.needs_start:
            self._settle()
        elif self._handler is not None:
            self._apply(self._handler, polled)
            self._sweep(BUSY_SWEEP_SECONDS if polled else IDLE_SWEEP_SECONDS)

    def _poll(self, group: Group) -> dict[int, list[Any]]:
        try:
            return group.poll()
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            for place, found in getattr(error, "divergent_offsets", {}).items():
                self._watchdog.diverged[place.partition] = found.offset if found else 0
            # `check_log` names the cause on the way back in.
            raise kafka.KafkaUnavailable(
                "Kafka no longer holds the offset that this consumer is at."
            ) from None

    def _apply(self, handler: Handler, polled: dict[int, list[Any]]) -> None:
        events = 0
        for batch in handler.batches(polled):
            handler.submit(batch)
            events += len(batch.outcomes)
            if self._stop.is_set():
                break
        # Under load, Redis works on the last batch during the next poll.
        metrics.count(
            handler.writer.take_tally() if events >= RECORDS_PER_POLL // 4 else handler.writer.finish()
        )
        if polled:
            metrics.DELAY.observe(
                time.time() - min(records[0].timestamp for records in polled.values()) / 1000
            )

    def _start(self, group: Group) -> None:
        was_reassigned = group.needs_start
        self._settle()
        writer = self._watchdog.open(group.partitions)
        group.start(writer.offsets())
        self._handler = Handler(writer, self._rejected)
        self._next_housekeeping, self._started = 0, time.monotonic()
        metrics.PARTITIONS.set(len(group.partitions))
        if was_reassigned and self._outage.cause is None:
            self._say_partitions(group, self._handler)

    def _say_partitions(self, group: Group, handler: Handler) -> None:
        meta = handler.writer.meta
        log.info("Consuming partitions %s of %r on the scale %s.", group.partitions, meta.topic, meta.scale)

    def _keep_house(self, group: Group) -> None:
        self._next_housekeeping = time.monotonic() + HOUSEKEEPING_SECONDS
        if self._handler is None or group.joining:
            return
        # An empty batch checks the positions, which is how an idle consumer notices a loss in Redis.
        batch = Batch()
        for partition, offset in group.positions().items():
            batch.skip_to(partition, offset)
        self._handler.writer.submit(batch)
        self._commit(self._handler, group)
        metrics.LAG.set(sum(group.lags().values()))
        if self._sweeping is None and 0 in group.partitions:
            self._sweeping = self._handler.writer.sweep()
        self._watchdog.look_around()
        # A fault that comes back with the first poll after every start is still the same outage.
        if self._outage.cause and time.monotonic() - self._started >= HOUSEKEEPING_SECONDS:
            self._outage.end()
            self._say_partitions(group, self._handler)

    def _sweep(self, seconds: float) -> None:
        """Erase pruned actions for a while, so that new events wait only that long."""
        deadline = time.monotonic() + seconds
        while self._sweeping is not None and time.monotonic() < deadline:
            try:
                next(self._sweeping)
            except StopIteration:
                self._sweeping = None

    def _commit(self, handler: Handler, group: Group) -> None:
        """Wait for the batch in flight, and have Kafka remember how far the store has come."""
        metrics.count(handler.writer.finish())
        reached = self._watchdog.remember(handler.writer)
        offsets = {partition: reached.get(partition, 0) for partition in group.partitions}
        group.commit(offsets, handler.writer.meta.encoded.decode())

    def _settle(self) -> None:
        if self._handler is not None:
            metrics.count(self._handler.writer.finish())
            self._drop_handler()

    def _drop_handler(self) -> None:
        if self._handler is not None:
            self._watchdog.remember(self._handler.writer)
            metrics.count(self._handler.writer.take_tally())
            self._handler.writer.abandon()
            self._handler = self._sweeping = None

    def _disconnect_kafka(self) -> None:
        self._drop_handler()
        if self._group is not None:
            self._group.close()
            self._group = None
        self._watchdog.disconnect()
        self._rejected.close()
