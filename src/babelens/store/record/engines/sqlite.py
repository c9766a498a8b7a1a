"""A library that is a folder, with its record in a SQLite file."""

import secrets
import shutil
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from babelens.errors import LibraryError
from babelens.machine import network_file_system, replacing, scratch
from babelens.store.record import migrations
from babelens.store.record.engines.connection import WAIT_SECONDS, Connection, T
from babelens.vectors import Array

_FILE = "record.sqlite"
_LARGE_CACHE = "PRAGMA cache_size = -262144"
"""Bulk work on hashed keys thrashes the usual 2 MB. The cache fills only as far as the work needs."""
_DAMAGED = "The record is damaged: restore a backup, or index into a new library."
_CHECK_DISK = "Check the disk's free space and the folder's permissions; what was saved is intact."
_ADVICE = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_ERROR: _DAMAGED,  # A table or a column is missing.
    sqlite3.SQLITE_BUSY: "Another program is holding it. Close that one, and run this again.",
    sqlite3.SQLITE_IOERR: "The disk is full or failing. Check it, and run this again.",
}


class _SqliteConnection(sqlite3.Connection):
    def run_script(self, script: str) -> None:
        # `executescript` would commit first.
        statement = ""
        for piece in script.split(";"):
            statement += f"{piece};"
            if sqlite3.complete_statement(statement):  # Not so in a string, a comment or a trigger.
                self.execute(statement)
                statement = ""
        self.execute(statement)

    def variant(self, *, sqlite: T, postgres: T) -> T:
        return sqlite

    def indexed_by(self, index: str) -> str:
        return f"INDEXED BY {index}"

    def vector_values(self, rows: Array) -> list[bytes]:
        return [row.tobytes() for row in rows]


