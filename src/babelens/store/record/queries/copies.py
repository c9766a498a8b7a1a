"""The files that hold a picture: for reading it again, and for telling which of them are copies."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from babelens.images.urls import StorePath
from babelens.store.record.database import Connection, rows_for
from babelens.store.record.paths import UPLOAD, absolute
from babelens.store.record.queries.filters import Filter


class PictureFile(NamedTuple):
    path: Path
    image: int
    item: str
    type: str | None
    stamp: int | None
    offline: bool
    content: int
    key: str
    pixels: int
    fingerprint: int | None


def files_of(db: Connection, contents: Sequence[int], chosen: Filter) -> list[PictureFile]:
    condition, parameters = chosen.among(contents).where(db, few=True)
    query = f"""SELECT roots.path, passing.path, passing.id, item, type, stamp, offline = 1,
                       content, key, coalesce(CAST(width AS BIGINT) * height, 0), fingerprint
                FROM (SELECT * FROM images {db.indexed_by("images_by_content")}
                      WHERE content IN ({{keys}}) AND {condition}) AS passing
                JOIN contents ON contents.id = content LEFT JOIN roots ON roots.id = root"""
    rows = rows_for(db, query, contents, parameters)
    return [PictureFile(absolute(root, path), *rest) for root, path, *rest in rows]


def may_be_there(path: Path) -> bool:
    """A quick test. An upload is in the record, and asking an object store would take as long as reading."""
    return isinstance(path, StorePath) or os.fsencode(path).startswith(UPLOAD) or os.path.isfile(path)  # noqa: PTH113  (faster)


def held_twice(db: Connection, chosen: Filter) -> list[int]:
    """The pictures that several images share byte for byte."""
    condition, parameters = chosen.where(db)
    query = f"SELECT content FROM images WHERE {condition} GROUP BY content HAVING count(*) > 1"
    return [content for (content,) in db.execute(query, parameters)]
