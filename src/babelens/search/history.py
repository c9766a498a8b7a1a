"""What one person has chosen before. Nothing is kept without a profile."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from babelens.digests import short_digest
from babelens.errors import BadInput, LibraryError
from babelens.machine import home

FORMAT = 1
KEPT = 200
"""Choices for each library. Older ones are deleted."""

_LONGEST_NAME = 200


class History:
    """A profile's choices in one library. Each profile has a file of its own in `BABELENS_HOME`."""

    def __init__(self, library: str, profile: str) -> None:
        if not isinstance(profile, str) or not profile.strip() or len(profile) > _LONGEST_NAME:
            raise BadInput(f"A profile's name is a text of 1 to {_LONGEST_NAME} characters.")
        self.profile = profile
        self._file = home() / "history" / short_digest(library, 24) / f"{short_digest(profile, 24)}.sqlite"

    def record(self, choices: Mapping[str, bool]) -> None:
        """Note, by the ids of hits, whether each was chosen or turned down."""
        if not choices:
            return
        with self._opened() as db:
            rows = [(id, 1 if liked else -1) for id, liked in choices.items()]
            db.executemany("INSERT OR REPLACE INTO choices (item, sign) VALUES (?, ?)", rows)
            db.execute(
                f"DELETE FROM choices WHERE id NOT IN (SELECT id FROM choices ORDER BY -id LIMIT {KEPT})"
            )

    def forget(self, ids: Sequence[str]) -> None:
        """Take back these choices."""
        if ids and self._file.exists():
            with self._opened() as db:
                db.executemany("DELETE FROM choices WHERE item = ?", [(id,) for id in ids])

    def choices(self) -> dict[str, bool]:
        """Whether each was liked, the latest first."""
        if not self._file.exists():
            return {}
        with self._opened() as db:
            return {
                item: sign > 0 for item, sign in db.execute("SELECT item, sign FROM choices ORDER BY -id")
            }

    def erase(self) -> None:
        for file in (self._file, self._file.with_name(f"{self._file.name}-journal")):
            file.unlink(missing_ok=True)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, timeout=60)) as db, db:
                ((found,),) = db.execute("PRAGMA user_version")
                if found > FORMAT:
                    raise LibraryError(
                        f"{self._file} has format {found}, from a newer Babelens. Upgrade to use it."
                    )
                db.execute("PRAGMA secure_delete = ON")
                if not found:
                    columns = "id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT UNIQUE, sign INTEGER"
                    db.execute(f"CREATE TABLE IF NOT EXISTS choices ({columns})")
                    db.execute(f"PRAGMA user_version = {FORMAT}")
                yield db
        except (sqlite3.DatabaseError, OSError) as error:
            raise LibraryError(
                f"Cannot use the history in {self._file}: {error}. Erasing it starts afresh."
            ) from error
