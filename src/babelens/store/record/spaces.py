"""Vector spaces, and the vectors stored in them: of whole pictures, their regions, and videos' moments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from babelens.images.formats import LIVE
from babelens.store import codec
from babelens.store.record.database import Connection, first, new_epoch, rows_for
from babelens.store.record.files import PHOTO_ID
from babelens.store.record.paths import absolute
from babelens.store.rounding import PLAIN, Rounding
from babelens.vectors import Array, Vectors

WHOLE = ""
"""The part that stands for the whole picture."""


@dataclass(frozen=True)
class Space:
    id: int
    name: str
    model: str
    dimensions: int


class Content(NamedTuple):
    key: str
    width: int | None = None
    height: int | None = None
    fingerprint: int | None = None
    pixels: int | None = None


def space_in(db: Connection, state: Literal["active", "filling"]) -> Space | None:
    rows = db.execute("SELECT id, name, model, dimensions FROM spaces WHERE state = ?", [state]).fetchall()
    return Space(*rows[0]) if rows else None


def begin_space(db: Connection, name: str, model: str, dimensions: int) -> Space:
    """Make this the space that new vectors go to. Searches stay with the active one until `activate`."""
    db.execute("UPDATE spaces SET state = 'retired' WHERE state = 'filling'")
    number = first(
        db,
        """INSERT INTO spaces (name, model, dimensions, state) VALUES (?, ?, ?, 'filling')
           ON CONFLICT (name) DO UPDATE SET model = excluded.model,
               state = CASE spaces.state WHEN 'active' THEN 'active' ELSE 'filling' END
           RETURNING id""",
        [name, model, dimensions],
    )
    space = Space(number, name, model, dimensions)
    if not space_in(db, "active"):
        activate(db, space)
    return space


def activate(db: Connection, space: Space) -> None:
    db.execute("UPDATE spaces SET state = CASE id WHEN ? THEN 'active' ELSE 'retired' END", [space.id])


def is_embedded(db: Connection, space: Space, key: str) -> bool:
    query = """SELECT 1 FROM contents JOIN vectors ON content = contents.id
               WHERE key = ? AND space = ? AND part = ''"""
    return bool(first(db, query, [key, space.id]))


def lacking(db: Connection, space: Space) -> dict[str, list[Path]]:
    """The files of each picture that has no vector in `space`, by content key."""
    rows = db.execute(
        """SELECT key, roots.path, images.path
           FROM images JOIN contents ON contents.id = content LEFT JOIN roots ON roots.id = root
           WHERE NOT EXISTS (SELECT 1 FROM vectors
                             WHERE content = contents.id AND space = ? AND part = '')""",
        [space.id],
    )
    found = defaultdict(list)
    for key, root, path in rows:
        found[key].append(absolute(root, path))
    return found


def add_contents(db: Connection, contents: Sequence[Content]) -> None:
    db.executemany(
        "INSERT INTO contents (key, width, height, fingerprint, pixels) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        contents,
    )


def renew_contents(db: Connection, space: Space, contents: Sequence[Content]) -> None:
    """For pictures that were decoded anew. Their vectors in `space` go, for the caller to replace."""
    db.executemany(
        "UPDATE contents SET width = ?, height = ?, fingerprint = ?, pixels = ? WHERE key = ?",
        [(*appearance, key) for key, *appearance in contents],
    )
    db.executemany(
        "DELETE FROM vectors WHERE content = (SELECT id FROM contents WHERE key = ?) AND space = ?",
        [(content.key, space.id) for content in contents],
    )
    new_epoch(db)


def read_contents(db: Connection, keys: Sequence[str]) -> dict[str, Content]:
    query = "SELECT key, width, height, fingerprint, pixels FROM contents WHERE key IN ({keys})"
    return {row[0]: Content(*row) for row in rows_for(db, query, keys)}


def hand_down_id(db: Connection, old: str, new: str) -> None:
    """Give the photo id of one content to another, unless files hold that one under an id already."""
    db.execute(
        f"""UPDATE contents
            SET photo = (SELECT {PHOTO_ID} FROM contents AS old WHERE key = ?)
            WHERE key = ? AND NOT EXISTS (SELECT 1 FROM images WHERE content = contents.id)""",
        [old, new],
    )


def hand_down_vectors(db: Connection, old: str, new: str) -> None:
    """Copy those of one content's vectors, in every space, that another lacks."""
    db.execute(
        """INSERT INTO vectors (content, space, part, data, second)
           SELECT heir.id, space, part, data, second
           FROM contents AS old JOIN vectors ON content = old.id, contents AS heir
           WHERE old.key = ? AND heir.key = ? ON CONFLICT DO NOTHING""",
        [old, new],
    )


