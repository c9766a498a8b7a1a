"""What the manual says that a library holds, in dictionaries. A picture is a number."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

PHOTO = ""


class Row(NamedTuple):
    path: Path
    picture: int
    owner: str = PHOTO
    """A catalogue item's id."""
    offline: bool = False


@dataclass
class Expected:
    roots: set[Path] = field(default_factory=set)
    files: list[Row] = field(default_factory=list)
    """In indexed folders."""
    brought: list[Row] = field(default_factory=list)
    """By imports and by catalogue items."""
    prices: dict[str, int] = field(default_factory=dict)
    embedded: set[int] = field(default_factory=set)
    ever: set[tuple[Path, int]] = field(default_factory=set)
    """Where indexed folders have had each picture, since the last prune."""

    @property
    def rows(self):
        return self.files + self.brought

    def index(self, root, disk):
        """`disk` has None for a file that is no picture. Returns how many pictures are new."""
        self.roots.add(root)
        if found := {path: picture for path, picture in disk.items() if path.is_relative_to(root)}:
            rows = [Row(path, picture) for path, picture in found.items() if picture is not None]
        else:
            rows = [row._replace(offline=True) for row in inside(self.files, root)]
        return self.set_files(root, rows)

    def set_files(self, root, rows):
        self.files = outside(self.files, root) + rows
        self.ever |= {row[:2] for row in rows}
        paths = {row.path for row in rows}
        self.brought = [row for row in self.brought if row.owner or row.path not in paths]
        return self._embed(rows)

    def put(self, item, pictures, price):
        self.delete(item)
        self.brought += (rows := [Row(path, picture, item) for path, picture in pictures.items()])
        self.prices[item] = price
        return self._embed(rows)

    def delete(self, item):
        self.brought = [row for row in self.brought if row.owner != item]
        self.prices.pop(item, None)

    def import_(self, rows, prices):
        indexed = {row.path for row in self.files}
        new = [row._replace(offline=False) for row in rows if row.owner or row.path not in indexed]
        self.brought = list({(row.owner, row.path): row for row in self.brought + new}.values())
        self.prices |= prices
        self._embed(new)

    def forget(self, folder):
        """Returns how many images it had."""
        gone, there = inside(self.rows, folder), {was for was in self.ever if was[0].is_relative_to(folder)}
        self.files, self.brought = outside(self.files, folder), outside(self.brought, folder)
        self.prices = {row.owner: self.prices[row.owner] for row in self.brought if row.owner}
        self.embedded -= {picture for _, picture, *_ in [*gone, *there]} - pictures(self.rows)
        self.ever -= there
        self.roots.discard(folder)
        return len(gone)

    def prune(self):
        self.embedded, self.ever = pictures(self.rows), {row[:2] for row in self.files}

    def _embed(self, rows):
        self.embedded |= (new := pictures(rows) - self.embedded)
        return len(new)


def pictures(rows):
    return {row.picture for row in rows}


def inside(rows, folder):
    return [row for row in rows if row.path.is_relative_to(folder)]


def outside(rows, folder):
    return [row for row in rows if not row.path.is_relative_to(folder)]
