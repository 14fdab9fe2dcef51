"""The three RF-Rec schemes of Gedikli, Bagdat, Ge and Jannach (2011), on arrays.

The last axis of every `counts` and `frequencies` array is the level; the others broadcast.
The examples are Alice and item I3 from the paper's Table I.

>>> from rfrec.scale import DEFAULT_SCALE as scale
>>> alice, i3 = frequencies(np.array([[2, 0, 0, 1, 1], [2, 2, 0, 0, 1]]))
>>> (alice * i3).tolist()
[9, 4, 2, 2, 4]
>>> float(basic(alice * i3, scale)), float(weighted(alice * i3, scale)) == 51 / 21
(1.0, True)
>>> round(float(parameterized(weighted(alice, scale), weighted(i3, scale), 0.5, 0.5, scale)), 6)
2.722727
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfrec.scale import Scale

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]

DEFAULT_WEIGHT = 0.5


def frequencies(counts: Counts) -> Counts:
    """f(v) = count(v) + 1 + [v is the rounded mean]. A half rounds up; with no ratings f is all ones."""
    total, level_sum = _sums(counts)
    smoothing = _smoothing(counts.shape[-1])
    result: Counts = counts + smoothing[_rounded_mean(total, level_sum) - (total == 0)]
    return result


def weighted(frequencies: Counts, scale: Scale) -> Floats:
    """Σ f(v)·v / Σ f(v): equation 3 given f_user·f_item, and the user or item model (4) given one side."""
    total, level_sum = _sums(frequencies)
    return _mean_value(total, level_sum, scale)


def side_model(counts: Counts, scale: Scale) -> Floats:
    """`weighted(frequencies(counts))`, but quicker: it adds the sums of f's terms, and not the terms."""
    (total, level_sum), size = _sums(counts), counts.shape[-1]
    level_sum = level_sum + size * (size - 1) // 2 + _rounded_mean(total, level_sum)
    return _mean_value(total + size + (total > 0), level_sum, scale)


def basic(frequencies: Counts, scale: Scale) -> Floats:
    """The v with the largest f(v), equation 2. Ties go to the nearest to `weighted`, then to the lower."""
    levels = np.arange(len(scale))
    distance = np.abs(levels * frequencies.sum(axis=-1, keepdims=True) - (frequencies @ levels)[..., None])
    is_largest = frequencies == frequencies.max(axis=-1, keepdims=True)
    result: Floats = scale.values[np.where(is_largest, distance, np.iinfo(np.int64).max).argmin(axis=-1)]
    return result


def shift(scale: Scale) -> float:
    """What to add so that a scale with negative values starts at 1, without which Algorithm 1 diverges."""
    return float(1 - scale.low) if scale.low < 0 else 0.0


def parameterized(
    user_model: Floats,
    item_model: Floats,
    user_weight: Floats | float,
    item_weight: Floats | float,
    scale: Scale,
) -> Floats:
    """w_user·model_user + w_item·model_item, equation 5, clipped to the scale."""
    offset = shift(scale)
    total = user_weight * (user_model + offset) + item_weight * (item_model + offset) - offset
    return np.minimum(np.maximum(total, float(scale.low)), float(scale.high))


def _sums(counts: Counts) -> Any:
    """Σ count and Σ count·level, on the last axis. They are exact, so no answer depends on its batch.

    For one row they are Python's own numbers, which are many times quicker than numpy's.
    """
    sums = counts @ _ones_and_levels(counts.shape[-1])
    return sums.tolist() if sums.ndim == 1 else (sums[..., 0], sums[..., 1])


def _rounded_mean(total: Any, level_sum: Any) -> Any:
    """As a level, or 0 with no ratings."""
    return (level_sum + total // 2) // (total + (total == 0))


def _mean_value(total: Any, level_sum: Any, scale: Scale) -> Floats:
    result: Floats = (level_sum * float(scale.step) + total * float(scale.low)) / total
    return result


@cache
def _smoothing(size: int) -> Counts:
    """What f adds to the counts, for each rounded mean. The last row is for none."""
    return 1 + np.eye(size + 1, size, dtype=np.int64)


@cache
def _ones_and_levels(size: int) -> Counts:
    return np.vander(np.arange(size), 2, increasing=True)