def add_vectors(
    db: Connection,
    space: Space,
    keys: Sequence[str],
    vectors: Vectors,
    part: str = WHOLE,
    rounding: Rounding = PLAIN,
) -> None:
    _insert(db, space, [(key, part, None) for key in keys], vectors, rounding)


def add_moments(
    db: Connection, space: Space, key: str, moments: Mapping[float, Vectors], rounding: Rounding
) -> None:
    """Store a video's vectors by their second. The first is its cover, and stands for the whole of it."""
    cover, *others = moments
    parts = [(key, WHOLE, cover), *((key, f"@{second:.3f}", second) for second in others)]
    _insert(db, space, parts, np.stack(list(moments.values())), rounding)


def _insert(
    db: Connection,
    space: Space,
    parts: Sequence[tuple[str, str, float | None]],
    vectors: Vectors,
    rounding: Rounding,
) -> None:
    """`parts` has each vector's content key, part and second."""
    # In float32, a row's place in its batch now and then tips a code to the next level.
    values = db.vector_values(rounding.encode(vectors.astype(np.float64)))
    db.executemany(
        """INSERT INTO vectors (content, space, part, second, data)
           SELECT contents.id, spaces.id, ?, ?, ? FROM contents, spaces WHERE key = ? AND spaces.id = ?
           ON CONFLICT DO NOTHING""",
        [
            (part, second, value, key, space.id)
            for (key, part, second), value in zip(parts, values, strict=True)
        ],
    )


def read_moments(db: Connection, space: Space, content: int) -> dict[float, Vectors]:
    """A video's decoded vectors by their second, the cover first."""
    query = """SELECT second, data FROM vectors
               WHERE content = ? AND space = ? AND second IS NOT NULL ORDER BY part <> '', second"""
    found = dict(db.execute(query, [content, space.id]).fetchall())
    return dict(zip(found, codec.decode(unpack(space, list(found.values()))), strict=True))


def count_moments(db: Connection, space: Space, contents: Sequence[int]) -> dict[int, int]:
    """Of the videos with these ids. The clip of a Live Photo counts as a picture, and is left out."""
    # A moment is told by its part, since the table's index has that.
    query = f"""SELECT content, count(*) FROM vectors
                WHERE content IN ({{keys}}) AND space = ? AND substr(part, 1, 1) IN ('', '@')
                GROUP BY content HAVING NOT EXISTS (
                    SELECT 1 FROM images {db.indexed_by("images_by_content")}
                    WHERE images.content = vectors.content AND type = '{LIVE}')"""
    return dict(rows_for(db, query, contents, [space.id]))


def read_regions(db: Connection, space: Space, contents: Sequence[int]) -> tuple[list[int], list[str], Array]:
    """For each stored region of these pictures: its picture, its name, and its encoded vector."""
    query = """SELECT content, part, data FROM vectors
               WHERE content IN ({keys}) AND space = ? AND part > '' AND second IS NULL"""
    rows = sorted(rows_for(db, query, list(set(contents)), [space.id]), key=lambda row: row[1])
    return [row[0] for row in rows], [row[1] for row in rows], unpack(space, [row[2] for row in rows])


def having_region(db: Connection, space: Space, contents: Sequence[int], kind: str) -> set[int]:
    query = "SELECT DISTINCT content FROM vectors WHERE content IN ({keys}) AND space = ? AND part LIKE ?"
    return {content for (content,) in rows_for(db, query, contents, [space.id, f"{kind} %"])}


def vectors_by_key(db: Connection, space: Space, keys: Sequence[str]) -> dict[str, Vectors]:
    """The decoded vector of each of these pictures that has one."""
    query = """SELECT key, data FROM contents JOIN vectors ON content = contents.id
               WHERE key IN ({keys}) AND space = ? AND part = ''"""
    found = dict(rows_for(db, query, keys, [space.id]))
    return dict(zip(found, codec.decode(unpack(space, list(found.values()))), strict=True))


def read_vectors(db: Connection, space: Space, contents: Sequence[int]) -> tuple[Array, Array]:
    """The ids of those pictures that have a vector, and its encoded rows."""
    query = "SELECT content, data FROM vectors WHERE content IN ({keys}) AND space = ? AND part = ''"
    rows = rows_for(db, query, contents, [space.id])
    return np.array([row[0] for row in rows], np.int64), unpack(space, [row[1] for row in rows])


def unpack(space: Space, data: Sequence[bytes]) -> Array:
    return np.frombuffer(b"".join(data), codec.layout(space.dimensions))


def fingerprints(db: Connection, contents: Sequence[int]) -> dict[int, int | None]:
    return dict(rows_for(db, "SELECT id, fingerprint FROM contents WHERE id IN ({keys})", contents))
