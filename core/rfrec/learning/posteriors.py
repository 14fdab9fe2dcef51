"""The inner loop of the factors: one Bayesian linear regression for each user, or for each item."""

from typing import NamedTuple

import numpy as np

from rfrec.formulas import Floats
from rfrec.learning.compiling import compiled
from rfrec.learning.sparse import Rows
from rfrec.learning.vectors import LINE, LOOK_AHEAD, WIDTH, add_scaled, load, prefetch, store
from rfrec.model import Singles

FACTORS = WIDTH - 2
"""A row of a regression fills one vector: the factors, a 1 for the bias, and the target."""
SIZE = FACTORS + 1
"""The length of a user's or an item's means: its factors, then its bias."""
BLOCK = 256
"""Ratings gathered for one matrix product. They fit the cache, however long a row is."""
LANES = 64
"""Regressions solved side by side. A small matrix does not vectorise by itself, but many of them do."""


class Side(NamedTuple):
    """The Gaussian posterior of each user or item: its means, and the diagonal of its covariance."""

    means: Singles
    variances: Singles
    squared_errors: Floats
    """The expected sum of squared errors over each one's ratings."""
    covariance_sum: Floats

    @classmethod
    def empty(cls, size: int) -> "Side":
        means, variances = np.zeros((2, size, SIZE), dtype=np.float32)
        return cls(means, variances, np.zeros(size), np.zeros((SIZE, SIZE)))


@compiled
def regressors(side: Side, trust: Floats, table: Singles) -> None:
    """Fill `table` with what each member of a side adds to the other side's regressions, in one row.

    The first half is its factors, 1 and minus its bias, times the root of its `trust`. The second half is
    their variances, times its `trust`.
    """
    for row in range(len(table)):
        root = np.sqrt(trust[row])
        for factor in range(FACTORS):
            table[row, factor] = side.means[row, factor] * root
            table[row, WIDTH + factor] = side.variances[row, factor] * trust[row]
        table[row, FACTORS] = root
        table[row, WIDTH + FACTORS] = 0
        table[row, SIZE] = -side.means[row, FACTORS] * root
        table[row, WIDTH + SIZE] = side.variances[row, FACTORS] * trust[row]


@compiled
def update(
    side: Side, rows: Rows, z: Singles, table: Singles, noise: Floats, precision: Floats, pulls: Singles
) -> None:
    """Replace a side's posteriors, given the other side's `regressors`.

    `z` is each level's standardised value, `noise` each row's noise precision, `precision` the prior's,
    and `pulls` each row's prior mean times that precision.
    """
    size = len(side.means)
    moments = np.zeros((WIDTH, WIDTH, LANES), dtype=np.float32)
    system = np.zeros_like(moments)
    lane_noise = np.zeros(LANES, dtype=np.float32)
    errors = np.zeros(LANES, dtype=np.float32)
    side.covariance_sum[:] = 0
    for first in range(0, size, LANES):
        lanes = min(LANES, size - first)
        _sum_moments(rows, first, lanes, z, table, moments)
        lane_noise[:lanes] = noise[first : first + lanes]
        for a in range(SIZE):
            for b in range(a + 1):
                prior = np.float32(precision[a, b])
                for lane in range(lanes):
                    system[a, b, lane] = prior + lane_noise[lane] * moments[a, b, lane]
            for lane in range(lanes):
                system[SIZE, a, lane] = pulls[first + lane, a] + lane_noise[lane] * moments[SIZE, a, lane]
        _solve(system, lanes)
        _squared_errors(system, moments, lanes, errors)
        for lane in range(lanes):
            side.squared_errors[first + lane] = max(errors[lane], 0)
            for a in range(SIZE):
                side.means[first + lane, a] = system[SIZE, a, lane]
                side.variances[first + lane, a] = -system[a, a, lane]
        for lane in range(lanes):
            for a in range(SIZE):
                for b in range(a + 1):
                    side.covariance_sum[a, b] -= system[a, b, lane]
    for a in range(SIZE):
        for b in range(a):
            side.covariance_sum[b, a] = side.covariance_sum[a, b]


