"""Listing items without a query, a page at a time.

Images are sorted, and an item stands where the first of its images that pass the filter does.
Items that have no picture come last.
"""

import base64
import json
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from typing import NamedTuple, Self

from babelens.errors import BadInput
from babelens.store.record.catalogue.attributes import AFTER_TEXT, DATE, NUMBER, NUMERAL, TEXT
from babelens.store.record.catalogue.conditions import known_attribute
from babelens.store.record.database import Clause, Connection, rows_for
from babelens.store.record.queries import pictureless
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.items import Item, check_page, items_passing, read_items

_MOST_FETCHED = 10_000
_DEEP = 20_000
"""Past this many images, filtering the whole table in one pass is quicker than looking each one up."""


class Page(list[Item]):
    def __init__(self, items: Iterable[Item] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor
        """Give it as `after` to get the next page. None on the last one."""


class _SortKey(NamedTuple):
    """A place in the order, which keeps its meaning when items come and go."""

    taken: str
    """Empty for an undated image."""
    content: int
    """0 for an item that has no picture."""
    item: str

    @classmethod
    def from_cursor(cls, cursor: str) -> Self:
        with suppress(ValueError, RecursionError):
            match json.loads(base64.urlsafe_b64decode(cursor)):
                case [str(taken), int(content), str(item)]:
                    if 0 <= content < 2**63 and (taken + item).isprintable():
                        return cls(taken, content, item)
        raise BadInput(f"{cursor!r:.60} is no cursor. Give the one that came with the page before.")

    def as_cursor(self) -> str:
        return base64.urlsafe_b64encode(json.dumps(self).encode()).decode()


def newest_items(db: Connection, chosen: Filter, limit: int, offset: int, after: str | None) -> Page:
    """By capture time, then the undated ones by when they came. `offset` counts from `after`."""
    check_page(limit, offset)
    end = offset + limit
    # One more than the page shows that it is not the last.
    found = _newest_ids(db, chosen, end + 1, _SortKey.from_cursor(after) if after else None)
    shown = found[offset:end]
    items = read_items(db, shown, chosen)
    cursor = None
    if len(found) > end:
        keys = _sort_keys(db, chosen.where(db, few=True), shown[-1:])
        cursor = keys.get(shown[-1], _SortKey("", 0, shown[-1])).as_cursor()
    return Page((items[item] for item in shown), cursor)


def sorted_ids(db: Connection, chosen: Filter, order: str, count: int) -> list[str]:
    """The first items by "newest", "oldest", an attribute or "-" and an attribute.

    Those that lack the attribute come last.
    """
    if order == "newest":
        return _newest_ids(db, chosen, count, None)
    passing, parameters = items_passing(db, chosen)
    if order == "oldest":
        keys = "(SELECT min(taken) FROM images WHERE images.item = passing.item) NULLS LAST"
    else:
        name = known_attribute(db, order.removeprefix("-"), chosen.scope(db))
        extreme, direction = ("max", "DESC") if order.startswith("-") else ("min", "ASC")
        own = "FROM attribute_values AS own WHERE own.item = passing.item AND name = ?"
        keys = f"""(SELECT {extreme}(number) {own} AND term IN (?, ?, ?)) {direction} NULLS LAST,
                   (SELECT {extreme}(term) {own} AND term > ? AND term < ?) {direction} NULLS LAST"""
        parameters = [*parameters, name, NUMBER, NUMERAL, DATE, name, TEXT, AFTER_TEXT]
    query = f"SELECT item FROM ({passing}) AS passing ORDER BY {keys}, item LIMIT ?"
    return [item for (item,) in db.execute(query, [*parameters, min(count, 2**62)]).fetchall()]


def _newest_ids(db: Connection, chosen: Filter, count: int, start: _SortKey | None) -> list[str]:
    walked = passing = chosen.where(db, few=True)
    # Facts and words have indexes of their own, and may leave very few.
    if chosen.matches or (count > _DEEP and chosen != Filter()):
        condition, parameters = chosen.where(db)
        walked = f"+id IN (SELECT id FROM images WHERE {condition})", parameters
    found: dict[str, None] = {}
    with closing(_in_order(db, walked, start, min(count, _MOST_FETCHED))) as batches:
        for ids in batches:
            if start:  # An item with a newer image too was on an earlier page.
                keys = _sort_keys(db, passing, ids)
                ids = [item for item in ids if keys[item] < start]
            found |= dict.fromkeys(ids)
            if len(found) >= count:
                break
    if len(found) < count:
        before = start.item if start and not start.content else None
        found |= dict.fromkeys(pictureless.ids(db, chosen, count - len(found), before))
    return list(found)[:count]


def _in_order(
    db: Connection, passing: Clause, start: _SortKey | None, batch_size: int
) -> Generator[list[str], None, None]:
    """The item of each image after `start`."""
    condition, parameters = passing
    for part, bounds in _ranges_after(start):
        query = f"""SELECT item FROM images {db.indexed_by("images_by_time")} WHERE {part} AND {condition}
                    ORDER BY taken DESC NULLS LAST, content DESC, item DESC"""
        with closing(db.execute(query, [*bounds, *parameters])) as rows:
            while batch := rows.fetchmany(batch_size):
                yield [item for (item,) in batch]


def _ranges_after(start: _SortKey | None) -> list[Clause]:
    """Undated images are a range of their own, since the index cannot jump into an OR of two."""
    if start is None:
        return [("TRUE", [])]
    if start.taken:
        return [("(taken, content, item) < (?, ?, ?)", [*start]), ("taken IS NULL", [])]
    return [("taken IS NULL AND (content, item) < (?, ?)", [start.content, start.item])]


def _sort_keys(db: Connection, passing: Clause, ids: list[str]) -> dict[str, _SortKey]:
    """Where each of these items stands."""
    condition, parameters = passing
    query = f"""SELECT coalesce(taken, ''), content, item FROM images {db.indexed_by("images_by_item")}
                WHERE item IN ({{keys}}) AND {condition}"""
    keys = sorted(map(_SortKey._make, rows_for(db, query, ids, parameters)))
    return {key.item: key for key in keys}  # The newest of an item's images comes last, and so it stays.
