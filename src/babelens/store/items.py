"""Items as searches return them: each with the images that pass a filter."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from babelens.store.database import Connection, rows_for
from babelens.store.filters import Filter
from babelens.store.paths import absolute
from babelens.vectors import Array


@dataclass(frozen=True)
class Item:
    id: str
    paths: tuple[Path, ...]
    """Its files, the best one to open first: within reach, and developed rather than RAW."""
    attributes: dict[str, Any]
    taken: datetime | None
    offline: bool
    """Whether all of its files were out of reach when their folders were last indexed."""

    @property
    def path(self) -> Path:
        return self.paths[0]


def contents_passing(db: Connection, chosen: Filter) -> Array:
    condition, parameters = chosen.where(db)
    listed = db.execute(f"SELECT group_concat(content) FROM images WHERE {condition}", parameters).fetchall()
    return np.fromstring(listed[0][0] or "", np.int64, sep=",")  # Far faster than a Python row for each.


def items_showing(db: Connection, contents: Sequence[int], chosen: Filter) -> dict[int, list[str]]:
    """The ids of the items that hold each of these pictures."""
    condition, parameters = chosen.where(db)
    query = f"""SELECT DISTINCT content, item FROM images INDEXED BY images_by_content
                WHERE content IN ({{keys}}) AND {condition} ORDER BY item"""
    found = defaultdict(list)
    for content, item in rows_for(db, query, contents, parameters):
        found[content].append(item)
    return found


def read_items(db: Connection, ids: Sequence[str], chosen: Filter) -> dict[str, Item]:
    condition, parameters = chosen.where(db)
    query = f"""SELECT item, roots.path, passing.path, offline, taken, attributes
                FROM (SELECT * FROM images INDEXED BY images_by_item
                      WHERE item IN ({{keys}}) AND {condition}) AS passing
                JOIN contents ON contents.id = content
                LEFT JOIN roots ON roots.id = root LEFT JOIN items ON items.id = item
                ORDER BY offline, type = 'raw', roots.path,
                         CASE WHEN root IS NULL THEN passing.id END, passing.path"""
    files = defaultdict(list)
    firsts: dict[str, list[Any]] = {}
    for item, root, path, *rest in rows_for(db, query, ids, parameters):
        files[item].append(absolute(root, path))
        firsts.setdefault(item, rest)
    return {
        item: Item(
            item,
            tuple(files[item]),
            json.loads(attributes or "{}"),
            taken and datetime.fromisoformat(taken),
            bool(offline),
        )
        for item, (offline, taken, attributes) in firsts.items()
    }


def contents_of(db: Connection, item: str, chosen: Filter) -> list[int]:
    condition, parameters = chosen.where(db)
    query = f"SELECT DISTINCT content FROM images WHERE item = ? AND {condition}"
    return [content for (content,) in db.execute(query, [item, *parameters])]
