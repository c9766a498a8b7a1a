"""From a request to a plan: the vectors to rank by, the filters, and the words to look for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from babelens.errors import BadInput
from babelens.models.model import Model, clean
from babelens.models.terms import Terms
from babelens.search.arguments import check_terms, checked_vector, image_source
from babelens.search.fulltext import EXACT_BONUS, ID_BONUS, WORDS_BONUS, FullText, Tier
from babelens.search.parsing import Constraints, ParsedQuery, Parser, Part
from babelens.search.parsing.names import Occurring
from babelens.search.parsing.wording import concepts_named, is_english
from babelens.search.printed import PrintedText
from babelens.search.query import Query
from babelens.search.rescorers.understanding import Understanding, understand
from babelens.search.subjects import Subjects
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.matches import HasWord, IsItem, Match, Not, Undated, all_of, any_of
from babelens.text.words import words_of
from babelens.vectors import Array, Vectors, unit

_MOST_GLOSSED = 6
"""Words. No keyword or title has all the words of a longer text's gloss."""

Term = tuple[Any, float]
"""With its weight. A negative one counts against a picture."""


@dataclass(frozen=True)
class Request:
    texts: Sequence[Term] = ()
    images: Sequence[Term] = ()
    items: Sequence[Term] = ()
    vector: ArrayLike | None = None
    precise: bool = False
    steady: bool = False

    @property
    def is_empty(self) -> bool:
        return self.vector is None and not any(
            weight for _, weight in (*self.texts, *self.images, *self.items)
        )


@dataclass(frozen=True)
class Plan:
    parsed: ParsedQuery
    query: Query | None
    """None where nothing is asked of the pictures, so that the filters alone decide."""
    chosen: Filter
    """The caller's own filter."""
    narrowing: tuple[Match, ...] = ()
    """What the query's parts add to it, apart from dates."""
    dates: Match | None = None
    tiers: tuple[Tier, ...] = ()
    sought: frozenset[HasWord] = frozenset()
    is_unwanted: Callable[[Array], Array] | None = None
    """Tells which stored vectors show what the query rules out."""
    examples: frozenset[str] = frozenset()
    """Items that the hits should be like. They are no hits themselves."""
    meaning: Understanding | None = None
    """For a precise search."""
    lang: str | None = None

    @property
    def narrowed(self) -> Filter:
        return self.chosen.also(*self.narrowing, *filter(None, [self.dates]))

    def for_undated(self) -> "Plan | None":
        """The search for what its dates leave out for having no date at all."""
        if not (self.dates or self.chosen.period):
            return None
        # A folder's name can date a photo for the query, but not for a filter.
        left_out = (
            all_of([Undated(), Not(self.dates)]) if self.dates and not self.chosen.period else Undated()
        )
        return replace(self, chosen=replace(self.chosen, period=None), dates=left_out, tiers=())


@dataclass
class _Draft:
    """A request whose texts have been parsed, and not yet embedded."""

    request: Request
    constraints: Constraints
    parsed: ParsedQuery
    texts: list[Term] = field(default_factory=list)
    """What is left of them for the text tower."""

    @property
    def weights(self) -> list[float]:
        """Of the texts, images, items and vector, in that order."""
        weights = [weight for _, weight in (*self.texts, *self.request.images, *self.request.items)]
        return weights if self.request.vector is None else [*weights, 1.0]

    @property
    def wants_pictures(self) -> bool:
        return any(weight > 0 for weight in self.weights)


