"""Scores a shortlist with the blend: a small network over links, vectors, content and trends."""

import numpy as np

from rfrec.formulas import Floats
from rfrec.model import Blend, Float32s
from rfrec.replies import Rank
from rfrec.scoring.affinity import AffinityScorer, Reasons
from rfrec.scoring.arrays import Indices, Mask
from rfrec.scoring.blend.network import scores_of
from rfrec.scoring.blend.signals import AFFINITY, CONTENT, FOLLOWS, PRECEDES, TREND, Moment, signals_of
from rfrec.scoring.candidates import Candidates
from rfrec.scoring.compiling import precompiled
from rfrec.scoring.interests import Interests
from rfrec.scoring.links import LinkSums
from rfrec.scoring.listing import Listing, ListRequest
from rfrec.scoring.row_map import RowMap
from rfrec.scoring.selection import RowFilter, best_linked, best_of
from rfrec.scoring.top_k import best_first
from rfrec.scoring.trends import SPANS

BY_LINKS, BY_TREND, BY_CONTENT = 50, 20, 20
"""How many more items each of three sums of links, each half-life and the words add to the shortlist."""
CONTENT_ITEMS, WORD_BUDGET = 3, 600
"""Matches by content are sought for this many of the latest items, each among this many others."""
DISLIKE_PENALTY = 2.0
"""Times the positive affinity from disliked items, taken off the score."""
TRIED_REASONS = 50


class BlendScorer:
    """A score is a logit: the odds between two items double for each 0.69 between their scores."""

    def __init__(self, row_map: RowMap, blend: Blend) -> None:
        assert row_map.model is not None and row_map.model.neighbours is not None
        self._row_map, self._table, self._blend = row_map, row_map.table, blend
        self._neighbours = row_map.model.neighbours
        self._sequences = LinkSums(row_map.model_size, AFFINITY)
        self._affinities = LinkSums(row_map.model_size, 2)
        """From the interests, and from the dislikes."""
        self._affinity = AffinityScorer(row_map, self._neighbours)

    def top(self, interests: Interests, request: ListRequest, count: int) -> Listing:
        """The best of the shortlist. An item that shares no link or word with the history is `trending`."""
        rows, signals, penalties = self.signals(interests, request.user.now, request.candidates)
        scores = self._scores(signals, penalties)
        order = best_first(self._table, rows, scores, count)
        is_personal = _are_personal(signals, order).tolist()
        sources: list[Rank] = ["personal" if flag else "trending" for flag in is_personal]
        return Listing(rows.take(order), scores.take(order), sources)

    def signals(
        self, interests: Interests, now: int | None, among: Candidates | Indices
    ) -> tuple[Indices, Float32s, Float32s]:
        """The candidates' shortlist, or else the rows given; their signals; their likeness to dislikes."""
        blend, recent = self._blend, interests.model_rows
        moment = Moment.of(interests, now, blend, self._table.trends)
        chosen = among.all_if_few() if isinstance(among, Candidates) else among
        with self._sequences as sequences, self._affinities as affinities:
            if not isinstance(chosen, RowFilter):
                sequences.limit_to(wanted := self._row_map.model_rows(chosen))
                affinities.limit_to(wanted)
            sequences.add_faded(blend.follows, recent, moment.fades, FOLLOWS)
            sequences.add_faded(blend.precedes, recent, moment.fades, PRECEDES)
            affinities.add(self._neighbours, recent, 0)
            affinities.add(self._neighbours, interests.disliked, 1, lowest=0)
            rows = self._shortlist(interests, moment, chosen) if isinstance(chosen, RowFilter) else chosen
            return rows, *signals_of(rows, interests, moment, sequences, affinities, self._row_map, blend)

    def reasons(self, interests: Interests, now: int | None, rows: Indices, limit: int) -> Reasons:
        """The interests without which each row's score would fall most, and by how much.

        That is tried for the latest ones, and for those that add most to the rows' affinities.
        """
        strongest = [at for found in self._affinity.reasons(interests, now, rows, limit) for at, _ in found]
        recent = range(min(len(interests), TRIED_REASONS // 2))
        tried = list(dict.fromkeys([*recent, *strongest]))[:TRIED_REASONS]
        scores = self._scores(*self.signals(interests, now, rows)[1:])
        falls = np.zeros((len(rows), len(tried)))
        for column, place in enumerate(tried):
            falls[:, column] = scores - self._scores(*self.signals(interests.without(place), now, rows)[1:])
        return [
            [(tried[at], float(own[at])) for at in np.argsort(-own, kind="stable")[:limit] if own[at] > 0]
            for own in falls
        ]

    def _scores(self, signals: Float32s, penalties: Float32s) -> Floats:
        assert self._blend.network is not None
        return (scores_of(self._blend.network, signals) - DISLIKE_PENALTY * penalties).astype(np.float64)

    def _shortlist(self, interests: Interests, moment: Moment, allowed: RowFilter) -> Indices:
        table, sequences, affinities = self._table, self._sequences, self._affinities
        parts, to_table = [], self._row_map.to_table

        def add(rows: Indices) -> None:
            parts.append(rows)
            allowed.blocked[rows] = True

        try:
            # Three guesses at the best rows: by the last few items, by all the recent ones, and by affinity.
            for links, first, second, share in (
                (sequences, FOLLOWS + 1, PRECEDES + 1, 0.5),
                (sequences, FOLLOWS + 2, PRECEDES + 2, 1.0),
                (affinities, 0, 0, 0.0),
            ):
                add(
                    best_linked(links.sums, links.reached, first, second, share, to_table, BY_LINKS, *allowed)
                )
            for span in range(SPANS):
                add(table.trends.leaders(span, BY_TREND, allowed))
            if table.content.size:
                weights = moment.fades[:CONTENT_ITEMS, 1].copy()
                found, likeness = table.content.sharing_words(
                    interests.rows[: len(weights)], weights, WORD_BUDGET
                )
                add(best_of(likeness, found, BY_CONTENT, *allowed))
        finally:
            allowed.blocked[rows := np.concatenate([np.zeros(0, dtype=np.intp), *parts])] = False
        return rows


@precompiled("f4[:, ::1], intp[::1]")
def _are_personal(signals: Float32s, columns: Indices) -> Mask:
    found = np.zeros(len(columns), np.bool_)
    for signal in range(len(signals)):
        if not TREND <= signal < CONTENT:
            for at in range(len(columns)):
                found[at] |= signals[signal, columns[at]] != 0
    return found
