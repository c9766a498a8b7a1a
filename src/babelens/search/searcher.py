"""One space of a library, ready to be searched: plan, retrieve, fuse, and make the page of hits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from babelens.errors import BadInput, NotFound
from babelens.models.model import MAX_TEXT, Model
from babelens.search.arguments import ImageSource, Weighted, image_source, weighted
from babelens.search.assembly import Ranked, as_hits, folded
from babelens.search.fusion import Fusion
from babelens.search.hits import Hit, Hits
from babelens.search.planning import Plan, Planner, Request
from babelens.search.ranking import Candidate, FilterCache, Ranking
from babelens.search.regions import Regions
from babelens.search.rescorers.judging import Judge
from babelens.search.subjects import Subjects
from babelens.store import codec
from babelens.store.index import Index, Scoring
from babelens.store.record.database import Connection, Database
from babelens.store.record.queries import matches, searchable
from babelens.store.record.queries.browsing import sorted_ids
from babelens.store.record.queries.facets import Facets, read_facets
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.items import (
    any_item,
    check_page,
    count_items,
    item_contents,
    read_item,
    read_items,
)
from babelens.store.record.queries.matches import IsItem, Match, all_of, any_of
from babelens.store.record.spaces import Space
from babelens.vectors import Vectors, unit
from babelens.work import Progress, one_blas_thread, quiet

_EVERY_HIT = 2**40
"""A limit that no library reaches."""

_FOLDING_MARGIN = 256
"""Copies rank close together, and those within this many places of a page are listed."""
_SORTED_WITHOUT_CUTOFF = 200
"""Without a cut-off every picture matches, so only this many of the best are sorted and counted in facets."""


def sort_order(sort: str | None) -> str | None:
    """None for relevance. An attribute's name stays as it was written."""
    if sort is None or sort.lower() == "relevance":
        return None
    return sort.lower() if sort.lower() in ("newest", "oldest") else sort


@dataclass(frozen=True)
class Paging:
    limit: int = 20
    offset: int = 0
    cutoff: bool = True
    fold: bool = False
    sort: str | None = None
    """None for relevance."""

    @classmethod
    def of(cls, limit: int, offset: int, cutoff: bool, fold: bool, sort: str | None) -> "Paging":
        check_page(limit or _EVERY_HIT, offset)
        return cls(limit or _EVERY_HIT, offset, cutoff, fold, sort_order(sort))

    @property
    def end(self) -> int:
        return self.offset + self.limit


