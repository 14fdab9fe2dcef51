"""Events: their JSON form, their limits, and the checks that every way in shares."""

import json
import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from time import time_ns
from typing import Any, Literal, NamedTuple

import msgspec

from rfrec.errors import BadRequest, TooLarge
from rfrec.kinds import ACTION_KINDS, ACTIONS, op_of
from rfrec.scale import Scale

MAX_ID_BYTES = 256
MAX_TAGS = 100
MAX_GROUPS = 16
MAX_TITLE_BYTES = 1024
MAX_RECORD_BYTES = 8 << 20
MAX_RECORD_EVENTS = 100_000
MAX_NESTING = 100
MAX_TIME = (1 << 44) - 1
CLOCK_TOLERANCE = 60_000
"""Senders refuse a time that is more than this many milliseconds ahead of their clock.

It would be cut back to the time of its record, so the event would count as newer each time that it is sent.
"""

# A timestamp below the bound is in this many milliseconds. Above the last, it is in nanoseconds.
SECONDS_BELOW, MILLISECONDS_BELOW, MICROSECONDS_BELOW = 10**11, 10**14, 10**17

_RATING_TYPES = frozenset({int, float, str})
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
# Possessive, or a long run of digits would take quadratic time to refuse.
_NUMBER = re.compile(r"\s*+[-+]?(\d++\.?+\d*+|\.\d++)([eE][-+]?\d++)?\s*+", re.ASCII)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Op(NamedTuple):
    """A kind of event: the fields that it needs, and what it changes in the store."""

    fields: tuple[str, ...]
    changes: Literal["ledger", "marker", "flag", "tags", "description", "cutoff"]
    clears: bool = False
    """Whether it takes back what another op has set."""


OPS: dict[str, Op] = {
    "rate": Op(("user", "item", "rating"), "ledger"),
    "retract": Op(("user", "item"), "ledger", clears=True),
    "forget": Op(("user",), "marker"),
    "hide": Op(("item",), "flag"),
    "show": Op(("item",), "flag", clears=True),
    "tag": Op(("item", "tags"), "tags"),
    **dict.fromkeys(ACTIONS, Op(("user", "item"), "ledger")),
    "undo": Op(("user", "item", "action"), "ledger", clears=True),
    "describe": Op(("item",), "description"),
    "prune": Op(("timestamp",), "cutoff"),
}


class Fields(msgspec.Struct, gc=False, omit_defaults=True):
    """An event as it is sent. Each field is checked only if the event's `op` uses it."""

    op: Any = None
    user: Any = None
    item: Any = None
    rating: Any = None
    tags: Any = None
    timestamp: Any = None
    action: Any = None
    title: Any = None
    groups: Any = None


class Event(msgspec.Struct, gc=False):
    """A checked event. What its op does not use is empty."""

    op: str
    user: str = ""
    item: str = ""
    kind: int = 0
    """The rating's level, or the action, also for an `undo`. See `rfrec.kinds`."""
    time: int = 0
    """In Unix milliseconds. It is the record's time unless the event `is_timed`."""
    tags: list[str] | None = None
    is_timed: bool = True
    title: str | None = None
    """None leaves the title as it is, and an empty one clears it."""
    groups: dict[str, list[str]] | None = None

    @property
    def key(self) -> str:
        """Events with one key go to one partition, and keep their order."""
        return self.user or self.item


class Rejection(NamedTuple):
    cause: str
    source: bytes | None
    """The event's own JSON if its record could be split into events, and otherwise the record."""


def check_id(value: object, field: str) -> str:
    """An id as text: `196` and `"196"` are the same id."""
    if type(value) is int:
        value = str(value)
    elif value is None:
        raise BadRequest(f"{field} is missing")
    elif not isinstance(value, str):
        raise BadRequest(f"{field} must be a string or an integer, not {_shown(value)}")
    size = _utf8_size(value, field)
    if size > MAX_ID_BYTES:
        raise TooLarge(f"{field} has {size:,} bytes, and an id may have at most {MAX_ID_BYTES}")
    if not size:
        raise BadRequest(f"{field} is empty")
    return value


def check_tags(value: object) -> list[str]:
    if not isinstance(value, list):
        raise BadRequest("tags is missing" if value is None else f"tags must be a list, not {_shown(value)}")
    if len(value) > MAX_TAGS:
        raise TooLarge(f"there are {len(value):,} tags, and an item may have at most {MAX_TAGS}")
    return list(dict.fromkeys(check_id(tag, "a tag") for tag in value))


