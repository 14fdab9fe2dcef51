"""The factors of `latent`: variational-Bayes matrix factorisation that estimates its own priors.

    z(user, item) ~ N(bias_user + bias_item + factors_user · factors_item, 1 / (noise·trust_user))

Users and items take turns, and each turn gives every member of that side a Gaussian posterior in closed
form, as in Lim and Teh, "Variational Bayesian Approach to Movie Rating Prediction" (2007).
`docs/algorithms.md` has the whole model.
"""

from functools import partial
from typing import Any

import numpy as np

from rfrec.learning.factors import posteriors
from rfrec.learning.factors.posteriors import Side
from rfrec.learning.factors.profiles import find_profiles
from rfrec.learning.kernels.ranges import in_ranges
from rfrec.learning.kernels.sparse import SparseRows, by_user, transposed
from rfrec.learning.options import DEFAULT_OPTIONS, Options
from rfrec.model import Factors, Float32s
from rfrec.ratings import Ratings

FIXED_ROUNDS = 2
"""The priors and the noise keep their starting values for this many rounds."""
START_SPREAD = 0.1
START_PRECISION = 10.0
START_NOISE = 4.0
"""Hopeful on purpose. On small data a lower one shrinks the factors to 0 before they have found anything."""
START_STRENGTH = 2.0
"""The starting values count as this many observations, which keeps tiny and constant data finite."""
PROFILE_RIDGE = 10.0
TRUST_STRENGTH = 40.0
"""After this many ratings, a user's own scatter counts as much as everyone's."""
OVERSHOOT = 1.5
"""Alternating updates creep along a valley. Stepping past each one reaches the same end in fewer rounds."""


class _Group:
    """The users or the items: their posteriors, and a Gaussian prior whose mean is linear in the profile."""

    def __init__(self, rows: SparseRows, profiles: Float32s, factors: int) -> None:
        self.rows, self.profiles = rows, profiles
        self.side = Side.empty(len(profiles), factors)
        self.trust = np.ones(len(profiles))
        self.centre = np.zeros(factors + 1)
        self.slopes = np.zeros((profiles.shape[1], factors + 1))
        self.precision = START_PRECISION * np.eye(factors + 1)

    def update(
        self, other: "_Group", table: Float32s, z: Float32s, noise: float, overshoot: bool, threads: int
    ) -> None:
        """Replace the posteriors, and keep the sums that `estimate_prior` needs."""
        in_ranges(partial(posteriors.regressors, other.side, other.trust, table), other.rows.starts, threads)
        given = self.side, self.rows, z, table, noise * self.trust, self.precision
        slopes, centre = ((part @ self.precision).astype(np.float32) for part in (self.slopes, self.centre))

        def update_range(first: int, last: int) -> tuple[Any, ...]:
            means, profiles = self.side.means[first:last], self.profiles[first:last]
            before = means.copy()
            lower = posteriors.update(*given, profiles @ slopes + centre, first, last)
            if overshoot:
                means += (OVERSHOOT - 1) * (means - before)
            squares = means.T @ means + lower + np.tril(lower, -1).T
            return means.sum(axis=0, dtype=np.float64), profiles.T @ means, squares

        parts = zip(*in_ranges(update_range, self.rows.starts, threads), strict=True)
        self._sums: list[Any] = [np.sum(part, axis=0, dtype=np.float64) for part in parts]

    def estimate_prior(self) -> None:
        size, (total, products, squares) = len(self.trust), self._sums
        self.centre = total / size
        # The profiles' columns are orthogonal and have mean 0, so their ridge regression needs no solver.
        self.slopes = products / (size + PROFILE_RIDGE)
        scatter = squares - np.outer(total, self.centre) - products.T @ self.slopes
        scatter += START_STRENGTH / START_PRECISION * np.eye(len(scatter))
        self.precision = np.linalg.inv(scatter / (size + START_STRENGTH))


def fit_factors(ratings: Ratings, options: Options = DEFAULT_OPTIONS) -> Factors:
    """One row for each of `ratings.item_ids`. The same ratings always give the same factors."""
    scale, factors, random = ratings.scale, options.factors, np.random.default_rng(0)
    shares = ratings.item_counts().sum(axis=0) / len(ratings)
    mean = float(shares @ scale.values)
    spread = float(np.sqrt(shares @ (scale.values - mean) ** 2)) or float(scale.step)
    z = ((scale.values - mean) / spread).astype(np.float32)

    user_rows = by_user(ratings)
    item_rows = transposed(user_rows, len(ratings.item_ids))
    profiles = find_profiles(user_rows, item_rows, random, options.threads)
    users, items = _Group(user_rows, profiles.users, factors), _Group(item_rows, profiles.items, factors)
    start, strongest = items.side.means[:, :factors], profiles.items[:, -factors:]
    start[:] = random.standard_normal(start.shape, dtype=np.float32)
    start[:, : strongest.shape[1]] = strongest
    start *= START_SPREAD

    noise, table = START_NOISE, posteriors.empty_table(max(len(users.trust), len(items.trust)), factors)
    for finished in range(options.rounds):
        estimating = finished >= FIXED_ROUNDS
        overshoot = estimating and finished < options.rounds - 1
        users.update(items, table, z, noise, overshoot, options.threads)
        if estimating:
            users.estimate_prior()
            errors = users.side.squared_errors
            users.trust = (TRUST_STRENGTH + user_rows.sizes) / (TRUST_STRENGTH + noise * errors)
        items.update(users, table, z, noise, overshoot, options.threads)
        if estimating:
            items.estimate_prior()
            errors = items.side.squared_errors
            noise = (len(ratings) + START_STRENGTH) / (errors.sum() + START_STRENGTH / START_NOISE)

    del table
    features, variances = items.side.means, items.side.variances
    biases = features[:, factors].copy()
    bias_variance = float(biases.var() + variances[:, factors].mean())
    features[:, factors], variances[:, factors] = 1, 0
    return Factors(
        mean=mean,
        spread=spread,
        features=features,
        variances=variances,
        biases=biases,
        leanings=profiles.steps @ users.slopes.astype(np.float32),
        prior_mean=users.centre + profiles.origin @ users.slopes,
        prior_precision=users.precision,
        noise_precision=float(noise),
        new_item_features=np.append(items.centre[:factors], 1),
        new_item_bias=float(items.centre[factors]),
        new_item_precision=1 / bias_variance,
    )
