"""Membership of a consumer group, with kafka-python's faults around rebalances worked around."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from rfrec.errors import Refused
from rfrec.settings import Settings
from rfrec.stream import kafka
from rfrec.stream.internals.groups import keep_joining

log = logging.getLogger("rfrec")

# A dead member keeps its partitions for this long. It is the least that Kafka allows by default.
SESSION_SECONDS = 6
# A broker may insist on more, and does not say how much.
LONGER_SESSIONS_SECONDS = (10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800)
# A member that cannot work, such as one cut off from Redis, gives its partitions to the others after this.
IDLE_MEMBER_SECONDS = 60
JOIN_SECONDS = 20
JOIN_POLL_SECONDS = 1
POLL_MILLISECONDS = 250
RECORDS_PER_POLL = 4000


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """One member of a consumer group. New partitions are paused until `start` says where to read them.

    After any error from `poll`, close it and make a new one: the client may spin for ever.
    """

    def __init__(self, settings: Settings, topic: str, name: str, **config: Any) -> None:
        self.partitions: list[int] = []
        self.needs_start = False
        self._settings, self._topic = settings, topic
        self._joining_since: float | None = time.monotonic()
        self._committed: dict[Any, Any] = {}
        self._name, self._config = name, config
        self._session_seconds = SESSION_SECONDS
        self._client = self._subscribe()

    def _subscribe(self) -> Any:
        client = kafka.consumer(
            self._settings,
            group_id=self._name,
            session_timeout_ms=self._session_seconds * 1000,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=max(IDLE_MEMBER_SECONDS, self._session_seconds) * 1000,
            metadata_max_age_ms=5000,
            fetch_max_bytes=8 << 20,
            # A fetch that leaves out a partition with records in hand holds up that partition's next one.
            fetch_max_wait_ms=100,
            **self._config,
        )
        client.subscribe([self._topic], listener=self)
        return client

    @property
    def joining(self) -> bool:
        """While this is true, `partitions` is out of date."""
        return self._joining_since is not None

    # The three callbacks run on the client's own thread, where nothing may wait for the network.

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._joining_since = self._joining_since or time.monotonic()

    def on_partitions_lost(self, lost: Iterable[Any]) -> None:
        self.on_partitions_revoked(lost)

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        places = self._client.assignment()
        self._client.pause(*places)
        for place in places:
            # With no position the client would go by the group's offsets, or raise.
            self._client.seek(place, 0)
        self.partitions = sorted(place.partition for place in places)
        self.needs_start, self._committed = True, {}
        self._joining_since = None

    def start(self, offsets: Mapping[int, int]) -> None:
        """Read each partition from its offset, or from 0."""
        self.needs_start = False
        for place in self._client.assignment():
            self._client.seek(place, offsets.get(place.partition, 0))
            self._client.resume(place)

    def poll(self) -> dict[int, list[Any]]:
        """The records of each partition. Raises kafka-python's errors as they are."""
        polled = self._poll_once()
        pause_at = time.monotonic() + JOIN_POLL_SECONDS
        # The client throws away a join that ends between two polls, so these follow back to back.
        while (since := self._joining_since) is not None and not polled and time.monotonic() < pause_at:
            # A join may have to wait out a dead member's session.
            if time.monotonic() - since > JOIN_SECONDS + self._session_seconds - SESSION_SECONDS:
                raise kafka.KafkaUnavailable(
                    f"Kafka at {self._settings.kafka} has not assigned this consumer its partitions."
                )
            keep_joining(self._client)
            polled = self._poll_once()
        return {place.partition: records for place, records in polled.items()}

    def _poll_once(self) -> Any:
        try:
            return self._client.poll(POLL_MILLISECONDS, RECORDS_PER_POLL)
        except errors.InvalidSessionTimeoutError:
            self._lengthen_session()
            return {}

    def _lengthen_session(self) -> None:
        longer = [seconds for seconds in LONGER_SESSIONS_SECONDS if seconds > self._session_seconds]
        if not longer:
            raise Refused(
                f"Kafka at {self._settings.kafka} refuses every session timeout that was tried, from "
                f"{SESSION_SECONDS} to {self._session_seconds} seconds. Widen the range between its "
                "group.min.session.timeout.ms and group.max.session.timeout.ms."
            )
        log.info("Kafka refuses a session timeout of %d s. Trying %d s.", self._session_seconds, longer[0])
        self.close()
        self._session_seconds, self._joining_since = longer[0], time.monotonic()
        self._client = self._subscribe()

    def positions(self) -> dict[int, int]:
        """The next offset that `poll` would return for each partition."""
        found = {partition: self._client.position(self._place(partition), 0) for partition in self.partitions}
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def lags(self) -> dict[int, int]:
        ends = {partition: self._client.highwater(self._place(partition)) for partition in self.partitions}
        return {partition: max(0, (ends[partition] or 0) - at) for partition, at in self.positions().items()}

    def commit(self, offsets: Mapping[int, int], metadata: str = "") -> None:
        """Commit this member's partitions. One that fails is made up for by the next.

        It always waits, because the client may hold an asynchronous commit back until after a newer one.
        """
        own = {
            self._place(partition): OffsetAndMetadata(offsets[partition], metadata, -1)
            for partition in self.partitions
            if partition in offsets
        }
        if own and own != self._committed and not self.joining:
            with suppress(errors.KafkaError):
                self._client.commit(own, timeout_ms=2000)
                self._committed = own

    def close(self) -> None:
        """Leave the group, so that the others need not wait for the session to run out."""
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)

    def _place(self, partition: int) -> Any:
        return TopicPartition(self._topic, partition)
