"""From a name in any language to its concepts, without loading 150,000 names."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from babelens.concepts.vocabulary import DATA, concepts, languages, names
from babelens.lookups import LookupTable
from babelens.text.normalise import normalise


class Sense(NamedTuple):
    concept: str
    language: str
    usual: bool
    """Whether the name is the concept's first one in that language."""


def look_up(texts: Iterable[str]) -> dict[str, list[Sense]]:
    """The senses of those normalised texts that are names."""
    found = defaultdict(list)
    query = "SELECT name, concept, language, usual FROM names WHERE name IN (SELECT value FROM json_each(?))"
    for text, concept, language, usual in _table.select(query, [json.dumps(list(texts))]):
        found[text].append(Sense(concept, language, bool(usual)))
    return dict(found)


def names_of(concept: str) -> list[tuple[str, str]]:
    """A concept's normalised names, each with its language."""
    return _table.select("SELECT name, language FROM names WHERE concept = ?", [concept])


def _fill(db: sqlite3.Connection) -> None:
    rows = [
        (normalise(name, language), concept, language, rank == 0)
        for language in languages()
        for concept, alternatives in names(language).items()
        for rank, name in enumerate(alternatives)
        if concepts()[concept].parent
    ]
    columns = "name, concept, language, usual, PRIMARY KEY (name, concept, language)"
    db.execute(f"CREATE TABLE names ({columns}) WITHOUT ROWID")
    db.executemany("INSERT OR REPLACE INTO names VALUES (?, ?, ?, ?)", sorted(rows))
    db.execute("CREATE INDEX names_by_concept ON names (concept)")


_table = LookupTable("lexicon-2", lambda: DATA.rglob("*.tsv"), _fill)