@compiled
def _sum_moments(rows: Rows, first: int, lanes: int, z: Singles, table: Singles, moments: Singles) -> None:
    """For each lane, the lower triangle of the expected sum of x·xᵀ over its regression's rows x."""
    starts, others, levels = rows
    block = np.empty((BLOCK, WIDTH), dtype=np.float32)
    total = np.empty((WIDTH, WIDTH), dtype=np.float32)
    variances = np.empty(WIDTH, dtype=np.float32)
    target = np.zeros(WIDTH, dtype=np.float32)
    target[SIZE] = 1
    for lane in range(lanes):
        end = np.int64(starts[first + lane + 1])
        total[:] = 0
        variances[:] = 0
        variance_sum, only_target = load(variances, 0), load(target, 0)
        for start in range(np.int64(starts[first + lane]), end, BLOCK):
            count = min(BLOCK, int(end - start))
            for entry in range(count):
                other = others[np.uint64(start + entry)]
                coming = others[np.uint64(min(start + entry + LOOK_AHEAD, len(others) - 1))]
                for line in range(0, 2 * WIDTH, LINE):
                    prefetch(table, 2 * WIDTH * coming + line)
                value = z[levels[np.uint64(start + entry)]] * table[other, FACTORS]
                store(block, entry * WIDTH, add_scaled(load(table, 2 * WIDTH * other), only_target, value))
                variance_sum = add_scaled(variance_sum, load(table, 2 * WIDTH * other + WIDTH), 1)
            _add_outer_products(block, count, total)
        store(variances, 0, variance_sum)
        for a in range(WIDTH):
            for b in range(a):
                moments[a, b, lane] = total[a, b]
            moments[a, a, lane] = total[a, a] + variances[a]


@compiled
def _add_outer_products(block: Singles, count: int, total: Singles) -> None:
    # Four rows of the total stay in registers while the block streams past.
    for a in range(0, WIDTH, 4):
        first, second = load(total, a * WIDTH), load(total, (a + 1) * WIDTH)
        third, fourth = load(total, (a + 2) * WIDTH), load(total, (a + 3) * WIDTH)
        for entry in range(count):
            row = load(block, entry * WIDTH)
            first = add_scaled(first, row, block[entry, a])
            second = add_scaled(second, row, block[entry, a + 1])
            third = add_scaled(third, row, block[entry, a + 2])
            fourth = add_scaled(fourth, row, block[entry, a + 3])
        store(total, a * WIDTH, first)
        store(total, (a + 1) * WIDTH, second)
        store(total, (a + 2) * WIDTH, third)
        store(total, (a + 3) * WIDTH, fourth)


@compiled
def _solve(system: Singles, lanes: int) -> None:
    """Gauss-Jordan sweeps on lower triangles: [P; hᵀ] becomes [-P⁻¹; (P⁻¹h)ᵀ]."""
    column = np.empty((WIDTH, LANES), dtype=np.float32)
    scaled = np.empty_like(column)
    inverse = np.empty(LANES, dtype=np.float32)
    for pivot in range(SIZE):
        for lane in range(lanes):
            inverse[lane] = np.float32(1) / system[pivot, pivot, lane]
        for a in range(WIDTH):
            high, low = max(a, pivot), min(a, pivot)
            for lane in range(lanes):
                column[a, lane] = system[high, low, lane]
                scaled[a, lane] = system[high, low, lane] * inverse[lane]
        for a in range(WIDTH):
            for b in range(min(a + 1, SIZE)):
                for lane in range(lanes):
                    system[a, b, lane] -= column[a, lane] * scaled[b, lane]
        for a in range(WIDTH):
            high, low = max(a, pivot), min(a, pivot)
            for lane in range(lanes):
                system[high, low, lane] = scaled[a, lane]
        for lane in range(lanes):
            system[pivot, pivot, lane] = -inverse[lane]


@compiled
def _squared_errors(solved: Singles, moments: Singles, lanes: int, errors: Singles) -> None:
    """E[Σ(y - xᵀθ)²] from the moments alone, which spares a second pass over the ratings."""
    errors[:] = moments[SIZE, SIZE]
    for a in range(SIZE):
        for lane in range(lanes):
            errors[lane] -= np.float32(2) * solved[SIZE, a, lane] * moments[SIZE, a, lane]
        for b in range(a + 1):
            times = np.float32(1 if a == b else 2)
            for lane in range(lanes):
                second_moment = solved[SIZE, a, lane] * solved[SIZE, b, lane] - solved[a, b, lane]
                errors[lane] += times * second_moment * moments[a, b, lane]
