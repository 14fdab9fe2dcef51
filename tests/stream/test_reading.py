"""The consumer's short way through a fetch, held against kafka-python's own."""

import random
import struct

import pytest
from kafka import TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import calc_crc32c

from rfrec.stream.internals import unpacking
from rfrec.stream.internals.records import PartitionRecords

FIELDS = ("offset", "timestamp", "value", "serialized_value_size", "partition", "key", "headers")
ATTRIBUTES = DefaultRecordBatch.ATTRIBUTES_OFFSET


def sealed(batch):
    struct.pack_into(">I", batch, DefaultRecordBatch.CRC_OFFSET, calc_crc32c(bytes(batch[ATTRIBUTES:])))
    return bytes(batch)


def random_batch(rng, first_offset):
    """The bytes and the next offset. Offsets have gaps, and times run both ways."""

    def field():
        return rng.choice([None, b"", rng.randbytes(rng.choice([1, 63, 64, 200, 9000]))])

    if rng.random() < 0.1:
        builder = MemoryRecordsBuilder(1, 0, 1 << 30, offset=first_offset)
        builder.append(5, field(), field())
        builder.close()
        return bytes(builder.buffer()), first_offset + 1
    builder, offset = MemoryRecordsBuilder(2, rng.randrange(5), 1 << 30), 0
    for _ in range(rng.choice([1, 2, 90])):
        builder.skip(gap := rng.choice([0, 0, 3]) if offset else 0)
        builder.append(
            rng.choice([0, 10**12, 2**50]), field(), field(), [("name", field())] * rng.randrange(3)
        )
        offset += gap + 1
    builder.close()
    batch = bytearray(builder.buffer())
    struct.pack_into(">q", batch, 0, first_offset)
    batch[ATTRIBUTES + 1] |= rng.choice([0, DefaultRecordBatch.TIMESTAMP_TYPE_MASK])
    return sealed(batch), first_offset + offset


def takes(reader, data, start, size, fields=FIELDS[:4]):
    """What each poll would return, and the position after it."""
    records = reader(start, TopicPartition("ratings", 3), MemoryRecords(data))
    while records:
        taken = [[getattr(record, name) for name in fields] for record in records.take(size)]
        yield taken, records.next_fetch_offset


@pytest.mark.parametrize("seed", range(40))
def test_records_and_positions_are_the_clients_own(seed, monkeypatch):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 100 if seed % 2 else 1 << 20)
    rng, data, end = random.Random(seed), b"", 2**33
    for _ in range(rng.randint(1, 6)):
        batch, end = random_batch(rng, end)
        data += batch
    # A broker cuts a fetch off anywhere.
    arguments = data + batch[: rng.randrange(30)], rng.randrange(2**33, end), rng.choice([1, 7, 4000]), FIELDS
    expected = list(takes(Fetcher.PartitionRecords, *arguments))
    assert expected[0][0]
    assert list(takes(PartitionRecords, *arguments)) == expected


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_record_that_is_too_long_keeps_its_place_and_the_start_of_its_value(codec, monkeypatch):
    for name, size in (("PIECE_BYTES", 50), ("MAX_RECORD_BYTES", 100), ("LONGEST_RECORD_BYTES", 200)):
        monkeypatch.setattr(unpacking, name, size)
    builder = MemoryRecordsBuilder(2, codec, 1 << 20)
    builder.append(7, b"key", b"v" * 900, [("name", b"header")])
    builder.append(8, b"k" * 900, b"short")
    builder.append(9, None, b"last")
    builder.close()

    [(records, position)] = takes(PartitionRecords, bytes(builder.buffer()), 0, 10)

    assert (records, position) == ([[0, 7, b"v" * 101, 101], [1, 8, b"short", 5], [2, 9, b"last", 4]], 3)


@pytest.mark.parametrize("damage", ["checksum", "value's size", "record's size", "count"])
def test_a_damaged_batch_is_never_passed(damage):
    builder = MemoryRecordsBuilder(2, 0, 1 << 20)
    builder.append(1, None, b"value")
    builder.close()
    good, bad = bytes(builder.buffer()), bytearray(builder.buffer())
    struct.pack_into(">q", bad, 0, 1)
    body = DefaultRecordBatch.HEADER_STRUCT.size
    bad[{"checksum": -2, "value's size": body + 5, "record's size": body, "count": body - 1}[damage]] += 2
    polls = takes(PartitionRecords, good + (bytes(bad) if damage == "checksum" else sealed(bad)), 0, 10)
    assert next(polls) == ([[0, 1, b"value", 5]], 1)
    with pytest.raises(errors.CorruptRecordError):
        next(polls)
