"""What a file or an item is asked to have: words, facts and dates, and their combinations.

Each match writes SQL that keeps the rows of `images` that pass. `few` says that it will see only a few rows,
and should look each one up instead of listing all that pass.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from babelens.store.record import facts, words
from babelens.store.record.engines.connection import Clause, Connection, first, marks
from babelens.store.record.paths import PHOTO
from babelens.text.tokens import is_unspaced
from babelens.work import batched

LAST_CHARACTER = "\U0010ffff"

PLACE_KINDS = ("place", "city", "region", "country")
MANY = 2000
"""Images. Up to here, looking each one up is quicker than listing all that have a common word."""


class Superset(NamedTuple):
    """A query for every `image` that passes a match, and for some that may not."""

    query: str
    parameters: Sequence[object]
    size: int
    """Counted only up to about `MANY`."""

    @property
    def is_large(self) -> bool:
        return self.size >= MANY


class Match(Protocol):
    def sql(self, db: Connection, few: bool) -> Clause: ...
    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class HasWord:
    term: str
    """One of `text.tokens.query_words`."""
    prefix: bool = False
    only: tuple[str, ...] = ()
    """The fields in which it counts. Without any, all but the `ignored`."""
    ignored: tuple[str, ...] = ()

    @classmethod
    def whole(cls, text: str, only: tuple[str, ...] = (), ignored: tuple[str, ...] = ()) -> "HasWord":
        """An id, attribute, file name, title or caption that is this text, punctuation apart."""
        return cls(words.whole_term(text), False, only, ignored)

    @property
    def is_prefix(self) -> bool:
        # Scripts without spaces are filed by pairs of characters, so one character is always a prefix.
        return self.prefix or (len(self.term) == 1 and is_unspaced(self.term))

    def is_among(self, terms: Collection[str], field: str) -> bool:
        """What `rows` asks of the record, for the words of one text."""
        if field in self.ignored or (self.only and field not in self.only):
            return False
        return any(term.startswith(self.term) for term in terms) if self.is_prefix else self.term in terms

    def rows(self) -> Clause:
        """SQL that keeps this word's rows of `words`."""
        clauses: list[Clause] = [("term = ?", [self.term])]
        if self.is_prefix:
            clauses = [("term >= ? AND term < ?", [self.term, self.term + LAST_CHARACTER])]
        if self.only:
            clauses.append((f"field IN ({marks(self.only)})", list(self.only)))
        if self.ignored:
            clauses.append((f"field NOT IN ({marks(self.ignored)})", list(self.ignored)))
        return joined_by("AND", clauses)

    def images(self) -> Clause:
        rows, parameters = self.rows()
        query = f"""SELECT image FROM words WHERE {rows} AND +image IS NOT NULL UNION ALL
                    SELECT own.id FROM words JOIN images AS own ON own.item = words.item WHERE {rows}"""
        return query, parameters * 2

    def sql(self, db: Connection, few: bool) -> Clause:
        if not few:
            return _among(self.images())
        rows, parameters = self.rows()
        # By the term's index, each image would cost as much as the word is common.
        of_image = f"words {db.indexed_by('words_by_image')} WHERE image = images.id"
        of_item = f"words {db.indexed_by('words_by_item')} WHERE words.item = images.item"
        condition = f"""EXISTS (SELECT 1 FROM {of_image} AND {rows})
                        OR substr(images.item, 1, {len(PHOTO)}) <> '{PHOTO}'
                           AND EXISTS (SELECT 1 FROM {of_item} AND {rows})"""
        return condition, parameters * 2


class _FactMatch(ABC):
    @abstractmethod
    def rows(self) -> Clause:
        """SQL that keeps its rows of `facts`."""

    def images(self) -> Clause:
        rows, parameters = self.rows()
        return f"SELECT image FROM facts WHERE {rows}", parameters

    def sql(self, db: Connection, few: bool) -> Clause:
        return _has_fact(db, self.rows()) if few else _among(self.images())


@dataclass(frozen=True)
class HasFact(_FactMatch):
    kinds: tuple[str, ...]
    values: tuple[str, ...]
    """Any of them will do, whatever the case and accents."""

    def rows(self) -> Clause:
        rows = f"kind IN ({marks(self.kinds)}) AND term IN ({marks(self.values)})"
        return rows, [*self.kinds, *map(facts.term, self.values)]


@dataclass(frozen=True)
class HasKind(_FactMatch):
    """A fact of one of these kinds, whatever its value."""

    kinds: tuple[str, ...]

    def rows(self) -> Clause:
        return f"kind IN ({marks(self.kinds)})", list(self.kinds)


@dataclass(frozen=True)
class HasGivenName(_FactMatch):
    """A person whose name is this one, or starts with it."""

    name: str

    def rows(self) -> Clause:
        name = facts.term(self.name)
        # "!" is the character after the space.
        return "kind = 'person' AND term >= ? AND term < ?", [name, f"{name}!"]


@dataclass(frozen=True)
class PrintsPhrase:
    """A line of printed text holds it. No index helps, so it comes with the phrase's words."""

    text: str

    def sql(self, db: Connection, few: bool) -> Clause:
        position = db.variant(sqlite="instr", postgres="strpos")
        rows = f"kind = ? AND {position}(term, ?) > 0"
        return _has_fact(db, (rows, [words.PRINTED, facts.term(self.text)]))


