"""A data set in object storage, as a copy in the cache. Curating reads it many times, and it comes once."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from babelens.datasets.layouts import NESTED, SHARD, TABLE
from babelens.digests import short_digest
from babelens.errors import BadInput, TooLarge
from babelens.images.formats import type_of
from babelens.images.listing import object_stamp
from babelens.images.urls import DOWNLOADS, StorePath, store_path
from babelens.machine import cache
from babelens.models.memo import Memo, open_memo
from babelens.work import Progress, batched, in_parallel, tracked

_SHARD = re.compile(f"{SHARD}$", re.IGNORECASE)
_DATA = re.compile(f"({SHARD}|{TABLE})$", re.IGNORECASE)


class Mirror(NamedTuple):
    path: Path
    """On this machine."""
    folders: tuple[Path, Path] | None = None
    """The copy and the original."""

    def shown(self, text: str) -> str:
        """`text`, with the original's URL in place of the copy's path."""
        return text.replace(str(self.folders[0]), str(self.folders[1])) if self.folders else text


def mirrored(named: str | Path, progress: Progress) -> Mirror:
    """An ordinary path stands for itself. Of a URL, only what has changed since the last run is fetched."""
    url = store_path(named) or Path(named)
    if not isinstance(url, StorePath):
        return Mirror(url)
    table = url if _DATA.search(url.name) else None
    root = url.parent if table else url
    if table and root.name in NESTED:
        root = root.parent
    objects = dict(_objects(root, table, progress))
    if not objects or (table and table.relative_to(root).as_posix() not in objects):
        raise BadInput(f"{url} does not exist. Give the folder of a data set, or its table.")
    home = cache().absolute() / "pools" / short_digest(str(url))
    copy = home / "copy"
    copy.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"), open_memo(home / "stamps-1.sqlite") as stamps:
        _update(root, copy, objects, stamps, progress)
    return Mirror(copy / url.relative_to(root).as_posix(), (copy, root))


def _objects(root: StorePath, table: StorePath | None, progress: Progress) -> Iterator[tuple[str, Any]]:
    """The images, and the named table or else every table and shard."""
    one_shard = table and _SHARD.search(table.name)  # It holds its own images.
    count = 0
    for folder, entries in root.folders("", lambda path: not one_shard and "/." not in f"/{path}"):
        if isinstance(entries, FileNotFoundError):
            continue
        if isinstance(entries, OSError):
            raise entries
        for name, entry in entries.items():
            path = f"{folder}/{name}" if folder else name
            is_data = root / path == table if table else _DATA.search(name)
            is_image = type_of(name) and not one_shard
            # A name must not lead out of the copy, as one with a backslash could on Windows.
            if entry["type"] == "file" and Path(name).name == name and (is_data or is_image):
                yield path, entry
        count += len(entries)
        progress("Listing", count, None)


def _update(root: StorePath, copy: Path, objects: dict[str, Any], stamps: Memo, progress: Progress) -> None:
    def stamp(path: str) -> bytes:
        return object_stamp(objects[path]).to_bytes(8)

    def fetch(path: str) -> tuple[str, bytes]:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).download(copy / path)
        return path, stamp(path)

    current = set()
    for file in [file for file in copy.rglob("*") if file.is_file()]:
        path = file.relative_to(copy).as_posix()
        if path in objects and stamps.get(path) == stamp(path):
            current.add(path)
        else:
            file.unlink()
    missing = sorted(objects.keys() - current)
    size = sum(objects[path].get("size") or 0 for path in missing)
    if size > shutil.disk_usage(copy).free:
        raise TooLarge(
            f"{root} needs {size / 1e9:,.1f} GB in {copy.parents[1]}. Set BABELENS_CACHE to a larger disk."
        )
    stamps.put((path, b"") for path in missing)  # A download that is cut off must not pass for whole.
    fetched = tracked(in_parallel(fetch, missing, DOWNLOADS), "Downloading", len(missing), progress)
    for batch in batched(fetched, 64):
        stamps.put(batch)
