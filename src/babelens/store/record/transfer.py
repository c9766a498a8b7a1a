"""Images with their vectors, as they leave one record and merge into another.

An imported image lies under no root, so no refresh looks for its file.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from babelens.images.formats import LIVE, media_type_of
from babelens.metadata.facts import DERIVED_SOURCES, Fact, taken_of
from babelens.store import codec
from babelens.store.record import facts, spaces
from babelens.store.record.catalogue import catalogued
from babelens.store.record.database import Connection, first, rows_for, set_counter
from babelens.store.record.facts import Extraction
from babelens.store.record.folders import Subtree, roots
from babelens.store.record.paths import PHOTO, rootless_within
from babelens.store.record.queries import pictureless
from babelens.store.record.queries.filters import Filter
from babelens.store.record.spaces import Content, Space
from babelens.store.rounding import Rounding
from babelens.vectors import Vectors
from babelens.work import batched

Outcome = Literal["added", "updated", "unchanged", "held"]
"""A path is "held" where an indexed folder has another picture."""

_SAME_VECTOR = 0.9998
"""The cosine that storing a vector keeps."""
_SAME_PICTURE = 0.98
"""The cosine that two runtimes reach on one file."""
_IMPORTED = f"SELECT id, path FROM images WHERE {{}} AND substr(item, 1, {len(PHOTO)}) = ?"


class Row(NamedTuple):
    path: bytes
    """Empty for a catalogue item that has no picture. Its vector is all zeros."""
    id: str | None = None
    attributes: str | None = None
    """JSON."""
    type: str | None = None
    key: str | None = None
    taken: datetime | None = None
    width: int | None = None
    height: int | None = None
    fingerprint: int | None = None
    facts: Mapping[str, list[Fact]] | None = None
    """By extractor."""
    moments: Mapping[float, Vectors] | None = None
    """Of a video, by their second. The first has the row's own vector."""

    @property
    def owner(self) -> str:
        return _owner(self.id or PHOTO)


class Batch(NamedTuple):
    rows: list[Row]
    vectors: Vectors


def read(db: Connection, space: Space, chosen: Filter, size: int) -> Iterator[Batch]:
    """The images that pass, in the order that they came, and then the items that have none."""
    condition, parameters = chosen.where(db, few=True)
    query = f"""SELECT page.id, roots.path, page.path, item, attributes, type, key, taken, width, height,
                       fingerprint, page.content, second, data
                FROM (SELECT * FROM images WHERE id > ? AND id <= ? AND {condition}) AS page
                JOIN contents ON contents.id = page.content
                JOIN vectors ON vectors.content = page.content AND space = ? AND part = ''
                LEFT JOIN roots ON roots.id = root LEFT JOIN items ON items.id = item ORDER BY page.id"""
    page = "SELECT max(id) FROM (SELECT id FROM images WHERE id > ? ORDER BY id LIMIT ?) AS page"
    start = 0
    while end := first(db, page, [start, size]):
        found, start = db.execute(query, [start, end, *parameters, space.id]).fetchall(), end
        known = facts.of_images(db, [image for image, *_ in found])
        rows, stored, vector_count = [], [], 0
        for image, root, path, item, listed, kind, key, taken, *appearance, content, second, data in found:
            when = taken and datetime.fromisoformat(taken)
            moments = None if second is None else spaces.read_moments(db, space, content)
            row = Row(_joined(root, path), item, listed, kind, key, when, *appearance)
            rows.append(row._replace(facts=known.get(image), moments=moments))
            stored.append(data)
            vector_count += len(moments) if moments else 1
            if vector_count >= size or image == found[-1][0]:
                yield Batch(rows, codec.decode(spaces.unpack(space, stored)))
                rows, stored, vector_count = [], [], 0
    for ids in batched(pictureless.ids(db, chosen), size):
        stored = rows_for(db, "SELECT id, attributes FROM items WHERE id IN ({keys}) ORDER BY id", ids)
        rows = [Row(b"", item, listed) for item, listed in stored]
        yield Batch(rows, np.zeros((len(rows), space.dimensions), np.float32))


def merge_pictureless(db: Connection, rows: Sequence[Row]) -> list[Outcome]:
    """An item that has pictures in this record keeps them."""
    set_counter(db, catalogued.HAD_PICTURELESS, 1)
    outcomes: list[Outcome] = []
    for row in rows:
        is_new = catalogued.attributes_of(db, row.owner) is None
        if _take_attributes(db, row):
            outcomes.append("added" if is_new else "updated")
        else:
            outcomes.append("unchanged")
    return outcomes


