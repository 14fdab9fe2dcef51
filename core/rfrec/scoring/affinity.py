"""Scores items by their *affinity*: the sum of the neighbours' weights from the items that a user took up."""

import numpy as np

from rfrec.formulas import Floats
from rfrec.kinds import FIRST_ACTION
from rfrec.model import Neighbours
from rfrec.scoring import latent
from rfrec.scoring.arrays import Indices
from rfrec.scoring.interests import Interests
from rfrec.scoring.links import LinkSums
from rfrec.scoring.listing import Listing, ListRequest
from rfrec.scoring.row_map import RowMap
from rfrec.scoring.top_k import best_first

Reasons = list[list[tuple[int, float]]]
"""For each listed item, places among the interests with their weights, the largest first."""


class AffinityScorer:
    """What `personal` uses in a model with no blend: affinity · sigmoid(2z), where z is `latent`'s rating."""

    def __init__(self, row_map: RowMap, neighbours: Neighbours) -> None:
        self._row_map, self._neighbours = row_map, neighbours
        self._links = LinkSums(row_map.model_size, 1)

    def top(self, interests: Interests, request: ListRequest, count: int) -> Listing:
        """The best of the candidates whose affinity is above 0."""
        row_map, model = self._row_map, self._row_map.model
        targets, scores = self.affinities(interests.model_rows)
        rows = row_map.table_rows(targets)
        kept = np.flatnonzero(request.candidates.allows(rows))
        targets, rows, scores = targets.take(kept), rows.take(kept), scores.take(kept) / 2
        if model is not None and model.factors is not None and len(rows):
            rated = interests.kinds < FIRST_ACTION
            values = row_map.table.scale.values[interests.kinds[rated]]
            taste = latent.fold_in(model.factors, interests.model_rows[rated], values)
            # This is 2·sigmoid(2z), in a form that cannot overflow.
            scores *= 1 + np.tanh(latent.standardised(model.factors, taste.vector, targets))
        order = best_first(row_map.table, rows, scores, count)
        return Listing(rows.take(order), scores.take(order), ["personal"] * len(order))

    def affinities(self, model_rows: Indices, lowest: float = -np.inf) -> tuple[Indices, Floats]:
        """The model's rows whose affinity is above 0, with that. A weight under `lowest` counts as that."""
        with self._links as links:
            links.add(self._neighbours, model_rows, 0, lowest)
            slots = np.flatnonzero(links.sums[: len(links.reached) + 1] > 0)
            return links.reached.take(slots - 1).astype(np.intp), links.sums.take(slots).astype(np.float64)

    def reasons(self, interests: Interests, now: int | None, rows: Indices, limit: int) -> Reasons:
        """The interests that add most to each row's affinity."""
        starts, known = self._neighbours.starts, np.flatnonzero(interests.model_rows >= 0)
        firsts = starts[interests.model_rows[known]]
        sizes = starts[interests.model_rows[known] + 1] - firsts
        links = np.arange(sizes.sum()) + (firsts - (sizes.cumsum() - sizes)).repeat(sizes)
        columns = self._neighbours.items[links], known.repeat(sizes), self._neighbours.weights[links]
        targets = self._row_map.model_rows(rows).tolist()
        wanted = np.flatnonzero(np.isin(columns[0], targets) & (columns[2] > 0))
        wanted = wanted[np.argsort(-columns[2][wanted], kind="stable")]
        found: dict[int, list[tuple[int, float]]] = {target: [] for target in targets}
        for target, place, weight in zip(*(column[wanted].tolist() for column in columns), strict=True):
            found[target].append((place, weight))
        return [found[target][:limit] for target in targets]
