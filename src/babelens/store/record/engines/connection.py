"""What the record's queries ask of a database, and helpers for writing them.

Each query is written once, with `?` for its parameters, in SQL that both SQLite and PostgreSQL read. Where
they differ, the query says so itself, with `variant` or `indexed_by`.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Protocol, TypeVar

from babelens.vectors import Array
from babelens.work import batched

T = TypeVar("T")
Clause = tuple[str, list[Any]]
"""A condition in SQL, and its parameters."""

WAIT_SECONDS = 600
"""For another writer's transaction."""


class Rows(Protocol):
    """A result. Only `fetchall` holds all of it in memory."""

    def __iter__(self) -> Iterator[Any]: ...
    def fetchall(self) -> list[Any]: ...
    def fetchmany(self, size: int, /) -> list[Any]: ...
    def close(self) -> None: ...


class Connection(Protocol):
    def execute(self, query: str, parameters: Sequence[Any] = ..., /) -> Rows: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> object: ...

    def run_script(self, script: str) -> None:
        """Several statements without parameters, within the transaction."""

    def variant(self, *, sqlite: T, postgres: T) -> T:
        """The one that is meant for this database."""

    def indexed_by(self, index: str) -> str:
        """SQL to follow a table's name, which holds SQLite to an index. PostgreSQL finds it unaided."""

    def vector_values(self, rows: Array) -> Sequence[object]:
        """Encoded vectors as parameters for `vectors.data`. Reading that column gives their bytes."""


def counter(db: Connection, name: str) -> int:
    return int(first(db, "SELECT value FROM meta WHERE name = ?", [name]) or 0)


def set_counter(db: Connection, name: str, value: int) -> None:
    db.execute(
        "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        [name, int(value)],
    )


def new_epoch(db: Connection) -> None:
    """Mark all that was derived from the vectors as stale. Within an epoch, vectors are only added."""
    set_counter(db, "epoch", secrets.randbits(62))


def first(db: Connection, query: str, parameters: Sequence[Any] = ()) -> Any:
    """The first column of the first row, or None."""
    rows = db.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def rows_for(db: Connection, query: str, keys: Sequence[Any], parameters: Sequence[Any] = ()) -> list[Any]:
    """Run a query that says `IN ({keys})` before its other parameters, for any number of keys."""
    rows = []
    for some in batched(keys, 1000):
        rows += db.execute(query.replace("{keys}", marks(some)), [*some, *parameters]).fetchall()
    return rows


def marks(values: Sized) -> str:
    """A `?` for each value."""
    return ",".join("?" * len(values))
