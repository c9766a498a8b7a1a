"""Tags written to XMP files beside the photos, where photo programs look for them.

Each tag goes to `dc:subject`, `lr:hierarchicalSubject` and `digiKam:TagsList`, whichever program is named.
The program decides the sidecar's name: IMG.xmp for Lightroom, and IMG.CR2.xmp for the others.

Keywords are only ever added. An existing sidecar keeps all that it holds, and one that does not parse is left
alone. A new one starts with the photo's own metadata, which it would otherwise hide. A date is copied only
with its time zone, since Immich prefers a sidecar's date.
"""

import os
import shutil
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

from babelens.errors import BadInput
from babelens.images.exclusions import is_apple_library
from babelens.images.formats import caseless, media_type_of
from babelens.images.source import named_raw
from babelens.machine import replacing
from babelens.metadata.copying import embedded
from babelens.metadata.sidecars import sidecar_named
from babelens.metadata.xmp import HIERARCHIES, SUBJECT, Xmp, as_level, printable
from babelens.tagging.darktable import edit_counts
from babelens.tagging.tags import Tag, Tagged

Program = Literal["lightroom", "digikam", "darktable"]
Status = Literal["written", "unchanged", "skipped"]

# These describe other parts of the image file, such as a depth map, which a sidecar does not have.
_FILE_PARTS = ("http://ns.adobe.com/xmp/note/", "http://ns.adobe.com/hdr-gain-map/", "http://ns.google.com/")
# An exported picture lists the edits that made it. Found in a sidecar, they would be applied again.
_EDITS = ("http://ns.adobe.com/camera-raw-settings/", "http://darktable.sf.net/")


@dataclass(frozen=True)
class Outcome:
    path: Path
    sidecar: Path
    status: Status
    reason: str | None = None
    """Why it was skipped."""
    ignored: bool = False
    """The program reads no sidecar for this kind of file."""


def write_sidecars(photos: Iterable[Tagged], program: Program) -> Iterator[Outcome]:
    """Add each photo's tags to its sidecars, as the result is consumed. Every file gets one outcome."""
    if program not in get_args(Program):
        raise BadInput(f"{program!r} is not a known program. Use one of {', '.join(get_args(Program))}.")
    stems = lru_cache(256)(_images_by_stem)
    edits = {} if program == "lightroom" else edit_counts()  # digiKam's names are darktable's too.
    return (outcome for photo in photos for outcome in _write_photo(photo, program, stems, edits))


def _write_photo(
    photo: Tagged, program: Program, stems: Callable[[Path], dict[str, set[Path]]], edits: Mapping[Path, int]
) -> Iterator[Outcome]:
    def rivals(folder: Path, base: str) -> list[Path]:
        return sorted(stems(folder).get(caseless(base), set()).difference(photo.paths))

    sharing = defaultdict(list)
    for path in photo.paths:
        sharing[path.parent, path.stem if program == "lightroom" else path.name].append(path)
    for (folder, base), files in sharing.items():
        sidecar, reason = folder / f"{base}.xmp", None
        status: Status
        try:
            if photo.offline:
                raise BadInput("offline")
            if not (present := sorted(filter(Path.is_file, files), key=named_raw, reverse=True)):
                raise BadInput("missing")
            real_folder = folder.resolve()
            if any(map(is_apple_library, real_folder.parts)):
                raise BadInput("inside an Apple photo library, which only its own app may change")
            if others := rivals(folder, base):
                raise BadInput(f"{others[0].name} is another photo, and would share {sidecar.name}")
            sidecar = sidecar_named(folder, base)
            bases = (name for path in present for name in (path.name, path.stem))
            siblings = (sidecar_named(folder, name) for name in bases if not rivals(folder, name))
            status = _write(sidecar, photo.tags, present, siblings, edits.get(real_folder / base, 0))
        except BadInput as error:
            status, reason = "skipped", str(error)
        except OSError as error:
            status, reason = "skipped", (error.strerror or str(error)).lower()
        ignored = program == "lightroom" and not any(
            named_raw(path) and path.suffix.lower() != ".dng" for path in files
        )
        yield from (Outcome(path, sidecar, status, reason, ignored) for path in files)


