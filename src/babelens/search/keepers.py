"""Sorting the files that show one picture into groups, such that keeping the first of each loses nothing.

A file is listed only behind one that has all of it: every part of the picture, at least as finely, its
metadata, and the files that go with it. Files are judged as they are now, which the record may not know.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from babelens.albums import AlbumFiles
from babelens.errors import BadImage
from babelens.images.content import content_key
from babelens.images.decoding import Makeup, makeup
from babelens.images.fingerprints import is_plain
from babelens.images.formats import VIDEO, media_type_of, type_of
from babelens.images.likeness import Miniature, same_fine_print, shares_shown
from babelens.images.listing import stamp
from babelens.images.urls import StorePath
from babelens.metadata.facts import Fact
from babelens.metadata.reading import read_facts
from babelens.metadata.sidecars import is_sidecar, match_sidecars
from babelens.store.record.catalogue.catalogued import source_of
from babelens.store.record.database import Connection
from babelens.store.record.facts import of_images
from babelens.store.record.paths import PHOTO
from babelens.store.record.queries.copies import PictureFile

_WHOLE = 0.97
"""The share of a picture's area from which all of it counts as shown. Aligning is not exact."""
_LEAST_DETAIL = 0.64
"""The share of a copy's pixels that the first must have for the same part, as a crop may be enlarged."""
_LOSSLESS = ("png", "tiff", "bmp")
_WORTH_OF_A_BYTE = {"heic": 2, "avif": 2, "webp": 1.3, "png": 0.15, "tiff": 0.1, "bmp": 0.05}
"""Roughly, in bytes of a JPEG file."""
_SAME_SIZE = 1.1
_LEAST_BYTES, _LEAST_BYTES_IF_LARGER = 0.95, 0.4
"""Of a copy's. A first file with fewer has been compressed harder than the copy."""
_KEEPERS_TRIED = 8
_FOLDERS_KEPT = 256
_COPY_MARK = re.compile(
    r"\(\d{1,2}\)| \d\.\w+$|\b(copy|copie|copia|cópia|kopie|kopia|копия|backups?|downloads)\b"
    r"|コピー|副本|복사본",
    re.IGNORECASE,
)
"""What file managers and browsers add to a copy's name, and the folders where copies gather."""


class Neighbours:
    """The names in a folder, by what comes before their first dot."""

    def __init__(self, folder: Path) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        names: list[str] = []
        with suppress(OSError):
            names = [entry.name for entry in folder.iterdir()]
        for name in names:
            self._by_stem[name.partition(".")[0].lower()].append(name)
        self.sidecars = match_sidecars(filter(media_type_of, names), filter(is_sidecar, names))

    def named_after(self, path: Path) -> list[str]:
        """As IMG_1.MOV, IMG_1.dng and IMG_1.jpg.xmp are after IMG_1.jpg."""
        start = f"{path.stem.lower()}."
        alike = self._by_stem.get(path.name.partition(".")[0].lower(), [])
        return [name for name in alike if name != path.name and name.lower().startswith(start)]


