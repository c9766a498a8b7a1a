"""Finding the image files under a folder, and accounting for everything else there."""

import errno
import os
import re
import stat
import sys
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from babelens.digests import digest_number
from babelens.errors import reason_of
from babelens.images.exclusions import Exclusions, passed_over
from babelens.images.formats import VIDEO, is_video, media_type_of, type_of
from babelens.images.urls import Entries, StorePath
from babelens.metadata.sidecars import is_sidecar, match_sidecars
from babelens.work import Progress, quiet

# Windows' file attributes and macOS's flags. Reading a placeholder would download it.
_FLAGS, _HIDDEN, _PLACEHOLDER = (
    ("st_file_attributes", 0x2, 0x1000 | 0x40000 | 0x400000)
    if os.name == "nt"
    else ("st_flags", 0x8000, 1 << 30)
)
_HAS_FLAGS = hasattr(os.stat_result, _FLAGS)
_NOT_CONTENT = {"hidden", "system folder", "folder seen before"}
# What fsspec's file systems call an object's digest, and else its time.
_VERSIONS = ("ETag", "etag", "md5Hash", "LastModified", "last_modified", "mtime", "modify", "created")
_COARSEST_TICK = 3
"""Seconds. FAT counts in twos."""

_Wanted = Callable[[str], str | None]
"""The file type of a name that is to be listed."""


class Sidecars(NamedTuple):
    """The files beside an image that describe it."""

    names: list[str]
    stamp: int
    """Changes when one of them is edited, comes or goes."""


@dataclass
class FolderListing:
    """Paths are relative to the root, in the file system's own bytes."""

    files: dict[bytes, int] = field(default_factory=dict)
    """Each image file's `stamp`."""
    sidecars: dict[bytes, Sidecars] = field(default_factory=dict)
    """For the image files that have any."""
    unreadable: dict[bytes, str] = field(default_factory=dict)
    """Folders and files that could not be looked at, with the reason."""
    placeholders: set[bytes] = field(default_factory=set)
    mounts: set[str] = field(default_factory=set)
    """Folders on another device than their parent."""
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def empty(self) -> bool:
        return not self.files and self.left_out.keys() <= _NOT_CONTENT


def stamp(status: os.stat_result) -> int:
    """Changes when a file does. The change time catches editors that put the modification time back."""
    return (status.st_size * 0x9E3779B97F4A7C15 + status.st_mtime_ns * 31 + status.st_ctime_ns) % 2**63


def object_stamp(entry: dict[str, Any]) -> int:
    """`stamp` for an entry in a store's listing."""
    version = next((entry[name] for name in _VERSIONS if entry.get(name)), None)
    return digest_number(f"{entry.get('size')} {version}".encode()) % 2**63


def list_images(
    root: Path,
    start: str = "",
    exclusions: Exclusions | None = None,
    progress: Progress = quiet,
    videos: bool = False,
) -> FolderListing:
    """List `root / start`. Links are followed, and no folder is entered twice, or from below."""
    listing, exclusions = FolderListing(), exclusions or Exclusions()
    wanted = media_type_of if videos else type_of
    if isinstance(root, StorePath):
        return _list_store(root, start, exclusions, wanted, progress)
    seen: set[tuple[int, int] | Path] = set()
    for above in (root / start).parents:
        with suppress(OSError):
            seen.add(_identity(above, above.stat()))
    folders: deque[tuple[str, int | None]] = deque([(start, None)])
    while folders:
        relative, outer_device = folders.popleft()
        try:
            folder = root / relative
            status = folder.stat()
            identity = _identity(folder, status)
            if identity in seen and relative != start:
                listing.left_out["folder seen before"] += 1
                continue
            seen.add(identity)
            if outer_device not in (None, status.st_dev):
                listing.mounts.add(relative)
            for inner, linked in _scan(root, relative, exclusions, wanted, listing):
                # Links wait until last, so that a folder is listed under its real name.
                (folders.append if linked else folders.appendleft)((inner, status.st_dev))
        except OSError as error:
            listing.unreadable[os.fsencode(relative)] = _reason(error)
        progress("Listing", len(listing.files), None)
    return listing


def sidecars_in(folder: Path) -> dict[str, Sidecars]:
    """The sidecars of the images in one folder, by the image's name. It raises `OSError`."""
    if isinstance(folder, StorePath):
        return _sidecars_in_store(folder.entries())
    with os.scandir(folder) as scan:
        return _sidecars_on_disk(list(scan))


class SidecarFinder:
    """For one job, which lists each folder once. A folder that has not changed is not listed by the next."""

    def __init__(self) -> None:
        self._listed = lru_cache(maxsize=64)(_latest_sidecars)

    def of(self, file: Path) -> Sidecars | None:
        """It raises `OSError`."""
        listed = self._listed(file.parent).get(file.name)
        if not listed or isinstance(file, StorePath):
            return listed
        # Editing a sidecar does not change its folder.
        stamps = {name: stamp((file.parent / name).stat()) for name in listed.names}
        return _matched([file.name], stamps)[file.name]


def _latest_sidecars(folder: Path) -> dict[str, Sidecars]:
    with suppress(OSError):
        if not isinstance(folder, StorePath):
            status = folder.stat()
            # A second change within one tick of the disk's clock would leave the same time.
            if time.time() - max(status.st_mtime, status.st_ctime) > _COARSEST_TICK:
                return _sidecars_as_of(folder, stamp(status))
        return sidecars_in(folder)
    return {}


