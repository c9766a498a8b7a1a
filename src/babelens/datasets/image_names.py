"""Finding the image file that a row names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from babelens.datasets.samples import ImageRef
from babelens.errors import BadInput
from babelens.images.formats import type_of

Parts = tuple[str, ...]

_LONGEST_NAME = 4096


class ImageNames:
    """The images in `root/images`, or anywhere under `root` if it has no such folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / "images" if (root / "images").is_dir() else root
        self._names = set(_walk(self._folder))
        self._spellings = cache(self._spelt)

    def __iter__(self) -> Iterator[ImageRef]:
        return map(self.find, sorted(self._names))

    def find(self, written: str) -> ImageRef:
        """The one image that `written` can mean, or `BadInput` with the reason that there is none."""
        if len(written) > _LONGEST_NAME:
            raise BadInput(f"the image's name has {len(written):,} characters, which no path has")
        name = written if written in self._names else written.replace("\\", "/")
        if name not in self._names:
            name = self._on_disk(name) or self._alike(name)
        return ImageRef(name, self._folder / name)

    def _on_disk(self, name: str) -> str | None:
        """A path from the data set's folder, or an absolute one, which may lead out of that folder."""
        path = os.path.normpath(self._root / name)
        if "/" not in name or not type_of(name) or not os.path.isfile(path):  # noqa: PTH113 (never raises)
            return None
        if not Path(path).is_relative_to(self._folder):
            return Path(path).as_posix()
        inside = Path(path).relative_to(self._folder).as_posix()
        return inside if inside in self._names else None

    def _alike(self, name: str) -> str:
        extension = type_of(name) is not None
        wanted, (wholes, ends) = _parts(name, extension), self._spellings(extension)
        # One path may leave out leading folders, but train/1.jpg is never val/1.jpg.
        matches = wholes.get(wanted) or [
            *ends.get(wanted, [])[:3],
            *(other for end in _ends(wanted) for other in wholes.get(end, [])[:3]),
        ]
        if not matches:
            raise BadInput(f"no image {name!r} in {self._folder}")
        if len(matches) > 1:
            raise BadInput(f"image {name!r} could be {' or '.join(matches[:3])}; give its full name")
        return matches[0]

    def _spelt(self, extension: bool) -> tuple[dict[Parts, list[str]], dict[Parts, list[str]]]:
        """The images by their whole paths, and by those without some leading folders."""
        wholes, ends = defaultdict(list), defaultdict(list)
        for name in sorted(self._names):
            wholes[parts := _parts(name, extension)].append(name)
            for end in _ends(parts):
                ends[end].append(name)
        return wholes, ends


def _ends(parts: Parts) -> Iterator[Parts]:
    return (parts[start:] for start in range(1, len(parts)))


def _parts(name: str, extension: bool) -> Parts:
    *folders, last = unicodedata.normalize("NFC", name.casefold()).split("/")
    if not extension:
        last = last.rpartition(".")[0] if type_of(last) else last
        # Spreadsheets and COCO's ids both drop leading zeros.
        last = last.lstrip("0") if last.isdecimal() else last
    return (*(folder for folder in folders if folder != "."), last)


def _walk(folder: Path) -> Iterator[str]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        # Large image folders are usually linked in, and a link may lead back up.
        folders[:] = sorted(
            name for name in folders if name[0] != "." and os.path.realpath(Path(parent, name)) not in seen
        )
        prefix = Path(parent).relative_to(folder)
        yield from ((prefix / name).as_posix() for name in files if type_of(name) and name[:2] != "._")
