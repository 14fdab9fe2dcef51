"""Each codec on a real broker, and backlogs that unpack to far more than the broker holds."""

import json
import random
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from kafka import KafkaProducer, TopicPartition

from rfrec.settings import COMPRESSIONS
from rfrec.stream import kafka
from rfrec.stream.internals import records
from rfrec.stream.publisher import Publisher
from rfrec.stream.rejected import read_rejected
from rfrec.stream.topics import Topics
from testbed.memory import peak_bytes
from testbed.polling import eventually


def produce(settings, partitions_and_values, batch_size):
    with Topics(settings) as topics:
        topics.ensure_events()
    limits = {"batch_size": batch_size, "max_request_size": 1 << 30, "linger_ms": 20_000}
    with closing(
        KafkaProducer(bootstrap_servers=settings.kafka, compression_type="zstd", **limits)
    ) as producer:
        sent = [producer.send(settings.topic, value, partition=at) for at, value in partitions_and_values]
        producer.flush()
        assert all(future.succeeded() for future in sent)


def polls(settings, count):
    """The records of each poll, until there have been `count`."""
    with closing(kafka.consumer(settings, auto_offset_reset="earliest")) as client:
        client.assign([TopicPartition(settings.topic, partition) for partition in range(12)])
        while count:
            polled = eventually(lambda: client.poll(500, 4000))
            yield (found := [record for some in polled.values() for record in some])
            count -= len(found)


def test_the_producer_packs_as_it_is_told(settings, monkeypatch):
    codecs, pieces = [], records.pieces
    monkeypatch.setattr(
        records, "pieces", lambda batch: codecs.append(batch.compression_type) or pieces(batch)
    )
    for name in COMPRESSIONS:
        with Publisher(replace(settings, kafka_compression=name)) as publisher:
            publisher.send({"user": "ann", "item": "Heat" * 60, "rating": 5})
            publisher.flush()

    assert sum(map(len, polls(settings, 5))) == 5
    assert [("none", "gzip", "snappy", "lz4", "zstd")[codec] for codec in codecs] == list(COMPRESSIONS)


def test_a_poll_is_bounded_in_bytes_whatever_came_before(settings):
    rng = random.Random(1)
    sizes = [10] * 5000 + [rng.choice([10, 30_000, 700_000]) for _ in range(150)]
    values = [(b"%d " % number).ljust(size) for number, size in enumerate(sizes)]
    produce(settings, [(rng.randrange(3), value) for value in values], batch_size=5 << 20)

    found = [[record.value for record in poll] for poll in polls(settings, len(values))]

    assert max(sum(map(len, poll[:-1])) for poll in found) < records.BYTES_PER_POLL
    assert sorted(value for poll in found for value in poll) == sorted(values)


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux reports a process's peak memory.")
def test_a_consumer_stays_small_on_a_backlog_that_unpacks_to_much(settings, service, rfrec):
    event = json.dumps({"op": "tag", "item": "Heat", "tags": [f"{tag:0250}" for tag in range(100)]})
    packed = f"[{','.join([event] * 30)}]".encode()
    too_long = b"[" + b" " * (150 << 20) + b"]"
    rating = b'{"user": "ann", "item": "Heat", "rating": 5}'
    produce(settings, [(0, value) for value in [*[packed] * 200, too_long, rating]], batch_size=400 << 20)

    consumer = service("consume")
    consumer.wait_for("Consuming")
    assert json.loads(rfrec("status", "--wait", "--json").stdout)["ratings"] == 1

    assert peak_bytes(consumer.pid) < 256 << 20
    [(rejected, _)] = read_rejected(settings)
    assert rejected.offset == 200 and "8,388,608" in rejected.cause
