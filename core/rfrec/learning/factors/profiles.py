"""Short descriptions of users and items from who rated what, whatever the ratings were.

They shape the priors of the factors: people who pick the same items start from the same taste, and items
with the same audience from the same character. That matters most where ratings are few.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rfrec.learning.kernels.compiling import compiled
from rfrec.learning.kernels.ranges import in_ranges
from rfrec.learning.kernels.sparse import SparseRows
from rfrec.learning.kernels.subspace import FLAT, whitening
from rfrec.learning.kernels.vectors import LINE, LOOK_AHEAD, prefetch
from rfrec.model import Float32s

DIRECTIONS = 48
ITERATIONS = 2
MEMBERS_PER_DIRECTION = 20
"""With fewer users or items than this for each direction, a prior would learn them by heart."""


class Profiles(NamedTuple):
    """The columns of `users` and `items` are uncorrelated, with mean 0 and variance 1, the strongest last.

    A user's profile is `origin` plus the sum of the `steps` of their n items over √n: a lookup can find it.
    """

    users: Float32s
    items: Float32s
    steps: Float32s
    origin: Float32s


def find_profiles(
    users: SparseRows, items: SparseRows, random: np.random.Generator, threads: int
) -> Profiles:
    """Subspace iteration on the matrix of who rated what, with busy users and popular items damped."""

    def sums(rows: SparseRows, table: Float32s, power: float) -> Float32s:
        result = np.zeros((len(rows.starts) - 1, table.shape[1]), dtype=np.float32)
        in_ranges(partial(_sums, rows, table, _sizes(rows) ** power, result), rows.starts, threads)
        return result

    def whitened(rows: SparseRows, points: Float32s, power: float) -> Float32s:
        points = points @ whitening(points, DIRECTIONS)
        points *= _sizes(rows)[:, None] ** power
        return points

    steps = random.standard_normal((len(items.starts) - 1, DIRECTIONS), dtype=np.float32)
    steps *= _sizes(items)[:, None] ** -0.25
    for _ in range(ITERATIONS):
        steps = sums(items, whitened(users, sums(users, steps, -0.5), -0.5), -0.25)
        steps = whitened(items, steps, -0.25)

    of_users = sums(users, steps, -0.5)
    of_items = sums(items, whitened(users, of_users, -0.25), -0.5)
    of_items /= max(of_items.std(), FLAT)
    of_items = np.column_stack([of_items, np.log(_sizes(items))])
    of_items, _, _ = _standardised(of_items)
    of_users, turn, centre = _standardised(of_users)
    return Profiles(of_users, of_items, steps @ turn, -centre @ turn)


def _sizes(rows: SparseRows) -> Float32s:
    return np.maximum(rows.sizes, 1).astype(np.float32)


def _standardised(points: Float32s) -> tuple[Float32s, Float32s, Float32s]:
    """Uncorrelated columns, the matrix that made them so, and the centre that was taken off first."""
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    points -= centre
    turn = whitening(points, min(len(points) // MEMBERS_PER_DIRECTION, DIRECTIONS))
    return points @ turn, turn, centre


@compiled
def _sums(rows: SparseRows, table: Float32s, scales: Float32s, sums: Float32s, first: int, last: int) -> None:
    for row in range(first, last):
        for entry in range(np.int64(rows.starts[row]), np.int64(rows.starts[row + 1])):
            other, coming = rows.others[entry], rows.others[min(entry + LOOK_AHEAD, len(rows.others) - 1)]
            for line in range(0, table.shape[1], LINE):
                prefetch(table, table.shape[1] * coming + line)
            for column in range(table.shape[1]):
                sums[row, column] += table[other, column]
        for column in range(table.shape[1]):
            sums[row, column] *= scales[row]
