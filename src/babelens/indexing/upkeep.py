"""Looking after a library: following a folder that has moved, erasing, and backing up."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from babelens.errors import BadInput, LibraryError, NotFound
from babelens.indexing import roots
from babelens.machine import replacing
from babelens.outputs import require_allowed_place
from babelens.store.record import folders, pairing
from babelens.store.record.catalogue import catalogued
from babelens.store.record.database import Connection, Database, counter, set_counter
from babelens.store.record.engines.locations import is_address
from babelens.store.record.paths import locate
from babelens.work import Progress

_ERASING = "erasing"
"""A flag in the record, set from when rows are deleted until their bytes have left the disk."""


class Upkeep:
    def __init__(self, database: Database, progress: Progress) -> None:
        self._database, self._progress = database, progress
        self._was_interrupted = False

    def resume(self) -> None:
        """Finish an interrupted erasure, if that needs no waiting. Otherwise it stays for the next try."""
        with self._database.reading() as db:
            self._was_interrupted = bool(counter(db, _ERASING))
        if self._was_interrupted:
            with suppress(_WouldWait, LibraryError), self._database.exclusive(progress=_never_wait):
                self._scrub(_never_wait)

    def relocate(self, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> int:
        with self._database.exclusive(progress=self._progress), self._database.writing() as db:
            return roots.relocate(db, roots.as_stored(db, old), locate(new))

    def forget(self, name: str | os.PathLike[str]) -> int:
        with self._erasing() as db:
            folder = roots.as_stored(db, name)
            trees = folders.subtrees_in(db, folder)
            count = catalogued.erase(db, folder)
            # The rerun of an interrupted `forget` finds no rows, and that is no mistake.
            if not (trees or count or self._was_interrupted or counter(db, _ERASING)):
                raise NotFound(f"{folder} is not in the library. `babelens status` lists what is.")
            count += sum(folders.erase(db, tree) for tree in trees)
            pairing.pair_files(db)
        return count

    def prune(self) -> int:
        with self._erasing() as db:
            return folders.prune(db)

    def backup(self, target: str | os.PathLike[str]) -> None:
        if is_address(target):
            raise BadInput("A backup is a folder. To fill another database, use `export` and `import`.")
        folder = Path(target).expanduser().absolute()
        try:
            if folder.exists():
                raise LibraryError(f"{folder} already exists. Name a new folder for the backup.")
            require_allowed_place(folder, folder.resolve())
            if folder.resolve().is_relative_to(self._database.folder.resolve()):  # A shared library's.
                raise BadInput(f"{folder} is inside the library's cache. Name a place outside it.")
            with replacing(folder) as draft:
                draft.mkdir(0o700)
                self._database.copy_to(draft)
        except OSError as error:
            raise LibraryError(f"Cannot write {folder}: {error}. Check permissions and space.") from error

    @contextmanager
    def _erasing(self) -> Iterator[Connection]:
        """A transaction whose deleted rows leave no bytes behind."""
        with self._database.exclusive(progress=self._progress):
            with self._database.writing() as db:
                yield db
                set_counter(db, _ERASING, 1)
            self._scrub(self._progress)
        self._was_interrupted = False

    def _scrub(self, progress: Progress) -> None:
        try:
            self._delete_index()  # On a full disk, this may make the room that scrubbing needs.
            self._database.scrub(progress)
            self._delete_index()  # A search that began before the erasure may have saved one since.
            with self._database.writing() as db:
                set_counter(db, _ERASING, 0)
        except (LibraryError, OSError) as error:
            raise LibraryError(
                "The erasure is not finished: searches no longer find it, but its bytes may still be on "
                f"the disk. It is tried again whenever the library is opened. {error}"
            ) from error

    def _delete_index(self) -> None:
        index = self._database.folder / "index"
        shutil.rmtree(index, ignore_errors=True)  # A running search may be adding or removing a file.
        if index.exists():
            shutil.rmtree(index)


class _WouldWait(Exception):
    pass


def _never_wait(stage: str, done: int, total: int | None) -> None:
    """The `Progress` that gives up at the first report of waiting."""
    raise _WouldWait