@dataclass(frozen=True)
class Southern(_FactMatch):
    """Taken south of the equator, where the seasons are the other way round."""

    def rows(self) -> Clause:
        # A position starts with its latitude, and "." is the character after "-".
        return "kind = 'position' AND term >= '-' AND term < '.'", []


@dataclass(frozen=True)
class TakenWithin:
    since: str
    until: str
    """Each is the start of an ISO time stamp, such as "2024-05". Both ends count."""

    def sql(self, db: Connection, few: bool) -> Clause:
        # "~" sorts after the rest of any time stamp, so the whole last day, month or year is in.
        return "taken IS NOT NULL AND taken BETWEEN ? AND ?", [self.since, f"{self.until}~"]


@dataclass(frozen=True)
class TakenInMonth:
    """Of any year."""

    month: int

    def sql(self, db: Connection, few: bool) -> Clause:
        condition = "taken IS NOT NULL AND substr(taken, 6, 2) = ? AND taken_precision <> 'year'"
        return condition, [f"{self.month:02}"]


@dataclass(frozen=True)
class Undated:
    def sql(self, db: Connection, few: bool) -> Clause:
        return "taken IS NULL", []


@dataclass(frozen=True)
class IsItem:
    ids: tuple[str, ...]

    def sql(self, db: Connection, few: bool) -> Clause:
        listed = db.variant(sqlite="value FROM json_each(?)", postgres="json_array_elements_text(?)")
        return f"images.item IN (SELECT {listed})", [json.dumps([id for id in self.ids if id.isprintable()])]


@dataclass(frozen=True)
class Not:
    match: Match

    def sql(self, db: Connection, few: bool) -> Clause:
        condition, parameters = self.match.sql(db, few)
        return f"NOT ({condition})", parameters


@dataclass(frozen=True)
class _Group:
    word: str
    matches: tuple[Match, ...]

    def sql(self, db: Connection, few: bool) -> Clause:
        if not self.matches:
            return ("TRUE" if self.word == "AND" else "FALSE"), []
        return joined_by(self.word, [match.sql(db, few) for match in self.matches])


def occurring(db: Connection, asked: Iterable[HasWord]) -> set[HasWord]:
    """The words that some file or item has. Most are ruled out together, by their terms alone."""
    asked = set(asked)
    terms = sorted({word.term for word in asked if not word.is_prefix})
    present: set[str] = set()
    for some in batched(terms, 1000):
        query = f"""SELECT column1 FROM (VALUES {",".join(["(?)"] * len(some))}) AS asked
                    WHERE EXISTS (SELECT 1 FROM words WHERE term = column1)"""
        present.update(term for (term,) in db.execute(query, some).fetchall())
    found = set()
    for word in asked:
        if word.is_prefix or word.term in present:
            rows, parameters = word.rows()
            if first(db, f"SELECT 1 FROM words WHERE {rows} LIMIT 1", parameters):
                found.add(word)
    return found


def narrowest(db: Connection, match: Match) -> Superset | None:
    """From the rarest of the words and facts that it needs. None where no index lists any of them."""
    if isinstance(match, HasWord | _FactMatch):
        query, parameters = match.images()
        size = first(db, f"SELECT count(*) FROM ({query} LIMIT {MANY}) AS listed", parameters)
        return Superset(query, parameters, size)
    if not isinstance(match, _Group):
        return None
    parts = []
    for part in match.matches:
        if found := narrowest(db, part):
            parts.append(found)
            if match.word == "AND" and not found.size:
                break
    if match.word == "AND":
        return min(parts, key=lambda part: part.size, default=None)
    if not parts or len(parts) < len(match.matches):
        return None
    query = " UNION ALL ".join(part.query for part in parts)
    parameters = [value for part in parts for value in part.parameters]
    return Superset(query, parameters, sum(part.size for part in parts))


def ignoring(match: Match, fields: tuple[str, ...]) -> Match:
    """The same, but no word counts in these fields."""
    if isinstance(match, HasWord):
        return replace(match, ignored=(*match.ignored, *fields))
    if isinstance(match, Not):
        return Not(ignoring(match.match, fields))
    if isinstance(match, _Group):
        return _Group(match.word, tuple(ignoring(each, fields) for each in match.matches))
    return match


def all_of(matches: Iterable[Match]) -> Match:
    return _Group("AND", tuple(dict.fromkeys(matches)))


def any_of(matches: Iterable[Match]) -> Match:
    return _Group("OR", tuple(dict.fromkeys(matches)))


def joined_by(word: str, clauses: Sequence[Clause]) -> Clause:
    condition = f" {word} ".join(f"({sql})" for sql, _ in clauses)
    return condition, [value for _, values in clauses for value in values]


def facts_by_image(db: Connection) -> str:
    """The table, held to its primary key. By the other index, each image would cost a scan of a kind."""
    return f"facts {db.indexed_by('sqlite_autoindex_facts_1')}"


def _has_fact(db: Connection, rows: Clause) -> Clause:
    return f"EXISTS (SELECT 1 FROM {facts_by_image(db)} WHERE image = images.id AND {rows[0]})", rows[1]


def _among(images: Clause) -> Clause:
    return f"images.id IN ({images[0]})", images[1]
