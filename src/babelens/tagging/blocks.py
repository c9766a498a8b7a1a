"""A library's items with their stored vectors, a block at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from babelens.store.record.database import Connection, Database
from babelens.store.record.queries import searchable
from babelens.store.record.queries.filters import Filter, Pictures
from babelens.store.record.queries.items import Item, item_contents, read_item, read_items
from babelens.store.record.spaces import Space
from babelens.vectors import Array
from babelens.work import Progress, batched

BLOCK = 512

_ItemPictures = tuple[Item, tuple[int, ...]]
"""An item, and the content ids of its pictures."""


@dataclass(frozen=True)
class ItemBlock:
    items: list[Item]
    sizes: list[int]
    """How many of `rows` each item has."""
    rows: Array
    """The items' stored vectors, in their order."""


def item_blocks(
    database: Database,
    space: Space,
    chosen: Filter,
    ids: Sequence[str] | None,
    each_picture: bool,
    progress: Progress,
) -> Iterator[ItemBlock]:
    """The items are chosen now. No transaction stays open while the caller takes its time over them.

    Those that have no vector, or leave meanwhile, are passed over. With `each_picture`, a catalogue item
    comes once for each of its pictures.
    """
    with database.reading() as db:
        contents = item_contents(db, chosen, ids)
        for id in ids or ():
            if id not in contents:
                read_item(db, id, chosen)  # Raises, unless it is an item that has no picture.

    def read() -> Iterator[ItemBlock]:
        done = 0
        for some in batched(contents, BLOCK):
            with database.reading() as db:
                items = list(_items(db, {id: contents[id] for id in some}, chosen, each_picture))
                pictures = set(chain.from_iterable(contents[id] for id in some))
                rows = searchable.of_contents(db, space, list(pictures))
            block = _in_order(items, rows)
            if block.items:
                yield block
            done += len(some)
            progress("Tagging", done, len(contents))

    return read()


def _items(
    db: Connection, contents: dict[str, tuple[int, ...]], chosen: Filter, each_picture: bool
) -> Iterator[_ItemPictures]:
    items = read_items(db, list(contents), chosen)
    for id, pictures in contents.items():
        if id not in items:
            continue
        if each_picture and items[id].in_catalogue and len(pictures) > 1:
            yield from _by_picture(db, id, pictures, chosen)
        else:
            yield items[id], pictures


def _by_picture(db: Connection, id: str, contents: Iterable[int], chosen: Filter) -> Iterator[_ItemPictures]:
    """An item once for each of its pictures, with only the files that show it."""
    for content in contents:
        only = replace(chosen, pictures=Pictures(np.array([content])))
        for item in read_items(db, [id], only).values():
            yield item, (content,)


def _in_order(items: Iterable[_ItemPictures], rows: Array) -> ItemBlock:
    rows_of_picture = defaultdict(list)  # A video has a row for each of its moments.
    for row, content in enumerate(rows["content"].tolist()):
        rows_of_picture[content].append(row)
    kept, sizes, order = [], [], []
    for item, pictures in items:
        own_rows = [row for content in pictures for row in rows_of_picture[content]]
        if own_rows:
            kept.append(item)
            sizes.append(len(own_rows))
            order += own_rows
    return ItemBlock(kept, sizes, rows.take(order))