def _take_attributes(db: Connection, row: Row) -> bool:
    """Returns whether they change. A row without any leaves those of a known item as they are."""
    if not row.attributes and catalogued.attributes_of(db, row.owner) is not None:
        return False
    return catalogued.set_attributes(db, row.owner, row.attributes or "{}")


@dataclass
class _Image:
    key: str
    item: str
    number: int | None = None
    """Its row in `images`, if it has one yet."""
    type: str | None = None
    rooted: bool = False


class Merge:
    """One batch going into the record. An image is known by its path, within its catalogue item if any."""

    def __init__(self, db: Connection, space: Space, batch: Batch, rounding: Rounding) -> None:
        self._db, self._space, self._batch, self._rounding = db, space, batch, rounding
        self._images = _images_at(db, [row.path for row in batch.rows])
        keys = {image.key for image in self._images.values()} | {row.key for row in batch.rows if row.key}
        self._vectors = spaces.vectors_by_key(db, space, list(keys))
        self._stored_facts = facts.of_images(
            db, [image.number for image in self._images.values() if image.number]
        )
        self._new_facts: dict[tuple[str, bytes], dict[str, list[Fact]]] = {}
        self._new: dict[str, int] = {}
        """The keys that have no vector yet, each with its place in the batch."""
        self._changed: dict[tuple[str, bytes], _Image] = {}
        """By owner and path, like `_images` and `_new_facts`."""
        # Keys that sort together fill the record's indexes in order, where hashes would scatter the writes.
        digest = hashlib.sha256(b"\0".join(row.path for row in batch.rows))
        digest.update(batch.vectors.data)
        self._stem = f"i{digest.hexdigest()[:16]}"

    def run(self) -> list[Outcome]:
        outcomes = [self._take(at, row) for at, row in enumerate(self._batch.rows)]
        self._store_pictures()
        self._store_facts()
        return outcomes

    def _store_pictures(self) -> None:
        db, rows = self._db, self._batch.rows
        new = {key: rows[at] for key, at in self._new.items()}
        contents = [Content(key, row.width, row.height, row.fingerprint) for key, row in new.items()]
        spaces.add_contents(db, contents)
        # A photo whose metadata was edited keeps its id when its folder is indexed here.
        # The id of a RAW file or live clip may be that of its still, and is worked out again then.
        inherited = [
            (row.id, key)
            for key, row in new.items()
            if key == row.key
            and row.owner == PHOTO
            and row.id not in (None, PHOTO + key)
            and row.type not in ("raw", LIVE)
        ]
        db.executemany("UPDATE contents SET photo = ? WHERE key = ?", inherited)
        keys = list(self._new.keys() | {image.key for image in self._changed.values()})
        ids = dict(rows_for(db, "SELECT key, id FROM contents WHERE key IN ({keys})", keys))
        for key, row in new.items():
            if row.moments:
                spaces.add_moments(db, self._space, key, row.moments, self._rounding)
        if stills := {key: at for key, at in self._new.items() if not rows[at].moments}:
            encoded = db.vector_values(self._rounding.encode(self._batch.vectors[list(stills.values())]))
            db.executemany(
                "INSERT INTO vectors (content, space, part, data) VALUES (?, ?, '', ?)"
                " ON CONFLICT DO NOTHING",
                [(ids[key], self._space.id, data) for key, data in zip(stills, encoded, strict=True)],
            )
        db.executemany(
            "UPDATE images SET item = ?, content = ? WHERE id = ?",
            [(image.item, ids[image.key], image.number) for image in self._changed.values() if image.number],
        )
        db.executemany(
            "INSERT INTO images (item, content, path, type) VALUES (?, ?, ?, ?)",
            [
                (image.item, ids[image.key], path, image.type or media_type_of(os.fsdecode(path)))
                for (_, path), image in self._changed.items()
                if not image.number
            ],
        )

    def _take(self, at: int, row: Row) -> Outcome:
        place, vector = (row.owner, row.path), self._batch.vectors[at]
        old = self._images.get(place)
        key = row.key if row.key and self._agrees(row.key, vector, _SAME_PICTURE) else None
        if old and not key and self._agrees(old.key, vector, _SAME_PICTURE if old.rooted else _SAME_VECTOR):
            key = old.key
        if old and old.rooted and key != old.key:
            return "held"
        key = key or f"{self._stem}{at:03x}"
        changed = key not in self._vectors
        if changed:
            self._new[key], self._vectors[key] = at, vector
        if not (old and old.rooted):
            changed |= self._take_facts(place, row, old, same_picture=bool(old and old.key == key))
        if not old or old.key != key:
            image = _Image(key, row.id or PHOTO + key, old.number if old else None, row.type)
            self._images[place] = self._changed[place] = image
            changed = True
        if row.owner != PHOTO:
            changed |= _take_attributes(self._db, row)
        if not old:
            return "added"
        return "updated" if changed else "unchanged"

    def _agrees(self, key: str, vector: Vectors, cosine: float) -> bool:
        """Also if the picture has no vector in this space, as during a change of model."""
        return key not in self._vectors or bool(self._vectors[key] @ vector >= cosine)

    def _take_facts(self, place: tuple[str, bytes], row: Row, old: _Image | None, same_picture: bool) -> bool:
        """Returns whether they change. What a row leaves out is kept, unless it brings another picture."""
        stored = self._stored_facts.get(old.number, {}) if old and old.number else {}
        before = self._new_facts.get(place, stored)
        if row.facts is None and same_picture:
            after = dict(before)
        else:
            after = {extractor: [] for extractor in before} | dict(row.facts or {})
        # The column wins over the fact, since it is the one that people edit.
        if row.taken and row.taken.replace(microsecond=0) != taken_of(chain(*after.values())):
            after = {name: [fact for fact in own if fact.kind != "taken"] for name, own in after.items()}
            date = Fact("taken", row.taken.isoformat(timespec="seconds"), "import")
            after["metadata"] = [date, *after.get("metadata", [])]
        # What `index` has derived since an earlier import of this row still holds.
        derived = {name: own for name, own in before.items() if own and own[0].source in DERIVED_SOURCES}
        if before in (after, after | {name: own for name, own in derived.items() if not after[name]}):
            return False
        self._new_facts[place] = after
        return True

    def _store_facts(self) -> None:
        """Under no extractor's version, so that the next `index` adds what can be derived from them."""
        query = "SELECT item, path, id FROM images WHERE path IN ({keys}) AND root IS NULL"
        found = rows_for(self._db, query, [path for _, path in self._new_facts])
        outcomes = {
            image: {extractor: Extraction(0, own) for extractor, own in brought.items()}
            for item, path, image in found
            if (brought := self._new_facts.get((_owner(item), path)))
        }
        facts.put(self._db, outcomes)


