"""Records from another client, through a real broker and a real consumer."""

import json

import pytest
from confluent_kafka import Producer

from rfrec.store.snapshot import snapshot
from rfrec.store.store import Store
from rfrec.stream.rejected import KEPT_BYTES


@pytest.fixture
def consumer(service):
    started = service("consume")
    started.wait_for("Consuming partitions")
    return started


def rating(user, value=4):
    return json.dumps({"user": user, "item": "i", "rating": value}).encode()


def produce(settings, values, **config):
    producer = Producer({"bootstrap.servers": settings.kafka, **config})
    for value in values:
        producer.produce(settings.topic, value, partition=0)
    assert producer.flush(30) == 0


def status(rfrec):
    return json.loads(rfrec("status", "--wait", "--json").stdout)


def test_bad_events_reach_the_rejected_topic_and_those_around_them_count(settings, consumer, rfrec):
    bad = {
        b'{"user": "u", ': "not valid JSON",
        None: "value is null",
        b"\xff\xfe": "not valid UTF-8",
        rating("u", float("nan")): "nan is not on the scale",
        rating("u", True): "true is not a number",
        rating("u", 7): "7 is not on the scale 1:5",
        b'{"user": "u", "rating": 4}': "item is missing",
        rating("u" * 100_000): "user has 100,000 bytes",
    }
    values = [value for number, wrong in enumerate(bad) for value in (rating(f"before {number}"), wrong)]
    produce(settings, [*values, b"[%b,%b,%b]" % (rating("first"), rating("u", "\x1b[2J"), rating("last"))])

    found = status(rfrec)
    *alone, packed = json.loads(rfrec("rejects", "--json").stdout)

    assert (found["ratings"], found["rejected"], found["lag"]) == (10, 9, 0)
    for number, ((value, cause), reject) in enumerate(zip(bad.items(), alone, strict=True)):
        assert cause in reject["cause"]
        assert (reject["partition"], reject["offset"]) == (0, 2 * number + 1)
        assert reject["event"] == (value and value[:KEPT_BYTES].decode(errors="backslashreplace"))
    assert (packed["offset"], packed["index"]) == (16, 1)
    assert "\x1b" not in rfrec("rejects").stdout


def test_an_event_that_two_stores_rejected_is_listed_once(settings, consumer, service, rfrec):
    produce(settings, [rating("u", 7)])
    second = {"RFREC_PREFIX": f"{settings.prefix}-second"}
    service("consume", env=second).wait_for("Consuming partitions")

    assert status(rfrec)["rejected"] == 1
    assert json.loads(rfrec("status", "--wait", "--json", env=second).stdout)["rejected"] == 1
    assert len(json.loads(rfrec("rejects", "--json").stdout)) == 1


def test_every_codec_is_read(settings, consumer, rfrec):
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        produce(
            settings, [rating(f"{codec} {number}") for number in range(200)], **{"compression.type": codec}
        )

    assert status(rfrec)["users"] == 1000


def test_an_aborted_transaction_does_not_count_and_leaves_no_lag(settings, consumer, rfrec):
    producer = Producer({"bootstrap.servers": settings.kafka, "transactional.id": settings.prefix})
    producer.init_transactions(60)
    for user in ("aborted first", "committed", "aborted last"):
        producer.begin_transaction()
        producer.produce(settings.topic, rating(user), partition=0)
        assert producer.flush(30) == 0
        producer.commit_transaction(60) if user == "committed" else producer.abort_transaction(60)

    status(rfrec)

    assert snapshot(Store(settings)).interactions.ratings.user_ids == ["committed"]


def test_check_exits_1_on_a_wrong_count_until_it_is_repaired(settings, consumer, rfrec):
    produce(settings, [rating("u")])
    status(rfrec)
    assert "Recounted 1 ratings: 0 faults" in rfrec("check").stdout
    store = Store(settings)
    store.connection.run("HINCRBY", store.keys.first.item_counts + "i", "4", 1)

    failed = rfrec("check", check=False)

    assert failed.returncode == 1
    assert "item:i has 2 under 4, and the ledgers give 1" in failed.stdout
    assert "rfrec check --repair" in failed.stderr
    assert json.loads(rfrec("check", "--repair", "--json").stdout)["repaired"] == 1
    assert store.connection.run("HGETALL", store.keys.first.item_counts + "i") == [b"4", b"1"]
