"""Scoring the index against queries, and turning its best rows into hits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from babelens.search.query import Query
from babelens.store import codec
from babelens.store.database import Connection
from babelens.store.filters import Filter
from babelens.store.index import View
from babelens.store.items import Item, items_showing, read_items
from babelens.vectors import Array, Scores, best
from babelens.work import batched

RELEVANT = 0.5
"""The relevance from which a hit passes the cut-off."""

_MARGIN = 32
"""Extra candidates, since the scan's order is slightly off."""
_SCORES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Hit(Item):
    score: float
    """What hits are ordered by. For an image or a vector, the plain cosine."""
    relevance: float
    """From 0 to 1, and comparable across queries, languages and libraries."""


@dataclass(frozen=True)
class Ranking:
    """The part of the library that a filter leaves, at one moment."""

    db: Connection
    view: View
    chosen: Filter
    allowed: Array | None
    """The positions in `view` that pass the filter, or None for all."""

    def hits(self, queries: Sequence[Query], limit: int, cutoff: bool) -> Iterator[list[Hit]]:
        for batch in batched(queries, max(1, _SCORES_AT_ONCE // len(self.view))):
            cosines = self.view.cosines(np.concatenate([query.vectors for query in batch]))
            ends = np.cumsum([len(query.vectors) for query in batch])
            for query, its_cosines in zip(batch, np.split(cosines, ends[:-1]), strict=True):
                yield self._best(query, query.scores(its_cosines, self.view.hubness), limit, cutoff)

    def _best(self, query: Query, estimates: Scores, limit: int, cutoff: bool) -> list[Hit]:
        if self.allowed is not None:
            estimates = estimates[self.allowed]
        # Rows may be of deleted pictures, or share an item, so look further until there are enough items.
        count = limit + _MARGIN
        while True:
            top = best(estimates, count)
            rows = self.view.rows(top if self.allowed is None else self.allowed[top])
            cosines = query.vectors @ codec.rotation(query.vectors.shape[1]) @ codec.rotated(rows).T
            scores = query.scores(cosines.clip(-1, 1), rows["hubness"])
            relevance = query.relevance(scores)
            order = np.lexsort((rows["content"], -scores))
            order = order[relevance[order] >= RELEVANT] if cutoff and query.calibrated else order
            owners = items_showing(self.db, rows["content"][order].tolist(), self.chosen)
            found: dict[str, int] = {}
            for row in order.tolist():
                for item in owners.get(rows["content"][row], ()):
                    found.setdefault(item, row)
            if len(found) >= limit or len(order) < count:
                break
            count *= 4
        ids = list(found)[:limit]
        items = read_items(self.db, ids, self.chosen)
        return [
            Hit(
                **vars(items[item]), score=float(scores[found[item]]), relevance=float(relevance[found[item]])
            )
            for item in ids
        ]
