"""What a caller hands to the catalogue, and what comes back."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

from babelens.errors import BadInput, TooLarge
from babelens.store.record.paths import PHOTO
from babelens.vectors import Array

if TYPE_CHECKING:
    import PIL.Image

MAX_ID = 256
MAX_IMAGES = 32
MAX_UPLOAD = 64 << 20

Image: TypeAlias = Union[str, os.PathLike[str], bytes, "PIL.Image.Image", Array]


class Entry(NamedTuple):
    id: str
    images: Image | Sequence[Image] | None = ()
    attributes: Mapping[str, Any] = {}


class Refused(NamedTuple):
    id: str
    reason: str


@dataclass
class CatalogueReport:
    """Each item given is counted once: as added, updated, unchanged, removed or skipped."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    embedded: int = 0
    skipped: list[Refused] = field(default_factory=list)
    kept: int = 0
    """Items that a sync would have removed, but for a row that failed or a table that looks cut off."""
    notes: list[str] = field(default_factory=list)
    """What a table's items were loaded without, such as a price where the cell says "on request"."""

    def require_rows(self) -> None:
        """Raise if every row of a table was skipped."""
        if self.skipped and not (self.added or self.updated or self.unchanged):
            raise BadInput(f"No row of the table could be used. The first: {self.skipped[0].reason}")


def check_id(item: object) -> None:
    if not isinstance(item, str) or not item.strip() or len(item) > MAX_ID or not item.isprintable():
        raise BadInput(f"{item!r:.60} is no id. Use text of 1 to {MAX_ID} printable characters.")
    if item.startswith(PHOTO):
        raise BadInput(f"Ids that start with {PHOTO!r} belong to the photos of folders. Choose another.")


def sources_of(entry: Entry, resolve: Callable[[Path], Path]) -> list[Path | bytes]:
    """`resolve` follows the links in a folder's path. The file itself may stay a link."""
    if entry.images is None:
        return []
    images = entry.images if isinstance(entry.images, list | tuple) else [entry.images]
    if len(images) > MAX_IMAGES:
        raise TooLarge(f"The item has {len(images)} images. Give it at most {MAX_IMAGES}.")
    return list(dict.fromkeys(_source(image, resolve) for image in images))


def _source(image: Any, resolve: Callable[[Path], Path]) -> Path | bytes:
    if getattr(image, "ndim", 0) or hasattr(image, "getpixel"):  # An array, or a Pillow image.
        from babelens.images.in_memory import as_file

        image = as_file(image, "PNG")
    if isinstance(image, bytes):
        if len(image) > MAX_UPLOAD:
            raise TooLarge(f"An uploaded image is past {MAX_UPLOAD >> 20} MiB. Send a smaller copy.")
        return image
    if not isinstance(image, str | os.PathLike) or "\0" in str(image):
        raise BadInput(f"{image!r:.60} is no image. Give a file's path or its bytes.")
    if "://" in str(image):
        raise BadInput(f"{image} is a URL, and none is ever fetched. Download it, and name the file.")
    path = Path(image).expanduser()
    return resolve(path.parent) / path.name