class Searcher:
    def __init__(self, database: Database, space: Space, model: Model, progress: Progress = quiet) -> None:
        self.database, self.space, self.model = database, space, model
        self.regions = Regions(database, space, model, progress)
        self.judge = Judge(database, progress)
        scoring = Scoring(model.correction, model.hubness, lambda: model.text_side.typical_queries)
        self._index, self._filters = Index(database, space, scoring, progress), FilterCache()

    def plans(self, requests: Sequence[Request], chosen: Filter, lang: str | None) -> list[Plan]:
        # What lies outside the folder must not change how a query is read, or a server would give it away.
        folder = Filter(folder=chosen.folder, hidden=chosen.hidden)
        with self.database.reading() as db:
            chosen.without_pictures().where(db)  # A filter that names nothing is always a mistake.

            @cache
            def library_has(match: Match) -> bool:
                return any_item(db, folder.also(match))

            planner = Planner(
                self.model,
                chosen,
                lang,
                subjects=lambda: self._subjects,
                item_vector=partial(self._item_vector, db, folder),
                library_has=library_has,
                occurring=partial(matches.occurring, db),
            )
            return planner.plans(requests)

    def search(self, plans: Sequence[Plan], paging: Paging) -> list[Hits]:
        longer = replace(paging, limit=paging.limit + 1)
        return [
            self.page(plan, paging, found.hits)
            for plan, found in zip(plans, self.ranked(plans, longer), strict=True)
        ]

    def page(self, plan: Plan, paging: Paging, hits: Sequence[Hit]) -> Hits:
        """From the hits that start at the page's offset, and run past its end if there are more."""
        more = len(hits) > paging.limit
        is_whole = not more and not paging.fold and (hits or not paging.offset)
        total = paging.offset + len(hits) if is_whole and _is_cut(plan, paging) else None
        return Hits(hits[: paging.limit], plan.parsed, more, _SearchedMatches(self, plan, paging, total))

    def ranked(self, plans: Sequence[Plan], paging: Paging) -> list[Ranked]:
        count = paging.end + _FOLDING_MARGIN if paging.fold else paging.end

        def grouped(db: Connection, candidates: list[Candidate]) -> list[list[Candidate]]:
            if paging.fold:
                return folded(db, self.space, candidates, paging.end)
            return [[one] for one in candidates]

        with self._fusion() as fusion:
            db, found = fusion.ranking.db, []
            first_tries = self._candidates(fusion, plans, paging, count)
            for plan, first_try in zip(plans, first_tries, strict=True):
                candidates, asked = first_try, count
                groups = grouped(db, candidates)
                # Folding may leave too few for the page.
                while len(groups) < paging.end and len(candidates) >= asked:
                    asked *= 4
                    candidates = next(self._candidates(fusion, [plan], paging, asked))
                    groups = grouped(db, candidates)
                found.append(as_hits(db, self.space, plan, groups[paging.offset : paging.end]))
            return found

    def embed(self, texts: Weighted[str], images: Weighted[ImageSource], lang: str | None) -> Vectors:
        words, pictures = ([term for term, _ in weighted(given)] for given in (texts, images))
        if bool(words) == bool(pictures):
            raise BadInput("Give either texts or images to embed.")
        if words:
            return unit(self.model.text_terms(words, lang).vectors)
        return np.stack([self.model.embed_image(image_source(image)) for image in pictures])

    def prepare(self) -> None:
        """Bring the index up to date, so that the next search need not."""
        self._index.prepare()

    @one_blas_thread
    def matching(self, plan: Plan, paging: Paging) -> Filter:
        """A filter that all the matches pass, and nothing else."""
        with self._fusion() as fusion:
            return self._all_matches(fusion, plan, paging)[0]

    @cached_property
    def _subjects(self) -> Subjects:
        return Subjects(self.model.text_side.concepts)

    @contextmanager
    def _fusion(self) -> Iterator[Fusion]:
        with self.database.reading() as db:
            yield Fusion(Ranking(db, self.space, self._index, self._filters), self.space)

    def _all_matches(self, fusion: Fusion, plan: Plan, paging: Paging) -> tuple[Filter, dict[str, Candidate]]:
        """As a filter, with their scores where the pictures had a say."""
        if plan.query is None and plan.is_unwanted is None:
            if not plan.tiers:
                return plan.narrowed, {}
            ways = [plan.narrowed, *(tier.chosen for tier in plan.tiers)]
            return plan.chosen.also(any_of(all_of(way.matches) for way in ways)), {}
        count = _SORTED_WITHOUT_CUTOFF
        if _is_cut(plan, paging):
            found = next(fusion.best([plan], count, paging.cutoff))
            if len(found) == count:
                found = next(fusion.best([plan], _EVERY_HIT, paging.cutoff))
        else:
            found = next(fusion.best([plan], max(count, paging.end - 1), False))
        candidates = {candidate.item: candidate for candidate in found}
        return plan.chosen.also(IsItem(tuple(candidates))), candidates

    def _candidates(
        self, fusion: Fusion, plans: Sequence[Plan], paging: Paging, count: int
    ) -> Iterator[list[Candidate]]:
        if paging.sort is None:
            yield from fusion.best(plans, count, paging.cutoff)
            return
        for plan in plans:
            matching, known = self._all_matches(fusion, plan, paging)
            ids = sorted_ids(fusion.ranking.db, matching, paging.sort, count)
            yield [known.get(item) or Candidate.listed(item) for item in ids]

    def _item_vector(self, db: Connection, scope: Filter, item: str) -> Vectors:
        rows = searchable.of_contents(db, self.space, item_contents(db, scope, [item]).get(item, []))
        if not len(rows):
            read_item(db, item, scope)
            raise NotFound(f"The item {item!r} has no picture to compare with.")
        return unit(codec.decode(rows).mean(0))


def _is_cut(plan: Plan, paging: Paging) -> bool:
    """Whether it is clear which items match, and which do not."""
    return plan.query is None or (paging.cutoff and plan.query.calibrated)


@dataclass(frozen=True)
class _SearchedMatches:
    searcher: Searcher
    plan: Plan
    paging: Paging
    known_total: int | None

    def total(self) -> int:
        if self.known_total is not None:
            return self.known_total
        if not _is_cut(self.plan, self.paging):  # Then the pictures only decide the order.
            return replace(self, plan=replace(self.plan, query=None)).total()
        matching, examples = self._matching, sorted(self.plan.examples)
        with self.searcher.database.reading() as db:
            return count_items(db, matching) - len(read_items(db, examples, matching))

    def understood(self) -> bool:
        shows = self.plan.parsed.shows[:MAX_TEXT]
        return not shows or self.searcher.model.parse_text(shows, self.plan.lang).is_understood

    def undated(self) -> int:
        plan = self.plan.for_undated()
        return _SearchedMatches(self.searcher, plan, self.paging, None).total() if plan else 0

    def facets(self, limit: int) -> Facets:
        matching = self._matching
        with self.searcher.database.reading() as db:
            return read_facets(db, matching, limit)

    @cached_property
    def _matching(self) -> Filter:
        return self.searcher.matching(self.plan, self.paging)
