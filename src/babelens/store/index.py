"""The search index: every whole-picture vector of a space, ready to scan.

It is a memory-mapped snapshot file, plus the vectors that the record has gained since. A snapshot that is
missing, stale or damaged is ignored and made again.
"""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numkong
import numpy as np

from babelens.machine import replacing
from babelens.store import codec
from babelens.store.database import Connection, counter, first
from babelens.store.spaces import Space, unpack
from babelens.vectors import Array, Scores, Vectors

_LONGEST_TAIL = 1000
"""Vectors outside the snapshot. Each costs a new process some 50 microseconds."""
_BLOCK = 8192


@dataclass(frozen=True)
class Correction:
    """A number for each image that scores need. `name` changes whenever `compute` does."""

    name: str
    compute: Callable[[Vectors], Scores]


class View:
    """The index at one moment. Rows may belong to pictures that have since left the library."""

    def __init__(self, name: str, *segments: Array, before: "View | None" = None) -> None:
        self.name = name
        """While it stays the same, rows are only added at the end."""
        self.segments = segments
        # The snapshot's columns are gathered once, not again for each addition to the tail.
        self._head: dict[str, Array] = before._head if before else {}
        self.contents, self.hubness, self._scales = map(self._column, ("content", "hubness", "scale"))

    def __len__(self) -> int:
        return len(self.contents)

    def cosines(self, vectors: Vectors) -> Scores:
        """Every row's cosine with each of the vectors, within about 0.001."""
        asked = codec.encode(vectors)
        if len(vectors) > 8:  # A float matrix product then repays the conversion.
            queries = codec.rotated(asked)
            return np.concatenate([queries @ codec.rotated(rows).T for rows in self.blocks()], axis=1)
        filled = [rows["codes"] for rows in self.segments if len(rows)]
        dots = [np.asarray(numkong.cdist(asked["codes"], codes, "dot"), np.float32) for codes in filled]
        return np.asarray(np.concatenate(dots, axis=1) * self._scales * asked["scale"][:, None])

    def rows(self, positions: Array) -> Array:
        snapshot, tail = self.segments
        found = np.empty(len(positions), tail.dtype)
        old = positions < len(snapshot)
        found[old], found[~old] = snapshot[positions[old]], tail[positions[~old] - len(snapshot)]
        return found

    def positions(self, contents: Array) -> Array:
        """Where these pictures are, or -1."""
        return np.asarray(self._positions[np.minimum(contents, len(self._positions) - 1)])

    @cached_property
    def _positions(self) -> Array:
        table = np.full(self.contents.max(initial=0) + 2, -1)
        table[self.contents] = np.arange(len(self))
        return table

    def blocks(self) -> Iterator[Array]:
        for rows in self.segments:
            yield from (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))

    def _column(self, name: str) -> Array:
        snapshot, tail = self.segments
        if name not in self._head:
            self._head[name] = np.array(snapshot[name])
        return np.concatenate([self._head[name], tail[name]])


class Index:
    def __init__(self, library: Path, space: Space, correction: Correction) -> None:
        self.space, self._folder, self._correction = space, library / "index", correction
        numbers = [("id", "<i8"), ("content", "<i8"), ("hubness", "<f4")]
        self._layout = np.dtype(numbers + codec.layout(space.dimensions).descr)
        self._lock = threading.Lock()
        self._view = View("", *[np.empty(0, self._layout)] * 2)

    def view(self, db: Connection) -> View:
        """The index, brought up to what this transaction sees."""
        with self._lock:
            stem = f"{self.space.name}-{self._correction.name}-{counter(db, 'epoch'):x}"
            if stem != self._view.name:
                self._view = View(stem, self._load(db, stem), np.empty(0, self._layout))
            snapshot, tail = self._view.segments
            newest = next((int(rows["id"][-1]) for rows in (tail, snapshot) if len(rows)), 0)
            if added := list(self._read(db, newest)):
                tail = np.concatenate([tail, *added])
                if len(tail) > _LONGEST_TAIL:
                    self._view = View(stem, self._save(np.concatenate([snapshot, tail])), tail[:0].copy())
                else:
                    self._view = View(stem, snapshot, tail, before=self._view)
            return self._view

    def _read(self, db: Connection, after: int) -> Iterator[Array]:
        query = "SELECT id, content, data FROM vectors WHERE id > ? AND space = ? AND part = '' ORDER BY id"
        cursor = db.execute(query, [after, self.space.id])
        while batch := cursor.fetchmany(2048):
            ids, contents, data = zip(*batch, strict=True)
            stored, rows = unpack(self.space, data), np.empty(len(batch), self._layout)
            rows["id"], rows["content"], rows["scale"], rows["codes"] = (
                ids,
                contents,
                stored["scale"],
                stored["codes"],
            )
            rows["hubness"] = self._correction.compute(codec.decode(stored))
            yield rows

    def _load(self, db: Connection, stem: str) -> Array:
        for file in self._folder.glob(f"{stem}.*"):
            with suppress(OSError, ValueError):
                rows = np.memmap(file, self._layout, "r").view(np.ndarray)
                # The record may be an older copy of the one that the snapshot was made from.
                last = first(db, "SELECT data FROM vectors WHERE id = ?", [int(rows["id"][-1])])
                if file.suffix == _checksum(rows) and last and rows[-1].tobytes().endswith(last):
                    return rows
        return np.empty(0, self._layout)

    def _save(self, rows: Array) -> Array:
        file = self._folder / f"{self._view.name}{_checksum(rows)}"
        with suppress(OSError):  # On a full disk, searches still work from memory.
            older = list(self._folder.glob("[!.]*.*"))
            with replacing(file) as draft:
                rows.tofile(draft)
            rows = np.memmap(file, self._layout, "r").view(np.ndarray)
            for stale in set(older) - {file}:
                stale.unlink()
        return rows


def _checksum(rows: Array) -> str:
    return f".{zlib.crc32(rows.view(np.uint8).data):08x}"