def _write(
    sidecar: Path, tags: Sequence[Tag], images: Sequence[Path], siblings: Iterable[Path], darktable_edits: int
) -> Status:
    paths = [
        [*filter(None, map(printable, tag.ancestors)), label]
        for tag in tags
        if (label := printable(tag.label))
    ]
    if not paths:
        return "unchanged"
    if sidecar.is_symlink():  # Following it could lead to an image, and replacing it would cut the link.
        raise BadInput("the sidecar is a link")
    old = sidecar.stat() if sidecar.exists() else None
    xmp = _existing(sidecar) if old else _inherited(images, siblings)
    before = bytes(xmp)
    _add(xmp, paths)
    if old and bytes(xmp) == before:
        return "unchanged"
    if darktable_edits > len(xmp.values("darktable:history/darktable:operation")):
        raise BadInput('darktable would lose its edits; first choose "write sidecar files" there')
    if old and not (old.st_mode & stat.S_IWUSR and os.access(sidecar, os.W_OK)):
        raise BadInput("the sidecar is read-only")
    with replacing(sidecar) as draft:
        draft.write_bytes(bytes(xmp))
        if old:
            _copy_attributes(sidecar, draft)
    return "written"


def _copy_attributes(sidecar: Path, draft: Path) -> None:
    """Its owner, permissions and extended attributes, in which file managers keep labels."""
    old = sidecar.stat()
    for owner in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError, AttributeError):  # Not this user's to give, or Windows.
            os.chown(draft, *owner)
    with suppress(PermissionError):  # A file system without modes, such as a memory card's.
        shutil.copystat(sidecar, draft)
    if sys.platform == "darwin":  # Python copies extended attributes only on Linux.
        import ctypes

        access_lists_and_attributes = 1 | 4
        ctypes.CDLL(None).copyfile(bytes(sidecar), bytes(draft), None, access_lists_and_attributes)
    draft.touch()  # Programs notice a change by this time.


def _existing(sidecar: Path) -> Xmp:
    try:
        return Xmp.read(sidecar)
    except BadInput as error:
        raise BadInput(f"the sidecar is {error}") from error


def _inherited(images: Sequence[Path], siblings: Iterable[Path]) -> Xmp:
    """All that a new sidecar could hide: the photo's sidecar under the other name, and its own metadata."""
    xmp = Xmp()
    for sibling in siblings:
        with suppress(BadInput):
            xmp.adopt(Xmp.read(sibling), without=_EDITS)
    for image in images:
        xmp.adopt(embedded(image), without=_FILE_PARTS + (() if named_raw(image) else _EDITS))
    return xmp


def _add(xmp: Xmp, paths: Sequence[Sequence[str]]) -> None:
    # Programs read the first list that they find, so a new one has to start with the keywords of the others.
    held = [entry.split(separator) for name, separator in HIERARCHIES.items() for entry in xmp.values(name)]
    levels = {level for path in held for level in path}
    held += [
        [word]
        for word in xmp.values(SUBJECT)
        if levels.isdisjoint(as_level(word, separator) for separator in HIERARCHIES.values())
    ]
    xmp.extend(SUBJECT, (path[-1] for path in paths))
    for name, separator in HIERARCHIES.items():
        wanted = paths if xmp.values(name) else [*held, *paths]
        xmp.extend(name, (separator.join(as_level(level, separator) for level in path) for path in wanted))


def _images_by_stem(folder: Path) -> dict[str, set[Path]]:
    """From the disk, not the library: a photo that is not being tagged would get the tags as well."""
    found = defaultdict(set)
    for path in folder.iterdir():
        if media_type_of(path.name):
            found[caseless(path.stem)].add(path)
    return found