class Sqlite:
    def __init__(self, folder: Path, create: bool) -> None:
        self.location = self.folder = folder
        self._file = folder / _FILE
        self._address = f"{self._file.as_uri()}?mode=rw"
        self._idle: list[_SqliteConnection] = []
        self._not_upgraded: str | None = None
        """Why a private copy is being read in place of the record."""
        if sqlite3.sqlite_version_info < (3, 35):  # For RETURNING.
            raise LibraryError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and a library needs 3.35 or later. "
                "Use a Python from python.org, uv or conda-forge."
            )
        if kind := network_file_system(folder):
            raise LibraryError(
                f"{folder} is on a network file system ({kind}), where SQLite's locks cannot be trusted. "
                "Keep the library on a local disk or in PostgreSQL; the photos can stay where they are."
            )
        with self._explained():
            if not self._file.exists():
                if not create:
                    raise LibraryError(
                        f"{folder} holds no library. Check the path, or index a folder into it."
                    )
                self._create()
            # SQLite would take it for a new database, and delete the log beside it.
            if not self._file.stat().st_size:
                raise self._error(f"{_FILE} is empty", _DAMAGED)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        with self._connection() as db, self._writing(db) if write else nullcontext(), db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    @contextmanager
    def lock(self, folders: Sequence[Path], waiting: Callable[[], None]) -> Iterator[None]:
        """One lock for all folders: a single run already uses every core of the machine."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / "indexing.lock")
        with self._explained():
            with suppress(Timeout):
                lock.acquire(blocking=False)
            while not lock.is_locked:
                waiting()
                with suppress(Timeout):
                    lock.acquire(timeout=0.5)
        try:
            yield
        finally:
            lock.release()

    def scrub(self, waiting: Callable[[], None]) -> None:
        self._empty_log(waiting)  # VACUUM copies the record into the log, which a reader would keep full.
        with self._connection() as db, self._writing(db):
            db.execute("VACUUM")
        self._empty_log(waiting)

    def copy_to(self, folder: Path) -> None:
        with self._connection() as db:
            try:
                with closing(sqlite3.connect(folder / _FILE)) as copy:
                    # This needs no shared memory, which a network drive may not offer.
                    copy.execute("PRAGMA locking_mode = EXCLUSIVE")
                    copy.execute("PRAGMA journal_mode = OFF")  # A draft that fails is thrown away.
                    db.backup(copy)  # It copies pages without looking at them.
                    # This reads every page and row. `integrity_check` would also look each row up in each
                    # index, which takes six times as long.
                    ((verdict,),) = copy.execute("PRAGMA quick_check(1)")
            except sqlite3.OperationalError as error:
                raise LibraryError(
                    f"Cannot write the backup: {error}. Name a place on a disk with more room."
                ) from error
        if verdict != "ok":
            raise self._error(verdict.splitlines()[-1], _DAMAGED)
        if (self.folder / "packs").is_dir():  # The library's own jargon.
            shutil.copytree(self.folder / "packs", folder / "packs")

    def upgrade(self) -> None:
        try:
            with self.transaction(write=True) as db:
                migrations.upgrade(db)
        except LibraryError as error:
            self._switch_to_copy()
            self._not_upgraded = f"The library has an earlier format, and could not be upgraded. {error}"

    def close(self) -> None:
        _close_all(self._idle)

    def _create(self) -> None:
        from filelock import FileLock

        if self.folder.is_file():
            raise LibraryError(f"{self.folder} is a file, and a library is a folder. Name another path.")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        ours = (".", _FILE, "creating.lock")
        if any(not entry.name.startswith(ours) for entry in self.folder.iterdir()):
            if self._file.exists():  # Another process has just made it.
                return
            raise LibraryError(f"{self.folder} holds other files, and no library. Name a new folder for one.")
        with FileLock(self.folder / "creating.lock"):
            if self._file.exists():
                return
            with replacing(self._file) as draft, closing(_connect(draft.as_uri())) as db, db:
                db.execute("PRAGMA page_size = 16384")  # Smaller pages waste a fifth of the vector table.
                db.execute("PRAGMA journal_mode = WAL")
                db.execute("BEGIN")
                migrations.create(db)

    def _switch_to_copy(self) -> None:
        """Read an upgraded copy from now on: a temporary file, or memory if that disk is full too."""
        with ExitStack() as held:
            try:
                address = (held.enter_context(scratch()) / _FILE).as_uri()
                copy = self._upgraded_copy(address)
            except (OSError, LibraryError):
                held.close()
                address = f"file:{secrets.token_hex()}?mode=memory&cache=shared"
                copy = self._upgraded_copy(address)
            held.callback(copy.close)
            held.callback(_close_all, self._idle)
            weakref.finalize(self, held.pop_all().close)
        self.close()
        self._address = address

    def _upgraded_copy(self, address: str) -> _SqliteConnection:
        with self._connection() as db, ExitStack() as on_failure:
            copy = on_failure.enter_context(closing(_connect(address)))
            copy.execute("PRAGMA synchronous = OFF")
            copy.execute("PRAGMA temp_store = MEMORY")
            db.backup(copy)
            with copy:
                copy.execute("BEGIN")
                migrations.upgrade(copy)
            on_failure.pop_all()
            return copy

    def _empty_log(self, waiting: Callable[[], None]) -> None:
        """Move the write-ahead log into the record. It must wait for all who are reading an earlier state."""
        deadline = time.monotonic() + WAIT_SECONDS
        with self._connection() as db:
            db.execute("PRAGMA busy_timeout = 200")  # Writers are held up during each try.
            try:
                while time.monotonic() < deadline:
                    with self._writing(db):
                        ((busy, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    if not busy:
                        return
                    waiting()
                    time.sleep(0.2)
            finally:
                db.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")
        raise self._error("it is still being read", _ADVICE[sqlite3.SQLITE_BUSY])

    @contextmanager
    def _writing(self, db: _SqliteConnection) -> Iterator[None]:
        """Holds a lock of its own through the checkpoint that follows a commit.

        Before SQLite 3.51.3, a checkpoint that races with another connection's write can damage the file.
        """
        from filelock import FileLock

        if self._not_upgraded:
            raise LibraryError(self._not_upgraded)
        with FileLock(self.folder / "writing.lock").acquire(WAIT_SECONDS, poll_interval=0.002):
            db.execute(_LARGE_CACHE)
            try:
                yield
            finally:
                db.execute("PRAGMA cache_size = -2000")

    @contextmanager
    def _connection(self) -> Iterator[_SqliteConnection]:
        with self._explained():
            try:
                db = self._take_connection()
            except sqlite3.OperationalError:
                db = None
            if db is None:
                # Never kept, so that writing works again as soon as the disk allows it.
                with _read_only(self._file) as reader:
                    yield reader
                return
            try:
                yield db
            finally:
                self._idle.append(db)

    def _take_connection(self) -> _SqliteConnection:
        try:
            return self._idle.pop()
        except IndexError:
            return _connect(self._address)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # A fault in this program, which a friendly message would hide.
        except (sqlite3.DatabaseError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits only add detail.
            raise self._error(error, _ADVICE.get(code, _CHECK_DISK)) from error

    def _error(self, problem: object, advice: str) -> LibraryError:
        return LibraryError(f"Cannot use the library {self.folder}: {problem}. {advice}")


def _connect(address: str) -> _SqliteConnection:
    db = sqlite3.connect(
        address,
        WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=_SqliteConnection,
        uri=True,
    )
    try:
        db.execute("PRAGMA foreign_keys = ON")
        db.execute(f"PRAGMA journal_size_limit = {16 << 20}")  # Or the log keeps its largest size.
        db.execute("PRAGMA schema_version")  # The first read is what opens the log.
    except BaseException:
        db.close()
        raise
    return db


def _close_all(connections: list[_SqliteConnection]) -> None:
    while connections:
        connections.pop().close()


@contextmanager
def _read_only(file: Path) -> Iterator[_SqliteConnection]:
    """For a read-only or full disk, where the `-shm` file that even a reader writes to cannot be made."""
    log, before = file.with_name(f"{file.name}-wal"), file.stat().st_mtime_ns
    has_log = log.exists() and log.stat().st_size > 0
    # An "immutable" reader needs no other file, but it ignores the log and takes no lock.
    options = "readonly_shm=1" if has_log else "immutable=1"
    with closing(_connect(f"{file.as_uri()}?mode=ro&{options}")) as db:
        db.execute("PRAGMA temp_store = MEMORY")
        try:
            yield db
        finally:
            if not has_log and file.stat().st_mtime_ns != before:
                raise LibraryError(f"{file} was written to while it was being read. Run this again.")