def check_description(title: object, groups: object) -> tuple[str | None, dict[str, list[str]] | None]:
    """A group that is null counts as not given."""
    if title is not None:
        if not isinstance(title, str):
            raise BadRequest(f"title must be a string, not {_shown(title)}")
        if (size := _utf8_size(title, "title")) > MAX_TITLE_BYTES:
            raise TooLarge(f"title has {size:,} bytes, and may have at most {MAX_TITLE_BYTES:,}")
    groups = {} if groups is None else groups
    if not isinstance(groups, dict):
        raise BadRequest(f'groups must be an object such as {{"genre": ["drama"]}}, not {_shown(groups)}')
    if len(groups) > MAX_GROUPS:
        raise TooLarge(f"there are {len(groups):,} groups, and an event may have at most {MAX_GROUPS}")
    checked = {
        check_id(name, "a group's name"): check_tags(tags)
        for name, tags in groups.items()
        if tags is not None
    }
    if title is None and not checked:
        raise BadRequest("title and groups are both missing")
    return title, checked or None


def _utf8_size(text: str, field: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise BadRequest(f"{field} is not valid UTF-8") from None


def milliseconds(timestamp: object) -> int:
    """Unix milliseconds from ISO 8601, or from Unix time in the unit that its size suggests.

    >>> [milliseconds(time) for time in (1700000000, "1700000000000000", "2023-11-14T22:13:20")]
    [1700000000000, 1700000000000, 1700000000000]
    """
    number = timestamp
    if type(number) is int and 0 <= number < MILLISECONDS_BELOW:
        return number * 1000 if number < SECONDS_BELOW else number
    if isinstance(timestamp, str):
        try:
            if _NUMBER.fullmatch(timestamp):
                number = int(timestamp) if timestamp.isdecimal() else float(timestamp)
            else:
                moment = datetime.fromisoformat(timestamp.strip())
                elapsed = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
                if elapsed >= 0:
                    return elapsed
                number = elapsed
        except (ValueError, OverflowError):
            pass
    if not (type(number) is int or (type(number) is float and math.isfinite(number))):
        raise BadRequest(f"timestamp {_shown(timestamp)} is neither Unix time nor ISO 8601")
    if number < 0:
        raise BadRequest(f"timestamp {_shown(timestamp)} is before 1970")
    if number < SECONDS_BELOW:
        # Rounding to microseconds first keeps 1.001 from becoming 1000.9999 milliseconds.
        return round(number * 1_000_000) // 1000
    return int(number) // (
        1 if number < MILLISECONDS_BELOW else 1000 if number < MICROSECONDS_BELOW else 10**6
    )


def timestamp_of(time: int) -> int | str:
    """The inverse of `milliseconds`. Before March 1973 it is a date, as the number would read as seconds."""
    if time >= SECONDS_BELOW:
        return time
    return (_EPOCH + timedelta(milliseconds=time)).isoformat(timespec="milliseconds")


def encode(events: Iterable[Event], scale: Scale) -> list[bytes]:
    """Each event as JSON.

    >>> encode([Event("rate", "alice", "I3", kind=3, is_timed=False)], Scale.parse("1:5"))
    [b'{"user":"alice","item":"I3","rating":4}']
    """
    ratings = list(map(msgspec.Raw, scale.labels))
    return [
        _encode_event(
            Fields(
                None if (is_rating := event.op == "rate") else event.op,
                event.user or None,
                event.item or None,
                ratings[event.kind] if is_rating else None,
                event.tags,
                timestamp_of(event.time) if event.is_timed else None,
                op_of(event.kind) if event.op == "undo" else None,
                event.title,
                event.groups,
            )
        )
        for event in events
    ]


def check_nesting(text: bytes, flat_objects: int = 0) -> None:
    """Refuse JSON that nests past the limit. Knowing of objects side by side usually saves the scan."""
    if len(text) > MAX_NESTING and text.count(b"[") + text.count(b"{") - flat_objects >= MAX_NESTING:
        brackets = _STRING.sub(b"", text).translate(None, _NOT_BRACKETS)
        if any(depth > MAX_NESTING for depth in accumulate(1 if sign in b"[{" else -1 for sign in brackets)):
            raise TooLarge(f"the JSON nests more than {MAX_NESTING} deep")


