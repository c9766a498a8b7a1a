"""Full text: which files and catalogue items have which words.

A word's field says where it came from: a fact's kind, `ID`, or `ATTRIBUTE` and an attribute's name.
`queries/matches.py` looks them up.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from babelens.digests import short_digest
from babelens.store.record.engines.connection import Connection, first, rows_for
from babelens.text.tokens import index_words, joined

ID = "id"
ATTRIBUTE = "@"

NOT_TEXT = ("taken", "rating", "position", "duration")
"""Kinds of fact that filters find, and whose digits would only match by chance."""
PRINTED = "printed"
PRINTED_MARK = "~"
"""Starts the terms of printed text. So only a search that asks for those finds them, and no name does."""
_NAMING = (ID, "name", "title", "caption", ATTRIBUTE)
"""Fields whose whole texts are filed too, under their `whole_term`."""


def file_images(db: Connection, images: Sequence[int], facts: Iterable[tuple[int, str, str]]) -> None:
    """Replace these images' words by those of their facts, each given as its image, kind and value."""
    filed = set(rows_for(db, "SELECT image, field, term FROM words WHERE image IN ({keys})", images))
    rows = {
        (image, kind, term)
        for image, kind, value in facts
        if kind not in NOT_TEXT
        for term in filed_under(kind, value)
    }
    db.executemany("DELETE FROM words WHERE image = ? AND field = ? AND term = ?", sorted(filed - rows))
    db.executemany("INSERT INTO words (image, field, term) VALUES (?, ?, ?)", sorted(rows - filed))


def file_item(db: Connection, item: str, attributes: Mapping[str, Any], is_new: bool = True) -> None:
    """Add the words of these attributes of a catalogue item, and those of its id if it `is_new`."""
    texts = [(ID, item)] if is_new else []
    texts += attribute_texts(attributes)
    rows = {(item, field, term) for field, text in texts for term in filed_under(field, text)}
    db.executemany("INSERT INTO words (item, field, term) VALUES (?, ?, ?)", rows)


def attribute_texts(attributes: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each with its field. Whole numbers count, since article numbers and bar codes are read as those."""
    return [
        (ATTRIBUTE + name, str(value))
        for name, given in attributes.items()
        for value in (given if isinstance(given, list) else [given])
        if type(value) in (str, int)
    ]


def drop_attributes(db: Connection, item: str, names: Iterable[str]) -> None:
    fields = [(item, ATTRIBUTE + name) for name in names]
    db.executemany("DELETE FROM words WHERE item = ? AND field = ?", fields)


def rebuild(db: Connection) -> None:
    """File every word anew."""
    db.execute("DELETE FROM words")
    for item, attributes in db.execute("SELECT id, attributes FROM items"):
        file_item(db, item, json.loads(attributes))
    for start in range(0, (first(db, "SELECT max(image) FROM facts") or 0) + 1, 10_000):
        query = "SELECT image, kind, value FROM facts WHERE image >= ? AND image < ?"
        file_images(db, [], db.execute(query, [start, start + 10_000]).fetchall())


@lru_cache(maxsize=1024)  # Neighbouring files, and a page's hits, share most keywords, folders and places.
def filed_under(field: str, text: str) -> frozenset[str]:
    terms = index_words(text)
    if field == PRINTED:
        return frozenset(PRINTED_MARK + term for term in terms)
    if terms and field.startswith(_NAMING):
        terms.add(whole_term(text))
    return frozenset(terms)


def whole_term(text: str) -> str:
    """A term for the whole text. No word starts as it does."""
    return f"={short_digest(joined(text), 12)}"
