"""The output folder of a run: whose it is, what was written there, and what a later run can reuse."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from babelens.datasets import Dataset
from babelens.errors import BadInput
from babelens.machine import clear_partial, replacing

FORMAT = 1
_WORK = ".work"


class Memo:
    """Costly results. A kind and a key name all that one depends on, so none is ever stale."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute(
            "CREATE TABLE IF NOT EXISTS memo (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key))"
        )

    def __getitem__(self, entry: tuple[str, str]) -> bytes:
        if (value := self.get(*entry)) is None:
            raise KeyError(entry)
        return value

    def get(self, kind: str, key: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM memo WHERE kind = ? AND key = ?", [kind, key]).fetchone()
        return row[0] if row else None

    def missing(self, kind: str, keys: Iterable[str]) -> list[str]:
        return [key for key in dict.fromkeys(keys) if self.get(kind, key) is None]

    def put(self, kind: str, values: Iterable[tuple[str, bytes]]) -> None:
        """They survive a kill from here on."""
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO memo VALUES (?, ?, ?)", ((kind, *v) for v in values))


class Workspace:
    def __init__(self, folder: Path, memo: Memo, scratch: sqlite3.Connection) -> None:
        self.folder, self.memo, self.scratch = folder, memo, scratch
        self._written = folder / _WORK / "written"

    def place(self, name: str) -> Path:
        """Where to write a file. It is noted first, so that a later run removes these and no others."""
        with self._written.open("a", encoding="utf-8") as notes:
            print(name, file=notes)
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def clear(self, first: Sequence[str] = ()) -> None:
        """Remove the last run's output. Its tables go first, so that what a kill leaves is no data set."""
        if not self._written.exists():
            return
        for name in (*first, "captions.tsv"):
            (self.folder / name).unlink(missing_ok=True)
        with self._written.open(encoding="utf-8") as notes:
            for path in (self.folder / line.removesuffix("\n") for line in notes):
                if Path(os.path.normpath(path)).is_relative_to(self.folder) and path.is_file():
                    path.unlink()
                    with suppress(OSError):  # Stops at the first folder that holds anything.
                        os.removedirs(path.parent)
        for folder in (self.folder, self.folder / "shards"):
            clear_partial(folder)
        self._written.unlink()


@contextmanager
def claimed(out: Path, command: str, dataset: Dataset) -> Iterator[Workspace]:
    """A new or empty folder, or the one that this command filled from this data set before."""
    folder, root = out.expanduser().resolve(), dataset.root.resolve()
    if root.is_relative_to(folder) or folder.is_relative_to((root / "images").resolve()):
        raise BadInput(f"{out} overlaps the data set, which is never changed. Give --out a new folder.")
    work = folder / _WORK
    owner = {"format": FORMAT, "command": command, "source": os.path.commonpath(dataset.files)}
    if folder.exists() and not _is_free(folder, owner):
        raise BadInput(
            f"{out} holds something other than an earlier `{command}` of this data. Give --out a new folder."
        )
    work.mkdir(parents=True, exist_ok=True)
    scratch = work / "scratch.sqlite"
    try:
        with FileLock(work / "lock", timeout=0):
            with replacing(work / "owner.json") as draft:
                draft.write_text(json.dumps(owner), "ascii")
            scratch.unlink(missing_ok=True)
            try:
                with (
                    closing(sqlite3.connect(work / "memo.sqlite")) as db,
                    closing(sqlite3.connect(scratch)) as rows,
                ):
                    rows.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                    yield Workspace(folder, Memo(db), rows)
            finally:
                scratch.unlink(missing_ok=True)
    except Timeout:
        raise BadInput(f"Another run is writing to {out}. Wait for it, or give --out a new folder.") from None
    except sqlite3.Error as error:
        raise BadInput(f"Cannot use {work}: {error}. Free some space, or delete that folder.") from error


def _is_free(folder: Path, owner: dict[str, object]) -> bool:
    if not folder.is_dir():
        return False
    marker = folder / _WORK / "owner.json"
    found = json.loads(marker.read_bytes()) if marker.exists() else {}
    empty = all(path.name in (_WORK, ".DS_Store") for path in folder.iterdir())
    return found == owner or (empty and found.get("format", FORMAT) == FORMAT)
