"""A PostgreSQL transaction that takes and gives the same values as SQLite's connection does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from pgvector import HalfVector
from psycopg import RawServerCursor

from babelens.store import codec
from babelens.store.record.engines.connection import T
from babelens.store.record.engines.postgres.address import Session
from babelens.vectors import Array

_STREAMED_ROWS = 2048


@lru_cache(maxsize=256)
def _numbered(query: str) -> str:
    """With $1, $2 and so on in place of each `?`."""
    start, *rest = query.split("?")
    return start + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))


class Transaction:
    """A `Connection`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.streams: list[RawServerCursor[Any]] = []

    def execute(self, query: str, parameters: Sequence[Any] = ()) -> "Result":
        return Result(self, _numbered(query), parameters)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        if listed := list(rows):
            self.session.cursor().executemany(_numbered(query), listed)

    def run_script(self, script: str) -> None:
        self.session.execute(script, prepare=False)

    def variant(self, *, sqlite: T, postgres: T) -> T:
        return postgres

    def indexed_by(self, index: str) -> str:
        return ""

    def vector_values(self, rows: Array) -> list[HalfVector]:
        """In the model's own space. Half floats are so much finer than the codes that those come back."""
        return [HalfVector(vector) for vector in codec.decode(rows)]

    def close(self) -> None:
        for stream in self.streams:
            stream.close()


class Result:
    """`Rows`. A SELECT is sent when it is first read, since that shows whether to stream it."""

    def __init__(self, transaction: Transaction, query: str, parameters: Sequence[Any]) -> None:
        self._transaction, self._query, self._parameters = transaction, query, parameters
        self._cursor = None if query.lstrip().startswith("SELECT") else self._whole()

    def __iter__(self) -> Iterator[Any]:
        while True:
            rows = self.fetchmany(_STREAMED_ROWS)
            yield from rows
            if len(rows) < _STREAMED_ROWS:
                break
        self.close()

    def fetchall(self) -> list[Any]:
        return _encoded((self._cursor or self._whole()).fetchall())

    def fetchmany(self, size: int) -> list[Any]:
        return _encoded(self._stream.fetchmany(size))

    def close(self) -> None:
        if self._cursor:
            self._cursor.close()

    def _whole(self) -> Any:
        return self._transaction.session.execute(self._query, self._parameters, binary=True)

    @cached_property
    def _stream(self) -> Any:
        if not self._cursor:
            streams = self._transaction.streams
            streams.append(RawServerCursor(self._transaction.session, f"s{len(streams)}", scrollable=False))
            self._cursor = streams[-1].execute(self._query, self._parameters, binary=True)
        return self._cursor


def _encoded(rows: list[Any]) -> list[Any]:
    """The rows, with each vector as the bytes that SQLite would hold."""
    for column in range(len(rows[0]) if rows else 0):
        first_value = next((row[column] for row in rows if row[column] is not None), None)
        if isinstance(first_value, HalfVector):
            _encode_column(rows, column)
    return rows


def _encode_column(rows: list[Any], column: int) -> None:
    """Vectors of one length are encoded together, which is far faster than one by one."""
    by_length = defaultdict(list)
    for number, row in enumerate(rows):
        if row[column] is not None:
            by_length[row[column].dimensions()].append(number)
    for numbers in by_length.values():
        vectors = np.array([rows[number][column].to_numpy() for number in numbers], np.float32)
        for number, stored in zip(numbers, codec.encode(vectors), strict=True):
            row = rows[number]
            rows[number] = (*row[:column], stored.tobytes(), *row[column + 1 :])
