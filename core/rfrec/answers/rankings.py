"""The three rankings and similar items, over an item table and one model."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfrec import formulas
from rfrec.answers import latent, schemes
from rfrec.answers.affinity import affinities
from rfrec.answers.candidates import Candidates, ListFields, Selection
from rfrec.answers.matching import Matching
from rfrec.answers.orders import Indices, Shelves, best_first
from rfrec.answers.person import Person
from rfrec.answers.table import NO_TAGS, ItemTable, grown
from rfrec.formulas import Floats
from rfrec.model import Model
from rfrec.replies import Rank, Scheme

EVIDENCE = 3
"""Under `predicted`, an item with fewer ratings than this comes after every item that has more."""
SHORTLIST = 4_096
"""Under `predicted`, the other schemes order this many of the best items by `parameterized`."""
_SAMPLE_STEP = 7
_TOP_TEN = Selection()


@dataclass(frozen=True, slots=True)
class Listing:
    """Table rows, best first, with their scores and the ranking that supplied each."""

    rows: Indices
    scores: Floats
    sources: list[Rank]


class Ranker:
    """Follows its table as that changes. It keeps scratch space, so one thread may use it at a time.

    >>> from rfrec.scale import DEFAULT_SCALE as scale
    >>> counts = np.array([[0, 0, 0, 9, 0], [0, 0, 0, 0, 5], [0, 0, 0, 7, 7]])
    >>> table = ItemTable.of(scale, ["a", "b", "c"], counts)
    >>> ranker, person = Ranker(table, None), Person.of(scale, ["c"], np.array([4]))
    >>> [table.names(ranker.recommend(person, rank).rows) for rank in ("popular", "predicted")]
    [['a', 'b'], ['b', 'a']]
    """

    def __init__(self, table: ItemTable, model: Model | None) -> None:
        """This only reads the table's ids, so it may run beside a thread that changes the table."""
        self.table, self.model = table, model
        self._matching = Matching(table, model)
        self._shelves = Shelves(self._matching)
        model_size = self._matching.model_size
        self._scratch = np.zeros(model_size, dtype=np.int32)
        self._blocked = np.zeros(0, dtype=np.bool_)
        weights = schemes.item_weights(model, np.arange(-1, model_size))
        reach = float(max(table.scale.high, -table.scale.low)) + formulas.shift(table.scale)
        self._past_any_term = 2 * float(np.abs(weights).max()) * reach + 1

    def model_rows(self, rows: Indices) -> Indices:
        return self._matching.model_rows(rows)

    def predict(self, person: Person, scheme: Scheme, rows: Indices) -> Floats:
        """Predict the table rows of a listing."""
        table = self.table
        if scheme == "parameterized":
            user_model: Any = schemes.side_model(person.counts.tolist(), table.scale)
            weights = schemes.item_weights(self.model, self.model_rows(rows))
            return formulas.parameterized(
                user_model, table.item_models.take(rows), person.weight, weights, table.scale
            )
        return schemes.predict(
            scheme, table.scale, self.model, person, self.model_rows(rows), table.counts(rows)
        )

    def recommend(
        self,
        person: Person,
        rank: Rank = "personal",
        scheme: Scheme = "parameterized",
        fields: ListFields = _TOP_TEN,
    ) -> Listing:
        count = fields.offset + fields.n
        with self._candidates(fields, person) as candidates:
            if rank == "predicted":
                found = self._predicted(person, schemes.usable(scheme, self.model), candidates, count)
            elif rank == "personal":
                found = self._personal(person, candidates, count)
            else:
                found = self._popular(candidates, count)
        start = fields.offset
        return Listing(found.rows[start:], found.scores[start:], found.sources[start:])

    def similar(self, item: str, fields: ListFields = _TOP_TEN) -> tuple[Indices, Floats]:
        """The table rows that having rated `item` speaks for, and by how much."""
        model = self.model
        if model is None or model.neighbours is None or item not in model.index:
            return np.zeros(0, dtype=np.intp), np.zeros(0)
        found, scores = affinities(model.neighbours, model.rows([item]), self._scratch)
        with self._candidates(fields) as candidates:
            rows = self._matching.table_rows(found)
            allowed = candidates.allows(rows) & (scores > 0) & (found != model.index[item])
        rows, scores = rows[allowed], scores[allowed]
        order = best_first(self.table, rows, scores, fields.offset + fields.n)[fields.offset :]
        return rows[order], scores[order]

    def warm_up(self) -> None:
        """Do now what the first lookups would have to."""
        self._matching.catch_up()
        self._shelves[NO_TAGS].top("popular", self._popularity, 1)
        self._shelves[NO_TAGS].top("predicted", self._item_terms, 1)

    def _candidates(self, fields: ListFields, person: Person | None = None) -> Candidates:
        self._matching.catch_up()
        if len(self._blocked) < self.table.capacity:
            self._blocked = grown(self._blocked, self.table.capacity)
        shelf = self._shelves[frozenset(map(str, fields.tags))]
        if person is None:
            return Candidates(shelf, self._blocked, fields)
        return Candidates(shelf, self._blocked, fields, self._rated_rows(person), person.has_rated)

    def _rated_rows(self, person: Person) -> Indices:
        if self.model is None:
            return self.table.rows(person.items)
        # Most rankings need the model's rows anyway, and a large dictionary costs a cache miss for each id.
        found = person.rows(self.model)
        rows = self._matching.table_rows(found)
        if len(unseen := (found < 0).nonzero()[0]):
            rows[unseen] = self.table.rows(map(person.items.__getitem__, unseen.tolist()))
        return rows

    def _popularity(self, rows: Indices) -> Floats:
        return self.table.popularity.take(rows)

    def _popular(self, candidates: Candidates, count: int) -> Listing:
        rows = candidates.best("popular", self._popularity, count)
        return Listing(rows, self._popularity(rows), ["popular"] * len(rows))

    def _missing_evidence(self, rows: Indices) -> Floats:
        missing: Floats = np.maximum(float(EVIDENCE) - self.table.sizes.take(rows), 0)
        return missing

    def _item_terms(self, rows: Indices) -> Floats:
        """The item's share of `parameterized`, which puts items in the same order for every user."""
        shifted = self.table.item_models.take(rows) + formulas.shift(self.table.scale)
        terms = schemes.item_weights(self.model, self.model_rows(rows)) * shifted
        return terms - self._missing_evidence(rows) * self._past_any_term

    def _predicted(self, person: Person, scheme: Scheme, candidates: Candidates, count: int) -> Listing:
        in_order = scheme == "parameterized"
        rows = candidates.best("predicted", self._item_terms, count if in_order else max(count, SHORTLIST))
        scale = self.table.scale
        penalty = self._missing_evidence(rows) * float(scale.high - scale.low + scale.step)
        scores = self.predict(person, scheme, rows) - penalty
        if not in_order:
            order = best_first(self.table, rows, scores, count)
            rows, scores = rows[order], scores[order]
        return Listing(rows, scores, ["predicted"] * len(rows))

    def _personal(self, person: Person, candidates: Candidates, count: int) -> Listing:
        model, scale = self.model, self.table.scale
        if model is None or model.neighbours is None or not len(person.items):
            return self._popular(candidates, count)
        history, likes_any = person.history(model, scale), any(person.counts.tolist()[scale.upper_half :])
        rated = history.rows[history.rows >= 0]
        targets, affinity = affinities(
            model.neighbours, rated, self._scratch, candidates.model_mask(), signed=likes_any
        )

        def above(bar: float) -> tuple[Indices, Floats]:
            """The candidates whose affinity is above `bar`, as table rows, with their scores."""
            positions = (affinity > bar).nonzero()[0]
            rows = self._matching.table_rows(targets.take(positions))
            allowed = candidates.allows(rows)
            positions, rows = positions[allowed], rows[allowed]
            if not likes_any or model.factors is None or not len(rows):
                return rows, affinity.take(positions) / 2
            z = latent.standardised(model.factors, history.taste.vector, targets.take(positions))
            # This is sigmoid(2z), in a form that cannot overflow.
            return rows, affinity.take(positions) * (0.5 + 0.5 * np.tanh(z))

        if not likes_any:
            return self._popular_avoiding(*above(0), candidates, count)
        # A score never passes its affinity, so the strongest few show how low an affinity can still matter.
        bar = 0 if candidates.needs_checking else _about_rank(affinity, 8 * count + len(rated))
        rows, scores = above(bar)
        needed = float(np.partition(scores, -count)[-count]) if len(rows) >= count else 0
        if bar > 0 and needed <= bar:
            rows, scores = above(math.nextafter(needed, 0))
        order = best_first(self.table, rows, scores, len(rows) if candidates.needs_checking else count)
        order = order[candidates.first(rows.take(order), count)]
        listing = Listing(rows.take(order), scores.take(order), ["personal"] * len(order))
        if len(order) == count:
            return listing
        candidates.block(rows)
        return _joined(listing, self._popular(candidates, count - len(order)))

    def _popular_avoiding(
        self, rows: Indices, likeness: Floats, candidates: Candidates, count: int
    ) -> Listing:
        """`popular`, and only then the `rows` that are like what the user disliked, least alike first."""
        candidates.block(rows)
        listing = self._popular(candidates, count)
        if len(listing.rows) == count:
            return listing
        order = best_first(self.table, rows, -likeness, len(rows))
        order = order[candidates.first(rows[order], count - len(listing.rows))]
        return _joined(listing, Listing(rows[order], -likeness[order], ["popular"] * len(order)))


def _about_rank(values: Floats, rank: int) -> float:
    """Roughly the value at that rank from the top, judged from a sample, and never below 0."""
    sample, place = values[::_SAMPLE_STEP], rank // _SAMPLE_STEP + 1
    return max(float(np.partition(sample, -place)[-place]), 0) if len(sample) > place else 0


def _joined(first: Listing, second: Listing) -> Listing:
    return Listing(
        np.concatenate([first.rows, second.rows]),
        np.concatenate([first.scores, second.scores]),
        first.sources + second.sources,
    )
