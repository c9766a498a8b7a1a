"""What is known about each file, and which extractors have run on it.

Facts belong to a row of `images`, since two copies of a picture may lie in different folders, with different
sidecars. The row's capture time and its words follow from them.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from babelens.metadata.dates import first_moment
from babelens.metadata.facts import Fact
from babelens.store.record import words
from babelens.store.record.engines.connection import Connection, first, rows_for
from babelens.text.tokens import fold

_COMPARED = 200
"""Characters of a value that filters compare. Index entries must stay small."""
_PRECISIONS = {4: "year", 7: "month", 10: "day"}
"""By the length of the date as it was stated. A longer one is exact to the second."""


class Extraction(NamedTuple):
    """The outcome of one extractor on one file."""

    version: int
    facts: list[Fact]


def put(db: Connection, outcomes: Mapping[int, Mapping[str, Extraction]]) -> None:
    """Store each image's outcomes, by extractor, in place of that extractor's earlier facts."""
    versions = _versions(db, list(outcomes))
    images = [image for image in versions if outcomes[image]]
    before, replaced, rows = of_images(db, images), [], []
    for image in images:
        for extractor, (_, found) in outcomes[image].items():
            if found == before[image].get(extractor, []):
                continue
            if extractor in before[image]:
                replaced.append((image, extractor))
            for position, fact in enumerate(found):
                value = _storable(fact.value)
                rows.append(
                    (image, extractor, position, fact.kind, value, fact.source, fact.detail, term(value))
                )
    db.executemany("DELETE FROM facts WHERE image = ? AND extractor = ?", replaced)
    db.executemany("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    stored = rows_for(db, "SELECT image, kind, value FROM facts WHERE image IN ({keys})", images)
    dates = {image: value for image, kind, value in stored if kind == "taken"}
    updates = []
    for image in images:
        now = {extractor: outcome.version for extractor, outcome in outcomes[image].items()}
        updates.append((_as_text(versions[image] | now), *_capture_time(dates.get(image)), image))
    db.executemany("UPDATE images SET extracted = ?, taken = ?, taken_precision = ? WHERE id = ?", updates)
    words.file_images(db, images, stored)


def of_images(db: Connection, images: Sequence[int]) -> dict[int, dict[str, list[Fact]]]:
    """Each image's facts, by extractor."""
    query = """SELECT image, extractor, kind, value, source, detail FROM facts
               WHERE image IN ({keys}) ORDER BY image, extractor, position"""
    found: dict[int, dict[str, list[Fact]]] = defaultdict(dict)
    for image, extractor, *fact in rows_for(db, query, images):
        found[image].setdefault(extractor, []).append(Fact(*fact))
    return found


def version_sets(db: Connection) -> dict[str, Mapping[str, int]]:
    """Each value of `images.extracted` that occurs, with its versions. There are few, so it skips between."""
    found: dict[str, Mapping[str, int]] = {}
    text = ""
    while text := first(db, "SELECT min(extracted) FROM images WHERE extracted > ?", [text]):
        found[text] = read_versions(text)
    return found


def expire(db: Connection, extractor: str, images: Sequence[int]) -> int:
    """Have an extractor run on these images again. Returns how many of them it had run on."""
    updates = []
    for image, versions in _versions(db, images).items():
        if versions.pop(extractor, None) is not None:
            updates.append((_as_text(versions), image))
    db.executemany("UPDATE images SET extracted = ? WHERE id = ?", updates)
    return len(updates)


def set_version(db: Connection, extractor: str, version: int, images: Sequence[int]) -> None:
    """The facts that it found before stay as they are."""
    updates = [(_as_text(own | {extractor: version}), image) for image, own in _versions(db, images).items()]
    db.executemany("UPDATE images SET extracted = ? WHERE id = ?", updates)


def term(value: str) -> str:
    """A value as filters compare it."""
    return fold(_storable(value[: 2 * _COMPARED]))[:_COMPARED]


def _versions(db: Connection, images: Sequence[int]) -> dict[int, dict[str, int]]:
    rows = rows_for(db, "SELECT id, extracted FROM images WHERE id IN ({keys})", images)
    return {image: dict(read_versions(text)) for image, text in rows}


def _capture_time(date: str | None) -> tuple[str | None, str | None]:
    """The first moment of a date, so that all dates sort and compare alike, and how exact it is."""
    if not date:
        return None, None
    return first_moment(date), _PRECISIONS.get(len(date), "second")


def _storable(text: str) -> str:
    """A file's name may not be UTF-8, and PostgreSQL takes no zero byte."""
    return text.replace("\0", " ").encode(errors="replace").decode()


@lru_cache(maxsize=64)
def read_versions(text: str) -> Mapping[str, int]:
    return dict(json.loads(text))


def _as_text(versions: Mapping[str, int]) -> str:
    return json.dumps(versions, sort_keys=True, separators=(",", ":"))
