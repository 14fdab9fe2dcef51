"""Predictions by any of the four schemes."""

from __future__ import annotations

from operator import mul
from typing import Any

import numpy as np

from rfrec import formulas
from rfrec.answers import latent
from rfrec.answers.latent import Rows
from rfrec.answers.person import Person
from rfrec.formulas import DEFAULT_WEIGHT, Counts, Floats
from rfrec.model import Model
from rfrec.replies import Scheme
from rfrec.scale import Scale

COUNTS_A_BLOCK = 50_000
"""Pairs are predicted in blocks whose arrays stay in the cache, and need no fresh memory from the system."""


def usable(scheme: Scheme, model: Model | None) -> Scheme:
    """The scheme that answers for `scheme` with this model."""
    return "parameterized" if scheme == "latent" and (model is None or model.factors is None) else scheme


def item_weights(model: Model | None, rows: Rows) -> Floats:
    """The weight of each of a model's rows, where -1 is an item that it has not seen."""
    if model is None or model.item_weights is None or not len(model.item_weights):
        return np.full(len(rows), DEFAULT_WEIGHT)
    return np.where(rows < 0, DEFAULT_WEIGHT, model.item_weights.take(rows))


def side_model(counts: list[int], scale: Scale) -> float:
    """`weighted(frequencies(counts))` to the last bit, for one row, where numpy costs ten times more."""
    size, total, level_sum = len(counts), sum(counts), sum(map(mul, counts, range(len(counts))))
    if total:
        total, level_sum = total + 1, level_sum + (2 * level_sum + total) // (2 * total)
    total, level_sum = total + size, level_sum + size * (size - 1) // 2
    return (level_sum * float(scale.step) + total * float(scale.low)) / total


def predict_one(
    scale: Scale,
    model: Model | None,
    user_counts: list[int],
    item_counts: list[int],
    user_weight: float,
    item: str,
) -> float:
    """`parameterized` for a lone pair."""
    weight = DEFAULT_WEIGHT
    if model is not None and model.item_weights is not None and (row := model.index.get(item)) is not None:
        weight = model.item_weights.item(row)
    sides: Any = side_model(user_counts, scale), side_model(item_counts, scale)
    return float(formulas.parameterized(sides[0], sides[1], user_weight, weight, scale))


def predict_pairs(
    scheme: Scheme,
    scale: Scale,
    user_counts: Counts,
    item_counts: Counts,
    users: Rows,
    items: Rows,
    user_weights: Floats | None = None,
    item_weights: Floats | None = None,
) -> Floats:
    """Predict by one of the paper's schemes. `users` and `items` index the counts and the weights.

    >>> from rfrec.scale import DEFAULT_SCALE as scale
    >>> alice, i3, first = np.array([[2, 0, 0, 1, 1]]), np.array([[2, 2, 0, 0, 1]]), np.array([0])
    >>> predict_pairs("parameterized", scale, alice, i3, first, first).round(6).tolist()
    [2.722727]
    """
    frequencies = formulas.frequencies(np.concatenate([user_counts, item_counts]))
    sides: Any = formulas.weighted(frequencies, scale) if scheme == "parameterized" else frequencies
    user_side, item_side = sides[: len(user_counts)], sides[len(user_counts) :]
    ratings, size = np.empty(len(users)), COUNTS_A_BLOCK // len(scale)
    for start in range(0, len(users), size):
        block = slice(start, start + size)
        user, item = user_side.take(users[block], axis=0), item_side.take(items[block], axis=0)
        if scheme == "parameterized":
            user_weight = DEFAULT_WEIGHT if user_weights is None else user_weights.take(users[block])
            item_weight = DEFAULT_WEIGHT if item_weights is None else item_weights.take(items[block])
            ratings[block] = formulas.parameterized(user, item, user_weight, item_weight, scale)
        else:
            formula = {"basic": formulas.basic, "weighted": formulas.weighted}[scheme]
            ratings[block] = formula(user * item, scale)
    return ratings


def predict(
    scheme: Scheme, scale: Scale, model: Model | None, person: Person, rows: Rows, item_counts: Counts
) -> Floats:
    """One person's predictions by any scheme, for items given by their model rows and their live counts."""
    if scheme == "latent" and model is not None and model.factors is not None:
        return latent.predict(model.factors, person.history(model, scale).taste, rows, item_counts, scale)
    return predict_pairs(
        usable(scheme, model),
        scale,
        person.counts[None],
        item_counts,
        np.zeros(len(rows), dtype=np.intp),
        np.arange(len(rows)),
        np.array([person.weight]),
        item_weights(model, rows),
    )
