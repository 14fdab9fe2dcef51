"""Has kafka-python end a poll at a number of unpacked bytes, and read each record with less work.

The client still checks each batch, and leaves out aborted transactions and their markers.
"""

from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any

import msgspec
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from rfrec.stream.internals.unpacking import pieces

BYTES_PER_POLL = 2 << 20


class Record(msgspec.Struct, gc=False):
    """What rfrec needs of the client's own record, under the same names."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    serialized_value_size: int
    size: int
    packed_headers: bytes

    @property
    def headers(self) -> list[tuple[str, bytes | None]]:
        packed, fields = self.packed_headers, list[Any]()
        count, at = decode_varint(packed, 0)
        for _ in range(2 * count):
            size, start = decode_varint(packed, at)
            at = start + max(size, 0)
            fields.append(packed[start:at] if size >= 0 else None)
        return [(fields[at].decode(errors="replace"), fields[at + 1]) for at in range(0, len(fields), 2)]


def bound_polls(client: Any) -> None:
    """From now on, this client's `poll` ends with the record that takes it to `BYTES_PER_POLL`."""
    client._fetcher.__class__ = _BoundedFetcher


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    """To the client, one record that stands just before the batch and has the batch as its value."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        yield DefaultRecord(0, self.base_offset - 1, 0, 0, None, self, ())

    def __len__(self) -> int:
        return int(self.size_in_bytes)

    def records(self, partition: int) -> Iterator[Record]:
        left = self.records_count
        try:
            # Looking one piece ahead keeps back all of a usual batch if its count is wrong.
            for piece, following in pairwise(chain(pieces(self), [None])):
                records = self._parse(piece or b"", partition)
                left -= len(records)
                if left < 0 or (left and following is None):
                    raise ValueError("it does not hold as many records as it says")
                yield from records
        except (ValueError, IndexError) as error:
            raise errors.CorruptRecordError(f"The batch at {self.base_offset} is damaged: {error}") from None

    def _parse(self, piece: bytes, partition: int) -> list[Record]:
        first_offset, first_time = self.base_offset, self.first_timestamp
        append_time = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else None
        records, end, last = [], 0, len(piece)
        while end < last:
            whole, at = decode_varint(piece, end)
            end = at + whole
            time, at = decode_varint(piece, at + 1)  # After a byte of attributes.
            offset, at = decode_varint(piece, at)
            size, at = decode_varint(piece, at)
            key = piece[at : (at := at + size)] if size >= 0 else None
            size, at = decode_varint(piece, at)
            value = piece[at : (at := at + size)] if size >= 0 else None
            if at >= end or end > last:
                raise ValueError("a value runs past its record")
            time = first_time + time if append_time is None else append_time
            records.append(
                Record(partition, first_offset + offset, time, key, value, size, whole, piece[at:end])
            )
        return records


class _Batches:
    """The batches of a fetch, each as a `_Batch`."""

    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if type(batch) is DefaultRecordBatch and not batch.is_control_batch:
            batch.__class__ = _Batch
        return batch


class PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """What one fetch brought of one partition. `take` stops once `bytes_read` reaches `byte_limit`."""

    byte_limit = float("inf")

    def take(self, n: int | None = None) -> list[Any]:
        self._maybe_raise_next_inline_exception()
        records = []
        try:
            for record in islice(self.record_iterator, n):
                records.append(record)
                if self.bytes_read >= self.byte_limit:
                    break
        except Exception as error:
            if not records:
                raise
            # The position is already past these records, so they go out first.
            self._next_inline_exception = error
        return records

    def _unpack_records(self, place: Any, batches: Any, *deserializers: Any) -> Iterator[Any]:
        for found in super()._unpack_records(place, _Batches(batches), *deserializers):
            if type(found.value) is not _Batch:  # The formats before Kafka 0.11 come record by record.
                yield found
                continue
            for record in found.value.records(place.partition):
                self.next_fetch_offset = record.offset + 1
                self.bytes_read += record.size
                yield record


class _BoundedFetcher(Fetcher):  # type: ignore[misc]
    PartitionRecords = PartitionRecords

    def fetched_records(self, *arguments: Any, **options: Any) -> Any:
        self._room = BYTES_PER_POLL
        return super().fetched_records(*arguments, **options)

    def _append(self, drained: Any, part: Any, max_records: int, update_offsets: bool) -> int:
        part.byte_limit = part.bytes_read + self._room
        taken: int = super()._append(drained, part, max_records, update_offsets)
        self._room = part.byte_limit - part.bytes_read
        # The caller stops when it thinks that it has all the records that it asked for.
        return taken if self._room > 0 else max_records
