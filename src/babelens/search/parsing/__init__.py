"""Reading a typed query into its parts: what it shows, when, where, who, and what it rules out.

A date, place or name narrows the search only if the library has it. So "turkey sandwich" and
"1000 piece puzzle" stay searches for what they show.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from babelens.search.parsing.dates import find_dates
from babelens.search.parsing.names import Names, Occurring
from babelens.search.parsing.negation import find_negations
from babelens.search.parsing.phrases import SMALL_WORDS, Phrases
from babelens.store.record.queries.matches import HasWord, Match, Undated, all_of
from babelens.text.languages import language_tag
from babelens.text.tokens import query_words

MOST_WORDS = 40
"""A longer text is a description, and is not taken apart."""


@dataclass(frozen=True)
class Part:
    kind: Literal["date", "place", "person", "name", "without"]
    text: str
    """As it was typed, such as "in München"."""
    value: str
    """As it was understood, such as "Munich"."""


@dataclass(frozen=True)
class ParsedQuery:
    shows: str = ""
    """What is left for the pictures themselves to show."""
    parts: tuple[Part, ...] = ()


@dataclass
class Constraints:
    """What the parts of a query ask of the library."""

    dates: list[Match] = field(default_factory=list)
    """Any of them will do."""
    names: list[Match] = field(default_factory=list)
    """All must apply."""
    unwanted_names: list[Match] = field(default_factory=list)
    unwanted_things: list[str] = field(default_factory=list)
    words: set[HasWord] = field(default_factory=set)
    """Those of the names, for telling what matched."""


class Parser:
    """Collects the `constraints` of all the texts of one search."""

    def __init__(self, library_has: Callable[[Match], bool], occurring: Occurring, lang: str | None) -> None:
        self._library_has, self._occurring = library_has, occurring
        self._lang = None if lang is None else language_tag(lang).partition("-")[0]
        self.constraints = Constraints()

    def parse(self, text: str) -> ParsedQuery:
        query = Phrases(text, self._lang)
        if query.word_count(range(len(query))) > MOST_WORDS:
            return ParsedQuery(text)
        names, found = Names(query, self._library_has, self._occurring), []

        def take(span: range, part: Part) -> None:
            query.take(span)
            found.append((span.start, part))

        for when in find_dates(query, date.today()):
            if self._library_has(when.era):
                span = query.with_links(when.span)
                take(span, Part("date", query.typed(span), when.value))
                self.constraints.dates.append(when.match)
                if when.value.isdecimal():
                    self._add_folders_of(when.value)
        for negation in find_negations(query, lambda span: names.known(span) is not None):
            things = [query.typed(thing) for thing in negation.things]
            take(negation.span, Part("without", query.typed(negation.span), ", ".join(things)))
            for thing in things:
                self.rule_out(thing)
        for name in names.find():
            span = query.with_links(name.span)
            take(span, Part(name.kind, query.typed(span), name.value))
            self.constraints.names.append(name.match)
            self.constraints.words.update(map(HasWord, query_words(f"{name.value} {query.typed(name.span)}")))
        if not found:
            return ParsedQuery(text)
        in_order = sorted(found, key=lambda entry: entry[0])
        return ParsedQuery(_what_it_shows(query), tuple(part for _, part in in_order))

    def rule_out(self, text: str) -> None:
        """A person, place or brand goes by its facts. Anything else goes by what the picture shows."""
        query = Phrases(text, self._lang)
        names = Names(query, self._library_has, self._occurring)
        name = names.ruled_out(range(len(query))) if 0 < len(query) <= MOST_WORDS else None
        if name:
            self.constraints.unwanted_names.append(name.match)
        else:
            self.constraints.unwanted_things.append(text)

    def _add_folders_of(self, year: str) -> None:
        """Scans and saved pictures have no date, but their folder's name often has the year."""
        in_name = HasWord(year, only=("folder",))
        if self._library_has(match := all_of([in_name, Undated()])):
            self.constraints.dates.append(match)
            self.constraints.words.add(in_name)


def _what_it_shows(query: Phrases) -> str:
    """Nothing, where only such words as "photos" are left of "photos of Anna"."""
    at = 0
    while at < len(query):
        if not query.is_free(at):
            at += 1
        elif small := query.after(at, "photo", *SMALL_WORDS):
            at = small.stop
        else:
            return query.rest()
    return ""
