"""Showing what a search found: hits on stdout, and all that is said about them on stderr."""

import os
import re
import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from typer import Exit

from babelens.albums import AlbumReport
from babelens.cli.output import counted, plain, printable, show, show_bytes, show_json, tell
from babelens.search.hits import PICTURE, Hit, Hits
from babelens.search.parsing import ParsedQuery
from babelens.search.rescorers.understanding import Understanding
from babelens.store.record.queries.facets import Facets
from babelens.store.record.queries.items import Item

_LONGEST_REASON = 40
"""Characters. A caption that matched may be a page long."""


def show_hit(hit: Hit, as_json: bool, null: bool) -> None:
    """An item without a picture is shown by its id."""
    name = str(hit.path or hit.id)
    if as_json:
        show_json(as_record(hit))
    elif null:
        show_bytes(os.fsencode(name) + b"\0")
    elif not sys.stdout.isatty():
        # A line break in a name would otherwise hand the next program a second, forged path.
        show_bytes(os.fsencode(printable(name) if re.search("[\r\n]", name) else name) + b"\n")
    else:
        day = [f"{hit.taken:%Y-%m-%d}"] if hit.taken else []
        words = [reason for reason in hit.matched if reason.field not in (PICTURE, "taken", "id")][:2]
        reasons = [f"{reason.field}: {reason.value[:_LONGEST_REASON]}" for reason in words]
        moment = [] if hit.time is None else [f"at {timedelta(seconds=int(hit.time))}"]
        show(f"{hit.relevance:4.0%}  {name}{notes(hit, *moment, *day, *reasons)}")
        for path in hit.paths[1:]:
            show(f"   =  {path}")
        for copy in hit.copies:
            show(f"   ~  {copy.path}")


def as_record(hit: Hit) -> dict[str, object]:
    return {"path": hit.path and str(hit.path)} | dict(plain(hit))


def notes(item: Item, *first: str) -> str:
    said = list(first)
    if item.in_catalogue:
        said.append(f"id {item.id}")
    if item.offline:
        said.append("offline")
    return f"  ({', '.join(said)})" if said else ""


def tell_parts(query: ParsedQuery) -> None:
    if query.parts:
        shows = [f"shows: {query.shows}"] if query.shows else []
        tell(" · ".join([*shows, *(f"{part.kind}: {part.value}" for part in query.parts)]))


def tell_what_is_left_out(hits: Hits, everything: bool, offset: int) -> None:
    if hits.more:
        tell(f"There are more than these {len(hits):,}. Add --limit 0 for all.")
    elif offset and not hits:
        tell(f"There is no hit after the first {offset:,}.")
    elif not hits and (everything or (hits.query.parts and not hits.query.shows)):
        tell("No image passes the filters.")
    elif not hits and hits.understood:
        tell("Nothing matches. Add --all to see the nearest anyway.")
    if not (hits.understood or any(reason.field != PICTURE for hit in hits for reason in hit.matched)):
        tell(
            "The query's words were not understood. Check the spelling, or name the language with --lang. "
            "`babelens languages` shows which work, and `babelens learn` teaches another."
        )
    if hits.undated:
        tell(f"Left out for having no date: {counted(hits.undated, 'item')}.")


def tell_album(report: AlbumReport) -> None:
    """An album that lacks some of the hits is a failure, as it is for `cp`."""
    for path, reason in report.skipped:
        tell(f"Skipped {path}: {reason}")
    had = f", which had {report.unchanged:,} already" if report.unchanged else ""
    tell(f"Added {counted(len(report.added), 'file')} to {report.folder}{had}.")
    if report.skipped:
        raise Exit(1)


def show_facets(facets: Facets, total: int, as_json: bool) -> None:
    if as_json:
        show_json({"total": total} | dict(plain(facets)))
        return
    show(counted(total, "item"))
    groups: dict[str, Mapping[Any, int]] = {
        "people": facets.people,
        "places": facets.places,
        "years": facets.years,
        "ratings": facets.ratings,
        "keywords": facets.keywords,
    }
    for name, counts in [*groups.items(), *facets.attributes.items()]:
        if counts:
            show(f"{name}: " + ", ".join(f"{value} ({count:,})" for value, count in counts.items()))
    for name, (least, greatest) in facets.ranges.items():
        show(f"{name}: {least:.12g} to {greatest:.12g}")


def tell_meaning(meaning: Understanding) -> None:
    lines = {
        "Read as": meaning.english,
        "Things": ", ".join(meaning.entities),
        "Attributes": ", ".join(f"{concept} → {of}" if of else concept for concept, of in meaning.attributes),
        "Expanded by": ", ".join(meaning.expansions) if meaning.weights.expansion else "",
        "Weights": ", ".join(f"{name} {w:.2f}" for name, w in meaning.weights._asdict().items() if w),
    }
    for name, line in lines.items():
        tell(f"{name + ':':13}{line or '-'}")


def why(hit: Hit) -> str:
    parts = ", ".join(f"{name} {part:+.4f}" for name, part in (hit.why or {"plain": hit.score}).items())
    if box := hit.region:
        return f"{parts}; best in {box.left:.0%}-{box.right:.0%} across, {box.top:.0%}-{box.bottom:.0%} down"
    return parts
