"""Kafka Connect's JSON: an optional schema wrapper, and decimals and dates that need it to be read."""

import json
from binascii import a2b_base64
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import msgspec

from rfrec.errors import BadRequest
from rfrec.events import MAX_RECORD_BYTES, check_nesting

DECIMAL = "org.apache.kafka.connect.data.Decimal"
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
SECONDS_PER_DAY = 86_400

Object = dict[str, Any]


class _Wrapper(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: msgspec.Raw


class _Schema:
    """What a schema says that its payload does not."""

    def __init__(self, schema: Any) -> None:
        self.decoders: dict[str, Callable[[Any], Any]] = {}
        self.defaults: Object = {}
        """The default of each nullable column that has one, of the row after the change in an envelope."""
        for field in schema.get("fields", ()) if isinstance(schema, dict) else ():
            name = field["field"]
            if field.get("name") == DECIMAL:
                self.decoders[name] = partial(_decimal, scale=int(field["parameters"]["scale"]))
            elif field.get("name") in DATES:
                self.decoders[name] = lambda days: days * SECONDS_PER_DAY if type(days) is int else days
            elif "fields" in field:
                inner = _Schema(field)
                if inner.decoders:
                    self.decoders[name] = inner.decode
                if name == "after":
                    self.defaults |= inner.defaults
            if field.get("optional") and field.get("default") is not None:
                self.defaults |= self.decode({name: field["default"]})

    def decode(self, value: Any) -> Any:
        if isinstance(value, dict):
            for name, decode in self.decoders.items():
                if name in value:
                    value[name] = decode(value[name])
        return value


_decode_wrapper = msgspec.json.Decoder(_Wrapper).decode
_recent_heads: deque[tuple[bytes, bytes]] = deque(maxlen=8)


def parse(value: bytes) -> tuple[Any, Object]:
    """A record's JSON without its wrapper, and the defaults of its nullable columns if it had one."""
    if len(value) > MAX_RECORD_BYTES:
        raise BadRequest(f"the record has {len(value):,} bytes, and may have at most {MAX_RECORD_BYTES:,}")
    try:
        text, payload = _unwrap(value)
    except (ValueError, RecursionError):
        message = _json(value)
        if not (isinstance(message, dict) and message.keys() == {"schema", "payload"}):
            return message, {}
        text, payload = json.dumps(message["schema"]).encode(), message["payload"]
    try:
        schema = _schema(text)
        return schema.decode(payload), schema.defaults
    except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError):
        raise BadRequest("the payload does not match the schema that comes with it") from None


def _unwrap(value: bytes) -> tuple[bytes, Any]:
    """The schema as text, and the payload. A schema is most of a record, and the same in the next one."""
    for head, text in _recent_heads:
        if value.startswith(head) and value.endswith(b"}"):
            return text, _json(value[len(head) : -1])
    wrapper = _decode_wrapper(value)
    text = bytes(wrapper.schema)
    if value.startswith(head := b'{"schema":%b,"payload":' % text):
        _recent_heads.appendleft((head, text))
    return text, _json(bytes(wrapper.payload))


@lru_cache(16)
def _schema(text: bytes) -> _Schema:
    return _Schema(_json(text))


def _json(value: bytes) -> Any:
    check_nesting(value)
    try:
        return msgspec.json.decode(value)
    except ValueError:
        pass
    try:
        # Slower, but a NaN or a byte order mark does not spoil the record.
        return json.loads(value.decode("utf-8-sig"))
    except ValueError as error:
        if value.startswith(b"\0"):
            cause = "the record starts with a schema registry's zero byte"
        else:
            cause = f"the record is not JSON in UTF-8 ({error})"
        raise BadRequest(
            f"{cause}; Avro and Protobuf are not supported, so have the source write plain JSON "
            "(in Kafka Connect, value.converter=org.apache.kafka.connect.json.JsonConverter)"
        ) from None


def variable_decimal(value: Object) -> Any:
    """A NUMERIC column with no declared scale carries its own, so it needs no schema."""
    if len(value) == 2 and isinstance(value.get("scale"), int) and isinstance(value.get("value"), str):
        with suppress(ValueError, ArithmeticError):
            return _decimal(value["value"], value["scale"])
    return value


def _decimal(text: Any, scale: int) -> Any:
    """Base64 of a big-endian two's complement integer, whose last `scale` digits are the fraction.

    >>> _decimal("LQ==", 1), _decimal("/wY=", 2), _decimal("AMQ=", 0)
    (4.5, -2.5, 196)
    """
    if not isinstance(text, str):
        return text
    unscaled = int.from_bytes(a2b_base64(text, strict_mode=True), signed=True)
    return unscaled if scale == 0 else float(f"{unscaled}e{-scale}")