@dataclass(frozen=True)
class Planner:
    model: Model
    chosen: Filter
    lang: str | None
    subjects: Callable[[], Subjects]
    item_vector: Callable[[str], Vectors]
    library_has: Callable[[Match], bool]
    occurring: Occurring

    def plans(self, requests: Sequence[Request]) -> list[Plan]:
        """Their texts are embedded together, which is faster."""
        drafts = [self._parse(request) for request in requests]
        texts = [text for draft in drafts if not draft.request.precise for text, _ in draft.texts]
        terms = self.model.text_terms(texts, self.lang) if texts else None
        plans, start = [], 0
        for draft in drafts:
            own: list[Terms] = []
            meaning = None
            if draft.request.precise:
                own, meaning = self._understood(draft)
            elif terms and draft.texts:
                own = [terms[start : start + len(draft.texts)]]
                start += len(draft.texts)
            plans.append(self._plan(draft, self._query(draft, own), meaning))
        return plans

    def _parse(self, request: Request) -> _Draft:
        check_terms(
            len(request.texts) + len(request.images) + len(request.items) + (request.vector is not None)
        )
        parser, texts, shown = Parser(self.library_has, self.occurring, self.lang), [], []
        parts: list[Part] = []
        for text, _ in request.texts:
            clean(text, self.lang)  # Refuses what is empty or too long, before any work is done on it.
        for text, weight in request.texts:
            if weight > 0:
                parsed = parser.parse(text)
                parts += parsed.parts
                if parsed.shows:
                    texts.append((parsed.shows, weight))
                    shown.append(parsed.shows)
            elif weight <= -1:
                parser.rule_out(text)
            else:
                texts.append((text, weight))
        draft = _Draft(request, parser.constraints, ParsedQuery("; ".join(shown), tuple(parts)), texts)
        if not draft.wants_pictures:
            if any(weight < 0 for _, weight in (*request.images, *request.items)):
                raise BadInput(
                    "Nothing to search for. Give a text, an image or a vector with a positive weight."
                )
            for text, weight in texts:  # With nothing to weigh it against, any weight rules out.
                if weight < 0:
                    parser.rule_out(text)
            draft.texts = []
        elif not self.model.calibrated:
            # No score says that a picture shows a thing, so each only counts against it.
            draft.texts += [(thing, -1.0) for thing in draft.constraints.unwanted_things]
            draft.constraints.unwanted_things = []
        return draft

    def _understood(self, draft: _Draft) -> tuple[list[Terms], Understanding]:
        embedded = [self.model.embed_query(text, self.lang) for text, _ in draft.texts]
        wanted = [
            query_text for query_text, (_, weight) in zip(embedded, draft.texts, strict=True) if weight > 0
        ]
        meaning = Understanding()
        if wanted:
            of_texts = sum(max(weight, 0) for _, weight in draft.texts)
            share = of_texts / sum(max(weight, 0) for weight in draft.weights)
            meaning = understand(wanted, self.model.text_side.concepts, self.lang, share)
        return [query_text.terms for query_text in embedded], meaning

    def _query(self, draft: _Draft, terms: list[Terms]) -> Query | None:
        if not draft.wants_pictures:
            return None
        model, request = self.model, draft.request
        vectors = [model.embed_image(image_source(image), request.steady) for image, _ in request.images]
        vectors += [self.item_vector(item) for item, _ in request.items]
        if request.vector is not None:
            vectors.append(checked_vector(request.vector, model.identity.dimensions))
        if vectors:
            terms = [*terms, model.vector_terms(np.stack(vectors))]
        query = Query.of(Terms.join(terms), np.array(draft.weights, np.float32), model.calibrated)
        bundle = model.text_side.bundle
        if not draft.parsed.shows and bundle and bundle.calibration:
            (wanted,) = unit(query.vectors[:1])
            if bundle.calibration.is_image(wanted):
                return replace(query, same_kind=self.subjects().same_kind(wanted))
        return query

    def _plan(self, draft: _Draft, query: Query | None, meaning: Understanding | None) -> Plan:
        request, constraints = draft.request, draft.constraints
        words = FullText(self.library_has, self.occurring, self.lang)
        labelled = filter(None, map(words.labelled, constraints.unwanted_things))
        unwanted = [Not(match) for match in (*constraints.unwanted_names, *labelled)]
        plan = Plan(
            draft.parsed,
            query,
            self.chosen,
            narrowing=(*constraints.names, *unwanted),
            dates=any_of(constraints.dates) if constraints.dates else None,
            is_unwanted=self._detector(constraints.unwanted_things, query if draft.parsed.shows else None),
            examples=frozenset(item for item, weight in request.items if weight > 0),
            meaning=meaning if query else None,
            lang=self.lang,
        )
        typed = [text for text, weight in request.texts if weight > 0]
        has_examples = any(weight > 0 for _, weight in (*request.images, *request.items))
        printed = PrintedText(self.model, self.occurring, self.lang)
        tiers: tuple[Tier, ...] = ()
        if len(typed) == 1 and not has_examples and request.vector is None:  # Words count for a text alone.
            gloss = cache(lambda: self._gloss(draft.parsed.shows))
            tiers = self._tiers(plan, typed[0], words, unwanted, gloss)
            if printed.exists:
                tiers += printed.tiers(typed[0], plan.parsed, self.chosen, plan.narrowed, gloss, bool(tiers))
        return replace(plan, tiers=tiers, sought=frozenset(words.sought | printed.sought | constraints.words))

    def _tiers(
        self, plan: Plan, text: str, words: FullText, unwanted: Sequence[Match], gloss: Callable[[], str]
    ) -> tuple[Tier, ...]:
        tiers, parsed = [], plan.parsed
        is_negated = any(part.kind == "without" for part in parsed.parts)
        whole_text = self.chosen if is_negated else self.chosen.also(*unwanted)
        if exact := words.exact(text):
            tiers.append(Tier(whole_text.also(exact), EXACT_BONUS))
        if (exact or text.startswith("photo:")) and self.library_has(item := IsItem((text.strip(),))):
            tiers.insert(0, Tier(whole_text.also(item), ID_BONUS))
        readings = []
        if parsed.shows and (found := words.all_words(parsed.shows) or words.all_words(gloss())):
            readings.append(all_of([*plan.narrowed.matches, found]))
        # A folder called "Christmas 2008" is found by those words, whenever its photos were taken.
        if parsed.parts and not is_negated and (found := words.all_words(text)):
            readings.append(all_of([*unwanted, found]))
        if readings:
            tiers.append(Tier(self.chosen.also(any_of(readings)), WORDS_BONUS))
        return tuple(tiers)

    def _gloss(self, text: str) -> str:
        """The vocabulary knows nouns as dictionaries list them. The gloss knows other words and forms too."""
        is_short = 0 < len(words_of(text)) <= _MOST_GLOSSED
        if not self.model.text_side.bridge or not is_short or is_english(text):
            return ""
        return self.model.parse_text(text, self.lang).english

    def _detector(self, things: Sequence[str], wanted: Query | None) -> Callable[[Array], Array] | None:
        if not things:
            return None
        known = self.model.text_side.concepts.rows
        meant: list[Sequence[str] | Vectors] = []
        for thing in things:
            senses = concepts_named(thing, self.lang)
            if not senses and not is_english(thing):
                senses = concepts_named(self.model.parse_text(thing, self.lang).english, "en")
            meant.append(
                sorted(senses & known.keys()) or self.model.text_terms([thing], self.lang).vectors[0]
            )
        return self.subjects().detector(meant, wanted.vectors[0] if wanted else None)
