"""The table of contents of a HEIC or AVIF file."""

import os
from collections.abc import Iterator
from functools import cached_property
from io import BytesIO
from itertools import islice
from typing import IO, NamedTuple, Self

from babelens.metadata.boxes import MOST_BOXES, MOST_BYTES, FileBox, read_at, top_level


class _Fields(BytesIO):
    """The body of a box that begins with a version and flags."""

    def __init__(self, box: FileBox) -> None:
        super().__init__(box.read())
        self.version, self.flags = self.number(1), self.number(3)

    def number(self, size: int) -> int:
        if len(data := self.read(size)) < size:
            raise ValueError("the box is cut short")
        return int.from_bytes(data)


class _Location(NamedTuple):
    """Where an item lies. Its entries are read only when asked for, since each item may have thousands."""

    base: int
    entries: bytes
    sizes: tuple[int, int, int]
    """The bytes of an entry's index, offset and length."""

    def extents(self) -> Iterator[tuple[int, int]]:
        entries = BytesIO(self.entries)
        while entries.tell() < len(self.entries):
            _, offset, length = (int.from_bytes(entries.read(size)) for size in self.sizes)
            yield self.base + offset, length


class Items:
    """A file's pictures, tiles, depth maps and metadata."""

    def __init__(self, meta: FileBox) -> None:
        self._file = meta.file
        self._boxes = {box.kind: box for box in islice(meta.children(4), MOST_BOXES)}
        self.picture = int.from_bytes(self._boxes[b"pitm"].read()[4:]) if b"pitm" in self._boxes else 0
        """The main one's number."""

    @classmethod
    def of(cls, file: IO[bytes]) -> Self:
        return cls(next(box for box in top_level(file) if box.kind == b"meta"))

    def kinds(self) -> Iterator[tuple[int, bytes]]:
        """Each item's number and type."""
        if table := self._boxes.get(b"iinf"):
            for entry in islice(table.children(8 if _Fields(table).version else 6), MOST_BOXES):
                fields = _Fields(entry)
                yield fields.number(4 if fields.version > 2 else 2), fields.read(6)[2:]

    def about_picture(self, kind: bytes) -> bytes:
        """The item of that type that describes the main picture, and not, say, its depth map."""
        described = self._references(b"cdsc")
        for item, own_kind in self.kinds():
            if own_kind == kind and self.picture in described.get(item, [self.picture]):
                return self.content(item)
        return b""

    def tiles(self) -> list[int]:
        """The items that the main picture is made of, which may be itself."""
        return self._references(b"dimg").get(self.picture) or [self.picture]

    def properties(self, item: int, *kinds: bytes) -> list[FileBox]:
        """In the order in which they apply."""
        return [box for box in self._properties.get(item, []) if box.kind in kinds]

    def colour_codes(self) -> bytes | None:
        """The main picture's or else its first tile's `nclx`: primaries, curve, matrix and range."""
        colours = self.properties(self.picture, b"colr") or self.properties(self.tiles()[0], b"colr")
        return next((body[4:] for box in colours[:2] if (body := box.read()).startswith(b"nclx")), None)

    def content(self, item: int) -> bytes:
        content, end = bytearray(), self._file.seek(0, os.SEEK_END)
        location = self._locations.get(item)
        for offset, length in location.extents() if location else ():
            content += read_at(self._file, min(offset, end), min(length, MOST_BYTES - len(content)))
        return bytes(content)

    @cached_property
    def _properties(self) -> dict[int, list[FileBox]]:
        parts = list(islice(self._boxes[b"iprp"].children(), 16)) if b"iprp" in self._boxes else []
        listed = [box for part in parts[:1] for box in islice(part.children(), MOST_BOXES)]
        properties = {}
        for fields in (_Fields(part) for part in parts if part.kind == b"ipma"):
            size, mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
            for _ in range(min(fields.number(4), MOST_BOXES)):
                item = fields.number(4 if fields.version else 2)
                numbers = [fields.number(size) & mask for _ in range(fields.number(1))]
                properties[item] = [listed[number - 1] for number in numbers if number]
        return properties

    @cached_property
    def _locations(self) -> dict[int, _Location]:
        if b"iloc" not in self._boxes:
            return {}
        fields, locations = _Fields(self._boxes[b"iloc"]), {}
        offset_size, length_size = divmod(fields.number(1), 16)
        base_size, index_size = divmod(fields.number(1), 16)
        id_size = 4 if fields.version > 1 else 2
        sizes = (index_size if fields.version else 0, offset_size, length_size)
        for _ in range(min(fields.number(id_size), MOST_BOXES)):
            item = fields.number(id_size)
            in_table = fields.version > 0 and fields.number(2) == 1
            fields.number(2)  # Which file holds it: always this one.
            base = fields.number(base_size)
            if in_table and b"idat" in self._boxes:
                base += self._boxes[b"idat"].start
            locations[item] = _Location(base, fields.read(fields.number(2) * sum(sizes)), sizes)
        return locations

    def _references(self, kind: bytes) -> dict[int, list[int]]:
        if not (table := self._boxes.get(b"iref")):
            return {}
        size = 4 if _Fields(table).version else 2
        bodies = (box.read() for box in islice(table.children(4), MOST_BOXES) if box.kind == kind)
        return {
            int.from_bytes(body[:size]): [
                int.from_bytes(body[at : at + size]) for at in range(size + 2, len(body), size)
            ]
            for body in bodies
        }
