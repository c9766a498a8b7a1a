"""The histories that readers keep through a server: whose they are, and how many there may be."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from filelock import FileLock
from starlette.exceptions import HTTPException

from babelens.digests import short_digest
from babelens.errors import LibraryError
from babelens.library import Library
from babelens.machine import home, replacing
from babelens.search.history import History
from babelens.server.settings import ServerSettings

MAX_PROFILES = 200
_FORMAT = 1


class Profiles:
    def __init__(self, library: Library, settings: ServerSettings) -> None:
        self._library = library
        trusted = settings.local and not settings.write_token and not settings.folder
        self._scope = None if trusted else str(settings.folder or "")
        self._index = home() / "history" / f"served-{_digest(str(library.path), self._scope)}.json"

    def named(self, profile: str) -> str:
        """Its name in the library.

        Restricted readers get profiles apart from the owner's. They could otherwise read or erase those, and
        learn from `why` about the pictures that the owner has chosen outside the folder.
        """
        return profile if self._scope is None else _digest(self._scope, profile)

    def history(self, profile: str) -> History:
        """To read, or to take choices back. Adding to it goes through `record`, which counts profiles."""
        return self._library.history(self.named(profile))

    def record(self, profile: str, choices: Mapping[str, bool]) -> None:
        if not choices:
            return
        name = self.named(profile)
        with self._locked_names() as names:
            if name not in names:
                if len(names) >= MAX_PROFILES:  # The command may have erased some.
                    names = {other for other in names if self._library.history(other).choices()}
                # Making room would let any reader erase everyone's history.
                if len(names) >= MAX_PROFILES:
                    raise HTTPException(409, f"This server keeps at most {MAX_PROFILES} profiles. Erase one.")
                self._save_names(names | {name})
            self._library.history(name).record(choices)

    def erase(self, profile: str | None = None) -> None:
        """That profile's history, or that of every profile which has been added to through such a server."""
        with self._locked_names() as names:
            erased = names if profile is None else {self.named(profile)}
            for name in erased:
                self._library.history(name).erase()
            self._save_names(names - erased)

    @contextmanager
    def _locked_names(self) -> Iterator[set[str]]:
        """The profiles so far. They are in a file, so that the limit holds across restarts and servers."""
        try:
            self._index.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self._index.with_suffix(".lock")):
                kept = json.loads(self._index.read_bytes()) if self._index.exists() else {}
                if kept.get("format", _FORMAT) > _FORMAT:
                    raise LibraryError(f"{self._index} is from a newer Babelens. Upgrade to use it.")
                yield set(kept.get("profiles", ()))
        except (OSError, json.JSONDecodeError) as error:
            raise LibraryError(f"Cannot use {self._index}: {error}. Check BABELENS_HOME.") from error

    def _save_names(self, names: set[str]) -> None:
        with replacing(self._index) as draft:
            draft.write_text(json.dumps({"format": _FORMAT, "profiles": sorted(names)}), "ascii")


def _digest(*parts: str | None) -> str:
    return short_digest(json.dumps(parts), 32)
