"""The item side of a learned model: what a lookup worker holds in memory. Any part may be missing."""

from __future__ import annotations

import io
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import count, repeat
from typing import IO, Any, get_args, get_type_hints

import msgspec
import numpy as np
from numpy.typing import NDArray

from rfrec.formulas import Floats
from rfrec.pacing import pause

Float32s = NDArray[np.float32]

VECTOR_LENGTH = 127
"""Of each of the blend's vectors, unless it is 0."""

_SLICE = 5_000
"""Ids are decoded and indexed this many at a time, so that a thread loading a model does not stall others."""


@dataclass(frozen=True, eq=False)
class Factors:
    """What `latent` needs. A standardised rating is z = (rating - mean) / spread ≈ bias + features · θ.

    The last feature is always 1, with variance 0, so the last entry of a user's vector θ is their bias.
    Given the features X, biases b, variances V and leanings L of the n items that a user rated z, θ solves

        (prior_precision + noise_precision·(XᵀX + diag(ΣV))) θ
            = prior_precision·(prior_mean + ΣL/√n) + noise_precision·Xᵀ(z - b)

    The leanings say what choosing an item tells about a user, whatever they then gave it.

    An item with no row has `new_item_features`, no leaning, and a Gaussian bias of mean `new_item_bias`
    and precision `new_item_precision`, which its live counts then move.
    """

    mean: float
    spread: float
    features: Float32s
    variances: Float32s
    biases: Float32s
    prior_mean: Floats
    prior_precision: Floats
    noise_precision: float
    new_item_features: Floats
    new_item_bias: float
    new_item_precision: float
    leanings: Float32s | None = None
    rated: NDArray[np.bool_] | None = None
    """Which rows had a rating, if not all did. The others hold the values of an item with no row."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Weighted links between items, as compressed sparse rows of bounded length.

    Having taken up the item in row j adds `weights[k]` to the sum for the item in row `items[k]`, for each k
    from `starts[j]` up to `starts[j + 1]`.
    """

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    weights: Float32s
    make_lists: bool = True
    """False if `personal` by these alone was clearly worse than `popular`."""


@dataclass(frozen=True, eq=False)
class Network:
    """Turns an item's signals s into a score:

    x     = (clip(s, lows, highs) - centres)·scales
    score = linear·x + output·max(hidden·x + biases, 0)
    """

    lows: Float32s
    highs: Float32s
    centres: Float32s
    scales: Float32s
    hidden: Float32s
    biases: Float32s
    output: Float32s
    linear: Float32s


@dataclass(frozen=True, eq=False)
class Blend:
    """What `personal` learns from the order of events. Times are in Unix milliseconds."""

    follows: Neighbours
    precedes: Neighbours
    source_vectors: NDArray[np.int8]
    target_vectors: NDArray[np.int8]
    """An item's target vector is near the source vectors of those that it follows."""
    counts: NDArray[np.int32]
    first_times: NDArray[np.int64]
    busy_time: int
    """The latest time, but for a few stray events."""
    network: Network | None = None
    """None only while the learner is at work."""


@dataclass(frozen=True, eq=False)
class Model:
    """One version of what was learned about items.

    Every part has one row for each of `item_ids`: the items that had a rating or an action, in byte order."""

    version: str
    item_ids: list[str]
    item_weights: Floats | None = None
    factors: Factors | None = None
    neighbours: Neighbours | None = None
    blend: Blend | None = None
    _index: dict[str, int] | None = field(default=None, init=False, repr=False)

    @property
    def index(self) -> dict[str, int]:
        if self._index is None:
            index: dict[str, int] = {}
            for start in range(0, len(self.item_ids), _SLICE):
                index.update(zip(self.item_ids[start : start + _SLICE], count(start)))
                pause()
            object.__setattr__(self, "_index", index)
            return index
        return self._index

    def rows(self, items: Iterable[str]) -> NDArray[np.intp]:
        """The row of each item, or -1 for one that the model has not seen."""
        return np.fromiter(map(self.index.get, items, repeat(-1)), dtype=np.intp)

    def to_bytes(self) -> memoryview:
        """A NumPy archive of plain arrays. Each carries a checksum, and none can run code when loaded."""
        slices = [self.item_ids[start : start + _SLICE] for start in range(0, len(self.item_ids), _SLICE)]
        lines = b"\n".join(map(msgspec.json.encode, [self.version, *slices]))
        arrays: dict[str, Any] = {"names": np.frombuffer(lines, dtype=np.uint8)}
        for part in _PARTS:
            arrays |= {name: _narrowed(array) for name, array in arrays_of(getattr(self, part), part).items()}
        archive = io.BytesIO()
        np.savez(archive, **arrays)
        return archive.getbuffer()

    @classmethod
    def read(cls, file: IO[bytes]) -> Model:
        """The inverse of `to_bytes`."""
        with np.load(file, allow_pickle=False) as archive:
            arrays = {
                name: _widened(value) if value.ndim else value.item() for name, value in archive.items()
            }

        def part(name: str, hint: Any) -> Any:
            kind: Any = next(filter(is_dataclass, [hint, *get_args(hint)]), None)
            if kind is None:
                return arrays.get(name)
            found = {key: part(f"{name}.{key}", inner) for key, inner in get_type_hints(kind).items()}
            present = {key: value for key, value in found.items() if value is not None}
            return kind(**present) if present else None

        first_line, *lines = arrays["names"].tobytes().split(b"\n")
        version, item_ids = msgspec.json.decode(first_line), []
        for line in lines:
            item_ids += msgspec.json.decode(line)
            pause()
        return cls(version, item_ids, **{name: part(name, hint) for name, hint in _PARTS.items()})


_PARTS = {
    name: hint
    for name, hint in get_type_hints(Model).items()
    if name not in ("version", "item_ids", "_index")
}


def arrays_of(value: Any, name: str) -> dict[str, NDArray[Any]]:
    """All the numbers in a part, by dotted names."""
    if not is_dataclass(value):
        return {} if value is None else {name: np.asarray(value)}
    inner = (arrays_of(getattr(value, entry.name), f"{name}.{entry.name}") for entry in fields(value))
    return {key: array for found in inner for key, array in found.items()}


def halved(values: Float32s) -> Float32s:
    """Rounded to half precision, in which `Model.to_bytes` then stores them."""
    return values.astype(np.float16).astype(np.float32)


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in fewer bytes. Integers keep their low bytes, in a field named after their type."""
    if array.dtype.kind == "i" and array.ndim == 1 and array.min(initial=0) == 0:
        size = int(array.max(initial=1)).bit_length() // 8 + 1
        return _low_bytes(array, size).copy().view([(array.dtype.str, np.uint8, (size,))]).ravel()
    with np.errstate(over="ignore"):
        halves = array.astype(np.float16) if array.dtype == np.float32 else array
    return halves if np.array_equal(halves, array) else array


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.names:
        (kind,) = array.dtype.names
        _low_bytes(whole := np.zeros(len(array), kind), array.itemsize)[:] = array[kind]
        return whole
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _low_bytes(integers: NDArray[Any], size: int) -> NDArray[np.uint8]:
    return integers[:, None].view(np.uint8)[:, :size]