class Copy:
    """A file, read only as far as comparisons need."""

    def __init__(
        self, file: PictureFile, source: Path | bytes, neighbours: Neighbours, recorded: Sequence[Fact]
    ) -> None:
        self.file, self.source, self._neighbours, self._recorded = file, source, neighbours, recorded
        self.in_catalogue = not file.item.startswith(PHOTO)
        self.status: os.stat_result | None = None
        self.is_link = False
        if isinstance(source, Path) and not isinstance(source, StorePath):
            with suppress(OSError):
                self.status, self.is_link = source.stat(), source.is_symlink()
        self.is_linked_to = False
        self._miniature: Miniature | None = None

    @property
    def identity(self) -> object:
        """Shared by all the paths and links to one file."""
        if not self.status:
            return self.file.path
        return (self.status.st_dev, self.status.st_ino) if self.status.st_ino else self.file.path.resolve()

    @cached_property
    def makeup(self) -> Makeup | None:
        """None for a file that cannot be read."""
        with suppress(BadImage):
            return makeup(self.source)
        return None

    @cached_property
    def key(self) -> str | None:
        """Equal for equal bytes. None for a file that has changed since it was indexed."""
        if self.file.type == VIDEO:  # The record's key is of samples, so it takes a reading to be sure.
            with suppress(BadImage):
                return content_key(self.source)
            return None
        if not self.makeup or (self.status and stamp(self.status) == self.file.stamp):
            return self.file.key
        with suppress(BadImage):
            # The record's key of a large RAW file is of samples, and only indexing checks those.
            if (key := content_key(self.source)) == self.file.key or self.makeup.type == "raw":
                return key
        return None

    @cached_property
    def facts(self) -> set[tuple[str, str]]:
        """What its metadata and sidecars say. A file's name is no part of it."""
        path, facts = self.file.path, self._recorded
        if self.makeup:
            sidecars = [path.with_name(name) for name in self._neighbours.sidecars.get(path.name, ())]
            with suppress(OSError):
                facts = read_facts(self.source, path.name, sidecars)
        return {(fact.kind, fact.value) for fact in facts if fact.source not in ("name", "path", "ocr")}

    @cached_property
    def companions(self) -> set[object]:
        """The content keys of files that are orphaned without it: edits, notes, or a Live Photo's clip."""
        path, keys = self.file.path, set[object]()
        takeout = [name for name in self._neighbours.sidecars.get(path.name, ()) if name.endswith(".json")]
        for name in self._neighbours.named_after(path):
            companion = path.with_name(name)
            # Takeout's JSON differs from album to album in its counts. What it says is among the facts.
            if not type_of(name) and not (name in takeout and self.facts) and companion.is_file():
                try:
                    keys.add(content_key(companion))
                except BadImage:
                    keys.add(companion)
        return keys

    @property
    def kinds_of_shot(self) -> set[str]:
        """Which kinds of file lie there under its name: a RAW file, a developed one, a Live Photo's clip."""
        names = [self.file.path.name, *self._neighbours.named_after(self.file.path)]
        types = filter(None, map(media_type_of, names))
        return {kind if kind in ("raw", VIDEO) else "developed" for kind in types}

    @property
    def miniature(self) -> Miniature:
        # Before Python 3.12, `cached_property` would let only one thread decode at a time.
        self._miniature = self._miniature or Miniature(self.source)
        return self._miniature

    def drop_miniature(self) -> None:
        self._miniature = None

    @property
    def weighted_bytes(self) -> float:
        return self.makeup.size * _WORTH_OF_A_BYTE.get(self.makeup.type, 1) if self.makeup else 0

    def rank(self) -> tuple[object, ...]:
        """Sorts the likeliest to be kept first."""
        merits = (
            bool(self.makeup),
            self.file.pixels,
            bool(self.makeup and self.makeup.type in _LOSSLESS),
            len(self.facts) + len(self.companions),
            self.in_catalogue,
            self.is_linked_to,
            not self.is_link,
            self.makeup.size if self.makeup and self.makeup.type in _LOSSLESS else self.weighted_bytes,
            len(self._neighbours.named_after(self.file.path)),
            -len(_COPY_MARK.findall(str(self.file.path))),
        )
        return *(-merit for merit in merits), self.file.path, self.file.item


class CopyReader:
    """Makes `Copy` objects. It keeps the listings of the latest folders, so use one for a whole job."""

    def __init__(self) -> None:
        self._neighbours, self._albums = lru_cache(_FOLDERS_KEPT)(Neighbours), AlbumFiles()

    def read(self, db: Connection, files: Sequence[PictureFile]) -> list[Copy]:
        """Without the files of albums, which were copied on purpose and never stand in for an original."""
        recorded, copies = of_images(db, [file.image for file in files]), []
        for file in files:
            if file.path not in self._albums:
                facts = list(chain.from_iterable(recorded.get(file.image, {}).values()))
                copy = Copy(file, source_of(db, file.path), self._neighbours(file.path.parent), facts)
                copy.is_linked_to = self._albums.link_to(file.path)
                copies.append(copy)
        return copies


