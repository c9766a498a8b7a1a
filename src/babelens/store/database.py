"""A library's SQLite file: opening it safely, and transactions that any thread or process may run."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from babelens.errors import LibraryError
from babelens.machine import network_file_system, replacing
from babelens.work import Progress, quiet

FORMAT = 1
_FILE = "record.sqlite"
_WAIT_SECONDS = 600

Connection = sqlite3.Connection


class Database:
    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = folder
        self._idle: list[Connection] = []
        if kind := network_file_system(folder):
            raise LibraryError(
                f"{folder} is on a network file system ({kind}), where SQLite's locks cannot be trusted. "
                "Keep the library on a local disk; the photos can stay where they are."
            )
        with self._explained():
            if not (folder / _FILE).exists():
                if not create:
                    raise LibraryError(
                        f"{folder} holds no library. Check the path, or index a folder into it."
                    )
                self._create()
        with self.reading() as db:
            if (found := counter(db, "format")) != FORMAT:
                raise LibraryError(f"{folder} has format {found}, from a newer Babelens. Upgrade to open it.")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view of the record, which never waits for a writer."""
        with self._connection() as db, db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            set_counter(db, "revision", counter(db, "revision") + 1)

    @contextmanager
    def exclusive(self, job: str = "indexing", progress: Progress = quiet) -> Iterator[None]:
        """Held through a job of many transactions. The system frees it when its holder dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / f"{job}.lock")
        with self._explained():
            with suppress(Timeout):
                lock.acquire(blocking=False)
            waited = not lock.is_locked
            while not lock.is_locked:  # In short waits, since `progress` is where a run can be stopped.
                progress("Waiting for another run on this library", 0, 1)
                with suppress(Timeout):
                    lock.acquire(timeout=0.5)
        try:
            if waited:
                progress("Waiting for another run on this library", 1, 1)
            yield
        finally:
            lock.release()

    def scrub(self) -> None:
        """Rewrite the files, so that deleted rows are gone from the disk too."""
        with self._connection() as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def backup(self, target: Path) -> None:
        if target.exists():
            raise LibraryError(f"{target} already exists. Name a new folder for the backup.")
        with self._connection() as db, replacing(target) as draft:
            draft.mkdir(0o700)
            with closing(sqlite3.connect(draft / _FILE)) as copy:
                db.backup(copy)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _create(self) -> None:
        if self.folder.is_file():
            raise LibraryError(f"{self.folder} is a file, and a library is a folder. Name another path.")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        ours = (".", _FILE, "creating.lock")
        if any(not entry.name.startswith(ours) for entry in self.folder.iterdir()):
            if (self.folder / _FILE).exists():  # Another process has just made it.
                return
            raise LibraryError(f"{self.folder} holds other files, and no library. Name a new folder for one.")
        with self.exclusive("creating"):
            if (self.folder / _FILE).exists():
                return
            with replacing(self.folder / _FILE) as draft, closing(sqlite3.connect(draft)) as db, db:
                db.execute("PRAGMA page_size = 16384")  # Smaller pages waste a fifth of the vector table.
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(f"BEGIN; {Path(__file__).with_name('schema.sql').read_text('utf-8')}")
                set_counter(db, "format", FORMAT)
                new_epoch(db)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        with self._explained():
            try:
                db = self._idle.pop()
            except IndexError:
                address = f"{(self.folder / _FILE).as_uri()}?mode=rw"
                db = sqlite3.connect(
                    address, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
                )
                db.execute("PRAGMA foreign_keys = ON")
            try:
                yield db
            finally:
                self._idle.append(db)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # A fault in this program, which a friendly message would hide.
        except (sqlite3.DatabaseError, OSError) as error:
            advice = "Check the disk's free space and the folder's permissions; what was saved is intact."
            if type(error) is sqlite3.DatabaseError:
                advice = "The record is damaged: restore a backup, or index into a new library."
            raise LibraryError(f"Cannot use the library {self.folder}: {error}. {advice}") from error


def counter(db: Connection, name: str) -> int:
    return int(first(db, "SELECT value FROM meta WHERE name = ?", [name]) or 0)


def set_counter(db: Connection, name: str, value: int) -> None:
    db.execute(
        "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        [name, value],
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
    for start in range(0, len(keys), 1000):
        some = keys[start : start + 1000]
        rows += db.execute(
            query.replace("{keys}", ",".join("?" * len(some))), [*some, *parameters]
        ).fetchall()
    return rows
