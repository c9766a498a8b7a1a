"""What a search returns."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from babelens.metadata.facts import Fact
from babelens.models.regions import Box
from babelens.search.parsing import ParsedQuery
from babelens.store.record import words
from babelens.store.record.queries.facets import Facets
from babelens.store.record.queries.items import Item
from babelens.store.record.queries.matches import HasWord

RELEVANT = 0.5
"""The relevance from which a hit passes the cut-off."""

PICTURE = "picture"
"""The `Matched.field` of a picture that shows what was asked for."""

_MOST_REASONS = 8


@dataclass(frozen=True)
class Matched:
    """One reason for a hit."""

    field: str
    """`PICTURE`, "id", a fact's kind such as "keyword" or "taken", or an attribute's name."""
    value: str
    box: Box | None = None
    """For a line of "printed" text, where in the picture it is."""


@dataclass(frozen=True)
class Hit(Item):
    score: float
    """What hits are ordered by. For an image or a vector, the plain cosine. A long video's is lowered."""
    relevance: float
    """From 0 to 1, and comparable across queries, languages and libraries."""
    copies: tuple[Item, ...] = ()
    """The near-copies that were folded into it."""
    region: Box | None = None
    """In a precise search, the part of the picture that matched better than the whole."""
    why: dict[str, float] = field(default_factory=dict)
    """After rescoring, the parts that `score` is the sum of."""
    time: float | None = None
    """For a video, the second of its best moment."""
    matched: tuple[Matched, ...] = ()
    picture: int = 0
    """Which of a catalogue item's `paths` matched best."""


class AllMatches(Protocol):
    def total(self) -> int: ...
    def undated(self) -> int: ...
    def understood(self) -> bool: ...
    def facets(self, limit: int) -> Facets: ...


class Hits(list[Hit]):
    """A page of hits. The total and the facets take a further search, so they are worked out on request."""

    def __init__(self, hits: Iterable[Hit], query: ParsedQuery, more: bool, matches: AllMatches) -> None:
        super().__init__(hits)
        self.query = query
        """How it was read."""
        self.more = more
        """Whether the limit cut the list short."""
        self._matches = matches

    @cached_property
    def total(self) -> int:
        """How many items match, on all pages."""
        return self._matches.total()

    @cached_property
    def undated(self) -> int:
        """How many more would match, but have no date for the search's dates to test."""
        return self._matches.undated()

    @cached_property
    def understood(self) -> bool:
        """False if little of the query's text could be read, as in a language that must first be taught."""
        return self._matches.understood()

    def facets(self, limit: int = 20) -> Facets:
        """Of all the matches, with at most `limit` values of each kind."""
        return self._matches.facets(limit)

    def part(self, offset: int, limit: int) -> "Hits":
        end = offset + limit
        return Hits(self[offset:end], self.query, self.more or end < len(self), self._matches)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[list[Hit]]]:
        """Another process gets the plain list, since the rest needs the library."""
        return list, (list(self),)


def matched_words(item: Item, facts: Sequence[Fact], sought: Collection[HasWord]) -> list[Matched]:
    """The item's facts and attributes that hold any of the words, those with the most first."""
    counts = {}
    for source, text, detail in _texts(item, facts):
        terms = words.filed_under(source, text)
        if count := len({word.term for word in sought if word.is_among(terms, source)}):
            counts[Matched(source.removeprefix(words.ATTRIBUTE), text, _box(detail))] = count
    return sorted(counts, key=lambda reason: -counts[reason])[:_MOST_REASONS]


def _texts(item: Item, facts: Sequence[Fact]) -> Iterator[tuple[str, str, str | None]]:
    if item.in_catalogue:
        yield words.ID, item.id, None
    yield from ((fact.kind, fact.value, fact.detail) for fact in facts if fact.kind not in words.NOT_TEXT)
    yield from ((name, text, None) for name, text in words.attribute_texts(item.attributes))


def _box(detail: str | None) -> Box | None:
    with suppress(ValueError, TypeError, LookupError, RecursionError):  # An imported fact may say anything.
        return Box(*map(float, json.loads(detail or "{}")["box"]))
    return None