class EventChecker:
    """Checks events against one scale."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self._levels: dict[object, int] = {float(label): level for level, label in enumerate(scale.labels)}
        self._levels |= {label: level for level, label in enumerate(scale.labels)}

    def check(self, fields: Fields, record_time: int) -> Event:
        op, user, item, rating, time = fields.op, fields.user, fields.item, fields.rating, fields.timestamp
        is_timed = time is not None
        if not is_timed or (time := milliseconds(time)) > record_time:
            time = record_time
        is_rating = op is None or op == "rate"
        if not is_rating and (not isinstance(op, str) or op not in OPS):
            raise BadRequest(f"op {_shown(op)} is unknown; use one of {', '.join(OPS)}")
        if is_rating or op in ACTION_KINDS:
            # Nearly every event comes this way, so what is plainly valid is spared the calls.
            if not (type(user) is str and 0 < len(user) <= MAX_ID_BYTES and user.isascii()):
                user = check_id(user, "user")
            if not (type(item) is str and 0 < len(item) <= MAX_ID_BYTES and item.isascii()):
                item = check_id(item, "item")
            if not is_rating:
                return Event(op, user, item, ACTION_KINDS[op], time, None, is_timed)
            level = self._levels.get(rating) if type(rating) in _RATING_TYPES else None
            level = self._level(rating) if level is None else level
            return Event("rate", user, item, level, time, None, is_timed)
        event, needed = Event(op, time=time, is_timed=is_timed), OPS[op].fields
        if "user" in needed:
            event.user = check_id(user, "user")
        if "item" in needed:
            event.item = check_id(item, "item")
        if "tags" in needed:
            event.tags = check_tags(fields.tags)
        if "action" in needed:
            if fields.action not in ACTIONS:
                raise BadRequest(f"action {_shown(fields.action)} is not one of {', '.join(ACTIONS)}")
            event.kind = ACTION_KINDS[fields.action]
        if "timestamp" in needed and not is_timed:
            raise BadRequest("timestamp is missing")
        if OPS[op].changes == "description":
            event.title, event.groups = check_description(fields.title, fields.groups)
        return event

    def check_outgoing(self, event: object) -> Event:
        """Check an event that is about to be sent, and so has no record yet."""
        checked = self.check(fields := fields_of(event), MAX_TIME)
        if checked.is_timed and checked.time > time_ns() // 10**6 + CLOCK_TOLERANCE:
            raise BadRequest(
                f"timestamp {_shown(fields.timestamp)} is in the future; a time with no zone is read as UTC"
            )
        return checked

    def decode_singles(self, values: list[Any], record_times: list[int]) -> list[Event] | None:
        """The events of records that each hold one short, good event, as most do. None if any is not so."""
        try:
            # No limit can be passed in so few bytes.
            if max(map(len, values)) <= 2 * MAX_NESTING:
                return list(map(self.check, map(_decode_event, values), record_times))
        except (ValueError, TypeError):
            pass
        return None

    def decode_record(self, value: bytes | None, record_time: int) -> list[Event | Rejection]:
        """One outcome for each event of a record, or one rejection if it cannot be split into events."""
        try:
            if value is not None and len(value) <= MAX_RECORD_BYTES:
                decoded = _decode_record(value)
                events = decoded if isinstance(decoded, list) else [decoded]
                if len(events) <= MAX_RECORD_EVENTS:
                    check_nesting(value, len(events))
                    return [self.check(fields, record_time) for fields in events]
        except (ValueError, RecursionError):
            pass
        try:
            parsed = _parse_leniently(value)
        except BadRequest as error:
            return [Rejection(str(error), value)]
        if isinstance(parsed, list):
            return [self._outcome(event, record_time) for event in parsed]
        outcome = self._outcome(parsed, record_time)
        return [outcome._replace(source=value) if isinstance(outcome, Rejection) else outcome]

    def _outcome(self, event: object, record_time: int) -> Event | Rejection:
        try:
            return self.check(fields_of(event), record_time)
        except BadRequest as error:
            return Rejection(str(error), json.dumps(event).encode())

    def _level(self, rating: Any) -> int:
        if type(rating) in (int, float) or (type(rating) is str and _NUMBER.fullmatch(rating)):
            return self.scale.level(rating)
        raise BadRequest(
            "rating is missing" if rating is None else f"rating {_shown(rating)} is not a number"
        )


_encode_event = msgspec.json.Encoder().encode
_decode_event = msgspec.json.Decoder(Fields).decode
_decode_record = msgspec.json.Decoder(Fields | list[Fields]).decode


def fields_of(event: object) -> Fields:
    if not isinstance(event, dict):
        raise BadRequest(f"an event must be a JSON object, not {_shown(event)}")
    return Fields(*map(event.get, Fields.__struct_fields__))


def _parse_leniently(value: bytes | None) -> object:
    """Parse so that a NaN or a stray byte spoils only its own event, or name the whole record's fault."""
    if value is None:
        raise BadRequest("the record's value is null")
    if len(value) > MAX_RECORD_BYTES:
        raise TooLarge(f"the record is too long: it may have at most {MAX_RECORD_BYTES:,} bytes")
    check_nesting(value)
    try:
        parsed = json.loads(value.decode("utf-8-sig", "surrogateescape"))
    except ValueError as error:
        is_text = value.decode(errors="ignore").encode() == value
        raise BadRequest(f"the record is not valid {f'JSON: {error}' if is_text else 'UTF-8'}") from None
    if isinstance(parsed, list) and len(parsed) > MAX_RECORD_EVENTS:
        raise TooLarge(f"the record has {len(parsed):,} events, and may have at most {MAX_RECORD_EVENTS:,}")
    return parsed


def _shown(value: object) -> str:
    return f"{json.dumps(value, default=repr):.40}"
