import numpy as np
import pytest

from rfrec.learning.factors import posteriors
from rfrec.learning.factors.fitting import fit_factors
from rfrec.learning.factors.posteriors import BLOCK, LANES, Side
from rfrec.learning.fit import fit
from rfrec.learning.holdout import Holdout
from rfrec.learning.kernels.sparse import SparseRows, starts_of
from rfrec.model import arrays_of
from rfrec.scale import Scale
from rfrec.scoring import schemes
from rfrec.scoring.user import UserState
from tests.learning.samples import TABLE_ONE_TRIPLES, as_events, as_ratings, tasteful, uniform


@pytest.mark.parametrize("factors", [5, 22, 23, 50])
def test_posteriors_equal_a_plain_bayesian_regression(factors):
    random = np.random.default_rng(1)
    sizes = np.array([0, 1, BLOCK, BLOCK + 1, 3 * BLOCK + 7, *random.integers(1, 40, LANES)])
    others = random.integers(0, 90, sizes.sum(), dtype=np.uint32)
    rows = SparseRows(starts_of(sizes), others, random.integers(0, 5, sizes.sum(), dtype=np.uint8))
    other, side = Side.empty(90, factors), Side.empty(len(sizes), factors)
    other.means[:] = random.normal(0, 0.3, other.means.shape)
    other.variances[:] = random.uniform(0, 0.05, other.means.shape)
    trust, noise = random.uniform(0.5, 2, 90), random.uniform(1, 3, len(sizes))
    precision = 10 * np.cov(random.normal(size=(factors + 1, 100)))
    z, pulls = np.linspace(-2, 2, 5, dtype=np.float32), random.standard_normal(side.means.shape, np.float32)

    posteriors.regressors(other, trust, table := posteriors.empty_table(90, factors), 0, 90)
    given = side, rows, z, table, noise, precision
    lower = posteriors.update(*given, pulls[:3], 0, 3) + posteriors.update(*given, pulls[3:], 3, len(sizes))

    covariance_sum = 0
    for row in range(len(sizes)):
        own = slice(rows.starts[row], rows.starts[row + 1])
        x, weights = other.means[others[own]].astype(float), trust[others[own]]
        y, x[:, factors] = z[rows.values[own]] - x[:, factors], 1
        *spreads, bias_spread = weights @ other.variances[others[own]]
        spread = np.diag([*spreads, 0])
        moments = (x.T * weights) @ x + spread
        covariance = np.linalg.inv(precision + noise[row] * moments)
        mean = covariance @ (pulls[row] + noise[row] * (weights * y) @ x)
        errors = (
            weights @ (y - x @ mean) ** 2 + mean @ spread @ mean + bias_spread + np.sum(covariance * moments)
        )
        np.testing.assert_allclose(side.means[row], mean, atol=1e-4)
        np.testing.assert_allclose(side.variances[row], np.diag(covariance), rtol=1e-3)
        assert side.squared_errors[row] == pytest.approx(errors, rel=1e-3)
        covariance_sum += covariance
    np.testing.assert_allclose(lower, np.tril(covariance_sum), atol=1e-4)


def held_out_rmses(triples, parts):
    holdout = Holdout(as_events(triples))
    fitted = fit(holdout.train, parts)
    errors = holdout.trial(fitted.model, fitted.user_weights).errors
    return {scheme: squares.mean() ** 0.5 for scheme, squares in errors.items()}


def test_factors_find_taste_that_the_weights_cannot():
    rmses = held_out_rmses(tasteful(400, 400), ["weights", "factors"])
    assert rmses["latent"] < 0.85 * rmses["parameterized"]


@pytest.mark.parametrize("shape", [(40, 60, 0.5), (300, 200, 0.05), (1500, 8, 0.4)])
def test_factors_find_no_taste_in_noise(shape):
    rmses = held_out_rmses(uniform(*shape), ["factors"])
    assert rmses["latent"] < 1.06 * rmses["unlearned"]


def test_the_same_ratings_give_the_same_factors():
    first, second = (fit_factors(as_ratings(tasteful())) for _ in range(2))
    for name, value in vars(first).items():
        np.testing.assert_array_equal(value, getattr(second, name))


@pytest.mark.parametrize("scale", ["1:5", "-2:2", "0:0.004:0.001", "999999996:1000000000"])
@pytest.mark.parametrize(
    "triples",
    [
        [("u", "i", 3)],
        TABLE_ONE_TRIPLES,
        [(f"u{user}", f"i{item}", 4) for user in range(60) for item in range(50)],
        [(f"u{user}", f"i{item}", 4 * ((user + item) % 2)) for user in range(60) for item in range(50)],
        [("u", f"i{item}", item % 5) for item in range(3000)],
        [(f"u{user}", "i", user % 5) for user in range(3000)],
        [(f"u{n}", f"i{n}", n % 5) for n in range(3000)],
    ],
    ids=["one rating", "table", "constant", "exact", "one user", "one item", "no overlap"],
)
def test_degenerate_data_gives_predictions_on_the_scale(triples, scale):
    ratings = as_ratings(triples, Scale.parse(scale))
    scale, model = ratings.scale, fit(ratings, ["factors"]).model
    person = UserState.of(scale, [triples[0][1], "new"], np.array([triples[0][2], triples[0][2]]))
    found = schemes.predict("latent", scale, model, person, np.array([0, -1]), ratings.item_counts()[[0, 0]])
    assert all(np.isfinite(value).all() for value in arrays_of(model.factors, "").values())
    assert np.linalg.eigvalsh(model.factors.prior_precision).min() > 0
    assert (scale.values[0] <= found).all() and (found <= scale.values[-1]).all()
    if len(set(ratings.levels)) == 1:
        np.testing.assert_allclose(found, ratings.values[0], rtol=0, atol=0.05 * float(scale.step))
