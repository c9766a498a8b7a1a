"""Moving the lesser copies of pictures to the system's trash, from where they can be restored.

Minutes may pass between finding copies and the user's answer, so each file is judged again just before it
goes. Only the copies move: their sidecars, clips and other companions stay.
"""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from babelens.errors import BabelensError
from babelens.images.exclusions import is_apple_library
from babelens.images.listing import stamp
from babelens.images.urls import Url
from babelens.search.keepers import Copy, CopyReader, can_replace, each_file_once
from babelens.store.record import files, pairing
from babelens.store.record.database import Database
from babelens.store.record.queries.copies import files_of
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.items import Item, item_contents
from babelens.store.record.queries.status import Skipped
from babelens.work import Progress, tracked


@dataclass
class TrashReport:
    moved: list[Path] = field(default_factory=list)
    size: int = 0
    """Of the moved files, in bytes."""
    skipped: list[Skipped] = field(default_factory=list)


def size_on_disk(path: Path) -> int | None:
    """None for what is no file on this machine now."""
    is_here = path.is_absolute() and not isinstance(path, Url) and os.path.isfile(path)  # noqa: PTH113
    return path.stat().st_size if is_here else None


def why_it_stays(path: Path, in_catalogue: bool, kept: Path) -> str | None:
    """What keeps a lesser copy out of the trash, whatever it shows."""
    if in_catalogue:
        return "a catalogue item uses it"
    if size_on_disk(path) is None:
        return "it is out of reach"
    if size_on_disk(kept) is None:
        return "the copy to keep is out of reach"
    if any(map(is_apple_library, path.parts)):
        return "it belongs to a library of Apple's Photos"
    if sys.platform == "win32" and not _has_recycle_bin(path):
        return "its drive has no Recycle Bin"
    return None


def trash_lesser_copies(
    database: Database, groups: Sequence[Sequence[Item]], progress: Progress
) -> TrashReport:
    """The first path of each group stays. The library forgets the files that move."""
    from send2trash import send2trash

    report, reader = TrashReport(), CopyReader()
    for group in tracked(groups, "Moving to the trash", len(groups), progress):
        with database.reading() as db:
            # Without the search's filters, which may have hidden a link to a file, or an item that uses it.
            contents = item_contents(db, Filter(), [item.id for item in group]).values()
            recorded = files_of(db, sorted(set().union(*contents)), Filter())
            found = each_file_once(reader.read(db, recorded))
        copies = {copy.file.path: copy for copy in found}
        kept, *lesser = (path for item in group for path in item.paths)
        for path in lesser:
            if reason := _objection(copies.get(path), copies.get(kept)):
                report.skipped.append(Skipped(path, reason))
                continue
            size = path.lstat().st_size
            try:
                send2trash(path)
            except OSError as error:
                report.skipped.append(Skipped(path, f"the trash does not take it: {error.strerror or error}"))
                continue
            if not kept.exists():  # As when one share is mounted in two places.
                raise BabelensError(
                    f"{path} and {kept} were one file, which is now in the trash. Restore it from there."
                )
            with database.writing() as db:
                files.remove_image(db, copies[path].file.image)
            report.moved.append(path)
            report.size += size
    if report.moved:
        with database.writing() as db:
            pairing.pair_files(db)
    return report


def _objection(copy: Copy | None, kept: Copy | None) -> str | None:
    if not (copy and kept):
        return "the library has changed since the copies were listed"
    if reason := why_it_stays(copy.file.path, copy.in_catalogue, kept.file.path):
        return reason
    if copy.is_linked_to:
        return "a link leads to it"
    if copy.status and kept.status and _seen_twice(copy.status, kept.status):
        return "it is the very file that is kept, by another path"
    is_as_listed = copy.makeup and kept.makeup and copy.key and kept.key and can_replace(kept, copy)
    copy.drop_miniature()
    return None if is_as_listed else "it, the copy to keep or a sidecar has changed since they were listed"


def _seen_twice(one: os.stat_result, other: os.stat_result) -> bool:
    """Two mounts of one disk are different devices, and agree on all else."""
    return one.st_ino == other.st_ino != 0 and stamp(one) == stamp(other)


def _has_recycle_bin(path: Path) -> bool:
    """On a share or a memory card, Windows would delete the file for good."""
    import psutil

    fixed = [drive.mountpoint for drive in psutil.disk_partitions() if "fixed" in drive.opts.split(",")]
    return path.resolve().anchor in fixed
