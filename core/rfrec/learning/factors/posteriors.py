"""The inner loop of the factors: one Bayesian linear regression for each user, or for each item."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfrec.formulas import Floats
from rfrec.learning.kernels.compiling import compiled
from rfrec.learning.kernels.sparse import SparseRows
from rfrec.learning.kernels.vectors import LINE, LOOK_AHEAD, WIDTH, add_scaled, load, prefetch, store
from rfrec.model import Float32s

BLOCK = 256
"""Ratings gathered for one matrix product. They fit the cache, however long a row is."""
LANES = 64
"""Regressions solved side by side. A small matrix does not vectorise by itself, but many of them do."""


class Side(NamedTuple):
    """The Gaussian posterior of each user or item: its means, and the diagonal of its covariance.

    Each row has the factors and then the bias.
    """

    means: Float32s
    variances: Float32s
    squared_errors: Floats
    """The expected sum of squared errors over each one's ratings."""

    @classmethod
    def empty(cls, members: int, factors: int) -> "Side":
        means, variances = np.zeros((2, members, factors + 1), dtype=np.float32)
        return cls(means, variances, np.zeros(members))


def empty_table(members: int, factors: int) -> Float32s:
    """Room for `regressors`."""
    return np.zeros((members, 2 * WIDTH * ((factors + 1) // WIDTH + 1)), dtype=np.float32)


@compiled
def regressors(side: Side, trust: Floats, table: Float32s, first: int, last: int) -> None:
    """What each of a range of members adds to the other side's regressions, in one row of `table`.

    The first half is its factors, 1 and minus its bias, times the root of its `trust`. The second half is
    their variances, times its `trust`. Zeros pad each half to whole vectors.
    """
    size = side.means.shape[1]
    factors, width = size - 1, table.shape[1] // 2
    for row in range(first, last):
        root = np.sqrt(trust[row])
        for factor in range(factors):
            table[row, factor] = side.means[row, factor] * root
            table[row, width + factor] = side.variances[row, factor] * trust[row]
        table[row, factors] = root
        table[row, size] = -side.means[row, factors] * root
        table[row, width + size] = side.variances[row, factors] * trust[row]


@compiled
def update(
    side: Side,
    rows: SparseRows,
    z: Float32s,
    table: Float32s,
    noise: Floats,
    precision: Floats,
    pulls: Float32s,
    start: int,
    end: int,
) -> Floats:
    """Replace the posteriors of a range of members. Returns the lower triangle of their summed covariances.

    `z` is each level's standardised value, `table` has the other side's `regressors`, and `noise` each row's
    noise precision. `precision` is the prior's, and `pulls` the range's prior means times that.
    """
    size = side.means.shape[1]
    moments = np.zeros((size + 1, size + 1, LANES), dtype=np.float32)
    system = np.zeros_like(moments)
    lane_noise = np.zeros(LANES, dtype=np.float32)
    errors = np.zeros(LANES, dtype=np.float32)
    covariance_sum = np.zeros((size, size))
    for first in range(start, end, LANES):
        lanes = min(LANES, end - first)
        _sum_moments(rows, first, lanes, z, table, moments)
        lane_noise[:lanes] = noise[first : first + lanes]
        for a in range(size):
            for b in range(a + 1):
                prior = np.float32(precision[a, b])
                for lane in range(lanes):
                    system[a, b, lane] = prior + lane_noise[lane] * moments[a, b, lane]
            for lane in range(lanes):
                pull = pulls[first - start + lane, a]
                system[size, a, lane] = pull + lane_noise[lane] * moments[size, a, lane]
        _solve(system, lanes)
        _squared_errors(system, moments, lanes, errors)
        for lane in range(lanes):
            side.squared_errors[first + lane] = max(errors[lane], 0)
            for a in range(size):
                side.means[first + lane, a] = system[size, a, lane]
                side.variances[first + lane, a] = -system[a, a, lane]
        for lane in range(lanes):
            for a in range(size):
                for b in range(a + 1):
                    covariance_sum[a, b] -= system[a, b, lane]
    return covariance_sum


@compiled
def _sum_moments(
    rows: SparseRows, first: int, lanes: int, z: Float32s, table: Float32s, moments: Float32s
) -> None:
    """For each lane, the lower triangle of the expected sum of x·xᵀ over its regression's rows x."""
    starts, others, levels = rows
    size, width = len(moments) - 1, table.shape[1] // 2
    block = np.empty((BLOCK, WIDTH), dtype=np.float32)
    tile = np.empty((WIDTH, WIDTH), dtype=np.float32)
    other_block, variances = np.empty_like(block), np.empty(WIDTH, dtype=np.float32)
    target = np.zeros(width, dtype=np.float32)
    target[size] = 1
    for lane in range(lanes):
        begin, end = np.int64(starts[first + lane]), np.int64(starts[first + lane + 1])
        # The triangle is summed in tiles that are one vector wide and high.
        for top in range(0, width, WIDTH):
            for left in range(0, top + 1, WIDTH):
                tile[:] = 0
                variances[:] = 0
                for start in range(begin, end, BLOCK):
                    count = min(BLOCK, int(end - start))
                    _gather(others, levels, start, count, z, table, size, target, left, block, variances)
                    if left == top:
                        _add_outer_products(block, block, count, tile)
                    else:
                        _gather(
                            others, levels, start, count, z, table, size, target, top, other_block, variances
                        )
                        _add_outer_products(other_block, block, count, tile)
                for a in range(min(WIDTH, size + 1 - top)):
                    for b in range(a + 1 if left == top else WIDTH):
                        moments[top + a, left + b, lane] = tile[a, b]
                    if left == top:
                        moments[top + a, top + a, lane] += variances[a]


@compiled
def _gather(
    others: NDArray[np.uint32],
    levels: NDArray[np.uint8],
    start: int,
    count: int,
    z: Float32s,
    table: Float32s,
    size: int,
    target: Float32s,
    column: int,
    block: Float32s,
    variances: Float32s,
) -> None:
    """Copy one vector of each of `count` regression rows into `block`, and add up their variances."""
    stride = table.shape[1]
    variance_sum, only_target = load(variances, 0), load(target, column)
    for entry in range(count):
        other = others[np.uint64(start + entry)]
        coming = others[np.uint64(min(start + entry + LOOK_AHEAD, len(others) - 1))]
        for line in range(0, 2 * WIDTH, LINE):
            prefetch(table, stride * coming + line)
        value = z[levels[np.uint64(start + entry)]] * table[other, np.uint64(size - 1)]
        store(block, entry * WIDTH, add_scaled(load(table, stride * other + column), only_target, value))
        variance_sum = add_scaled(variance_sum, load(table, stride * other + stride // 2 + column), 1)
    store(variances, 0, variance_sum)


@compiled
def _add_outer_products(down: Float32s, across: Float32s, count: int, total: Float32s) -> None:
    # Four rows of the total stay in registers while the blocks stream past.
    for a in range(0, WIDTH, 4):
        first, second = load(total, a * WIDTH), load(total, (a + 1) * WIDTH)
        third, fourth = load(total, (a + 2) * WIDTH), load(total, (a + 3) * WIDTH)
        for entry in range(count):
            row = load(across, entry * WIDTH)
            first = add_scaled(first, row, down[entry, a])
            second = add_scaled(second, row, down[entry, a + 1])
            third = add_scaled(third, row, down[entry, a + 2])
            fourth = add_scaled(fourth, row, down[entry, a + 3])
        store(total, a * WIDTH, first)
        store(total, (a + 1) * WIDTH, second)
        store(total, (a + 2) * WIDTH, third)
        store(total, (a + 3) * WIDTH, fourth)


@compiled
def _solve(system: Float32s, lanes: int) -> None:
    """Gauss-Jordan sweeps on lower triangles: [P; hᵀ] becomes [-P⁻¹; (P⁻¹h)ᵀ]."""
    size = len(system) - 1
    column = np.empty((size + 1, LANES), dtype=np.float32)
    scaled = np.empty_like(column)
    inverse = np.empty(LANES, dtype=np.float32)
    for pivot in range(size):
        for lane in range(lanes):
            inverse[lane] = np.float32(1) / system[pivot, pivot, lane]
        for a in range(size + 1):
            high, low = max(a, pivot), min(a, pivot)
            for lane in range(lanes):
                column[a, lane] = system[high, low, lane]
                scaled[a, lane] = system[high, low, lane] * inverse[lane]
        for a in range(size + 1):
            for b in range(min(a + 1, size)):
                for lane in range(lanes):
                    system[a, b, lane] -= column[a, lane] * scaled[b, lane]
        for a in range(size + 1):
            high, low = max(a, pivot), min(a, pivot)
            for lane in range(lanes):
                system[high, low, lane] = scaled[a, lane]
        for lane in range(lanes):
            system[pivot, pivot, lane] = -inverse[lane]


@compiled
def _squared_errors(solved: Float32s, moments: Float32s, lanes: int, errors: Float32s) -> None:
    """E[Σ(y - xᵀθ)²] from the moments alone, which spares a second pass over the ratings."""
    size = len(moments) - 1
    errors[:] = moments[size, size]
    for a in range(size):
        for lane in range(lanes):
            errors[lane] -= np.float32(2) * solved[size, a, lane] * moments[size, a, lane]
        for b in range(a + 1):
            times = np.float32(1 if a == b else 2)
            for lane in range(lanes):
                second_moment = solved[size, a, lane] * solved[size, b, lane] - solved[a, b, lane]
                errors[lane] += times * second_moment * moments[a, b, lane]
