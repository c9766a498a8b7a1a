"""A fact about a photo, and the rule that settles which of several sources is believed."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from babelens.metadata.dates import first_moment

Kind = Literal[
    "taken",
    "title",
    "headline",
    "caption",
    "comment",
    "keyword",
    "category",
    "person",
    "rating",
    "position",
    "camera",
    "duration",
    "place",
    "city",
    "region",
    "country",
    "folder",
    "name",
    "printed",
]
"""A category is a broader level of a keyword. A place is a spot within a city, such as a park.
`printed` is a line of text in the picture, and its detail has its `box`."""

Source = Literal[
    "sidecar", "takeout", "xmp", "iptc", "exif", "container", "name", "path", "import", "gazetteer", "ocr"
]
DERIVED_SOURCES = ("path", "gazetteer")
"""Their facts follow from a file's path and its other facts."""

_POOLED = ("keyword", "category", "person")
_SINGLE = ("taken", "rating", "position", "camera")
UNRATED = "0"


@dataclass(frozen=True)
class Fact:
    kind: Kind
    value: str
    """Text, for every kind.

    `taken` is the local time in ISO 8601, as far as it is known: `1974`, `1974-06`, `1974-06-02` or
    `1974-06-02T18:30:05`. `rating` is `1` to `5`, or `-1` for rejected. `position` is `48.85837,2.29448`.
    `duration` is in seconds.
    """
    source: Source
    detail: str | None = None
    """JSON, for what else is known of it, such as where in the picture it is."""


def settle(statements: Iterable[Iterable[Fact]]) -> list[Fact]:
    """The facts that stand, given what each source states, the most trusted source first.

    Keywords and people are pooled. Any other kind comes from the first source that states it.
    """
    kept: dict[tuple[Kind, str], Fact] = {}
    for facts in statements:
        closed = {kind for kind, _ in kept if kind not in _POOLED}
        for fact in facts:
            if fact.kind not in closed:
                kept.setdefault((fact.kind, fact.value), fact)
            if fact.kind in _SINGLE:
                closed.add(fact.kind)
    kept.pop(("rating", UNRATED), None)  # It has done its job, which is to override an older rating.
    return list(kept.values())


def taken_of(facts: Iterable[Fact]) -> datetime | None:
    """The capture time. A year, month or day counts as its first moment."""
    for fact in facts:
        if fact.kind == "taken":
            return datetime.fromisoformat(first_moment(fact.value))
    return None