def hand_over(db: Connection, tree: Subtree) -> None:
    """Drop the imported photos whose files an indexed folder now has, or each would be listed twice."""
    condition, bounds = rootless_within(tree.path)
    _drop_held(db, db.execute(_IMPORTED.format(condition), [*bounds, PHOTO]).fetchall())


def hand_over_files(db: Connection, tree: Subtree, paths: Sequence[bytes]) -> None:
    """`hand_over` for these files alone, in the transaction that records them."""
    whole = [_joined(os.fsencode(tree.base), path) for path in paths]
    _drop_held(db, rows_for(db, _IMPORTED.format("path IN ({keys}) AND root IS NULL"), whole, [PHOTO]))


def _drop_held(db: Connection, imported: Sequence[tuple[int, bytes]]) -> None:
    if not imported:
        return
    held = _under_roots(db, [path for _, path in imported])
    pairs = [(number, held[path].number) for number, path in imported if path in held]
    db.executemany(
        """INSERT INTO departed SELECT file.root, file.path, imported.content
           FROM images AS imported, images AS file WHERE imported.id = ? AND file.id = ?
           ON CONFLICT DO NOTHING""",
        pairs,
    )
    db.executemany("DELETE FROM images WHERE id = ?", [(number,) for number, _ in pairs])


def _owner(item: str) -> str:
    return PHOTO if item.startswith(PHOTO) else item


def _joined(root: bytes | None, path: bytes) -> bytes:
    return os.path.join(root, path.replace(b"/", os.sep.encode())) if root else path  # noqa: PTH118  (bytes)


_IMAGES = """SELECT path, key, item, images.id FROM images JOIN contents ON contents.id = content
             WHERE path IN ({keys}) AND root """


def _images_at(db: Connection, paths: Sequence[bytes]) -> dict[tuple[str, bytes], _Image]:
    rootless = rows_for(db, _IMAGES + "IS NULL", paths)
    found = {(_owner(item), path): _Image(key, item, number) for path, key, item, number in rootless}
    return found | {(PHOTO, path): image for path, image in _under_roots(db, paths).items()}


def _under_roots(db: Connection, paths: Sequence[bytes]) -> dict[bytes, _Image]:
    found = {}
    for root in roots(db):
        start = _joined(os.fsencode(root.base), b"")
        inside = [p[len(start) :].replace(os.sep.encode(), b"/") for p in paths if p.startswith(start)]
        for path, key, item, number in rows_for(db, _IMAGES + "= ?", inside, [root.root]):
            found[_joined(start, path)] = _Image(key, item, number, rooted=True)
    return found