@lru_cache(maxsize=64)
def _sidecars_as_of(folder: Path, folder_stamp: int) -> dict[str, Sidecars]:
    return sidecars_in(folder)


def _sidecars_on_disk(entries: list[os.DirEntry[str]]) -> dict[str, Sidecars]:
    stamps = {}
    for entry in entries:
        if is_sidecar(entry.name):
            with suppress(OSError):
                if entry.is_file() and not (_HAS_FLAGS and _flags(entry) & _PLACEHOLDER):
                    stamps[entry.name] = stamp(entry.stat())
    return _matched((entry.name for entry in entries), stamps)


def _sidecars_in_store(entries: Entries) -> dict[str, Sidecars]:
    objects = {name: entry for name, entry in entries.items() if entry["type"] != "directory"}
    return _matched(objects, {name: object_stamp(objects[name]) for name in filter(is_sidecar, objects)})


def _matched(names: Iterable[str], stamps: Mapping[str, int]) -> dict[str, Sidecars]:
    if not stamps:
        return {}
    return {
        image: Sidecars(own, sum(stamps[name] + zlib.crc32(os.fsencode(name)) for name in own) % 2**63)
        for image, own in match_sidecars(filter(media_type_of, names), stamps).items()
    }


def _add_sidecars(
    listing: FolderListing, prefix: str, found: Mapping[str, Sidecars], others: set[str]
) -> None:
    """`others` are names that may be sidecars. Those that describe no listed image count as left out."""
    for name, sidecars in found.items():
        path = os.fsencode(prefix + name)
        if path in listing.files:
            listing.sidecars[path] = sidecars
            others.difference_update(sidecars.names)
    listing.left_out.update(map(_kind, others))


def _list_store(
    root: StorePath, start: str, exclusions: Exclusions, wanted: _Wanted, progress: Progress
) -> FolderListing:
    listing = FolderListing()
    for folder, entries in root.folders(start, lambda path: not passed_over(root, path, exclusions)):
        if isinstance(entries, OSError):
            listing.unreadable[os.fsencode(folder)] = _reason(entries)
            continue
        others = set()
        for name, entry in entries.items():
            path = f"{folder}/{name}" if folder else name
            if not name:  # A key such as a//b.jpg, which no path can spell.
                reason: str | None = "nameless folder"
            elif entry["type"] == "directory":
                reason = passed_over(root, path, exclusions)
            elif name[0] == ".":
                reason = "hidden"
            elif exclusions and path in exclusions:
                reason = "excluded"
            elif is_sidecar(name):
                others.add(name)
                continue
            elif not (reason := None if wanted(name) else _kind(name)):
                listing.files[os.fsencode(path)] = object_stamp(entry)
            if reason:
                listing.left_out[reason] += 1
        _add_sidecars(listing, f"{folder}/" if folder else "", _sidecars_in_store(entries), others)
        progress("Listing", len(listing.files), None)
    return listing


def _identity(folder: Path, status: os.stat_result) -> tuple[int, int] | Path:
    return (status.st_dev, status.st_ino) if status.st_ino else folder.resolve()


def _scan(
    root: Path, relative: str, exclusions: Exclusions, wanted: _Wanted, listing: FolderListing
) -> list[tuple[str, bool]]:
    """Add one folder's files to the listing, and return its subfolders, each with whether it is a link."""
    prefix, inner = f"{relative}/" if relative else "", []
    excluding, files = bool(exclusions), listing.files
    others: set[str] = set()
    with os.scandir(root / relative) as scan:
        entries = list(scan)
        for entry in entries:
            name, path = entry.name, prefix + entry.name
            try:
                if name[0] == "." or (_HAS_FLAGS and _flags(entry) & _HIDDEN):
                    reason = "cloud placeholder" if name.endswith(".icloud") else "hidden"
                    if reason != "hidden":
                        listing.placeholders.add(os.fsencode(prefix + name[1:].removesuffix(".icloud")))
                elif entry.is_dir():
                    if not (reason := passed_over(root, path, exclusions) or ""):
                        inner.append((path, entry.is_symlink()))
                        continue
                elif excluding and path in exclusions:
                    reason = "excluded"
                elif not wanted(name):
                    if entry.is_symlink():
                        entry.stat()  # A broken link may lead to an unplugged drive.
                    if is_sidecar(name):
                        others.add(name)
                        continue
                    reason = _kind(name)
                elif not stat.S_ISREG((status := entry.stat()).st_mode):
                    reason = "special file"
                elif _HAS_FLAGS and _flags(entry) & _PLACEHOLDER:
                    reason = "cloud placeholder"
                    listing.placeholders.add(os.fsencode(path))
                else:
                    files[os.fsencode(path)] = stamp(status)
                    continue
                listing.left_out[reason] += 1
            except OSError as error:
                listing.unreadable[os.fsencode(path)] = _reason(error)
    if others:
        _add_sidecars(listing, prefix, _sidecars_on_disk(entries), others)
    return sorted(inner)


def _flags(entry: os.DirEntry[str]) -> int:
    return int(getattr(entry.stat(), _FLAGS))


def _kind(name: str) -> str:
    if is_video(name):
        return VIDEO
    extension = Path(name).suffix.lower()
    return extension if re.fullmatch(r"\.[a-z][a-z0-9]{0,7}", extension) else "other"


def _reason(error: OSError) -> str:
    if error.errno == errno.EPERM and sys.platform == "darwin":  # Ordinary permissions give EACCES.
        return "macOS denies access: give your terminal Full Disk Access under Privacy & Security"
    return "missing" if isinstance(error, FileNotFoundError) else reason_of(error)