def safe_groups(copies: Iterable[Copy]) -> list[list[PictureFile]]:
    """A file that no other has all of, and that has all of no other, is in no group."""
    groups: list[list[Copy]] = []
    for copy in sorted((copy for copy in each_file_once(copies) if copy.key), key=Copy.rank):
        same_bytes = [group for group in groups if group[0].key == copy.key]
        for group in [*same_bytes, *groups[:_KEEPERS_TRIED]]:
            if can_replace(group[0], copy):
                group.append(copy)
                copy.drop_miniature()  # A picture may have thousands of copies.
                break
            if can_replace(copy, group[0]) and all(can_replace(copy, other) for other in group[1:]):
                group.insert(0, copy)
                break
        else:
            groups.append([copy])
            if len(groups) > _KEEPERS_TRIED:
                copy.drop_miniature()
    return [[copy.file for copy in group] for group in groups if len(group) > 1]


def each_file_once(copies: Iterable[Copy]) -> list[Copy]:
    """A link is no copy, and neither is a file that two catalogue items or folders list."""
    by_identity = defaultdict(list)
    for copy in copies:
        by_identity[copy.identity].append(copy)
    files = []
    for paths in by_identity.values():
        first = min(paths, key=lambda copy: (copy.is_link, not copy.in_catalogue, copy.file.path))
        first.is_linked_to = any(copy.is_link or copy.is_linked_to for copy in paths) and not first.is_link
        first.in_catalogue = any(copy.in_catalogue for copy in paths)
        files.append(first)
    return files


def can_replace(kept: Copy, other: Copy) -> bool:
    if other.is_linked_to or (other.in_catalogue and not kept.in_catalogue):
        return False
    if kept.is_link and not other.is_link:
        return False
    if len(other.kinds_of_shot) > 1 and not other.kinds_of_shot <= kept.kinds_of_shot:
        return False
    # One that is out of reach may have been deleted, so it never stands in for one that is known to exist.
    if not kept.makeup and (other.makeup or other.status or other.file.offline != kept.file.offline):
        return False
    if not (other.facts <= kept.facts and other.companions <= kept.companions):
        return False
    if kept.key == other.key:
        return True
    if kept.file.pixels < other.file.pixels:
        return False
    if not kept.makeup or not other.makeup:
        # Vectors and fingerprints are all that can tell, and they know only one frame.
        types = {kept.file.type, other.file.type}
        return not kept.makeup and not other.makeup and types.isdisjoint({"raw", "gif", "tiff"})
    with suppress(BadImage):
        return _has_the_picture(kept, kept.makeup, other, other.makeup)
    return False


def _has_the_picture(kept: Copy, kept_makeup: Makeup, other: Copy, other_makeup: Makeup) -> bool:
    if not (kept_makeup.is_one_picture and other_makeup.is_one_picture):
        return False
    if not other_makeup.extras <= kept_makeup.extras:
        return False
    kept_share, other_share = shares_shown(kept.miniature, other.miniature)
    if other_share < _WHOLE or kept_share * kept.file.pixels < _LEAST_DETAIL * other.file.pixels:
        return False

    same_size = kept_share >= _WHOLE and kept.file.pixels < _SAME_SIZE * other.file.pixels
    if kept_makeup.type not in _LOSSLESS:
        if same_size and other_makeup.type in _LOSSLESS:
            return False
        least = _LEAST_BYTES if same_size or other_makeup.extras else _LEAST_BYTES_IF_LARGER
        if kept.weighted_bytes < least * other.weighted_bytes:
            return False
    return not is_plain(other.file.fingerprint or 0) or same_fine_print(kept.source, other.source)
