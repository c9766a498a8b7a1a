"""The regions of a library's pictures: computed when they are first wanted, and then stored."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from babelens.errors import BadImage, LibraryError
from babelens.images.content import library_key
from babelens.images.formats import is_video
from babelens.images.source import carried
from babelens.models.model import Model
from babelens.models.regions import DETAILS, REGIONS, EmbeddedRegions, box_named
from babelens.store import codec
from babelens.store.record import spaces
from babelens.store.record.catalogue import catalogued
from babelens.store.record.database import Database
from babelens.store.record.queries.copies import PictureFile, files_of, may_be_there
from babelens.store.record.queries.filters import Filter
from babelens.store.record.spaces import Space
from babelens.vectors import Array
from babelens.work import Progress, batched, in_parallel, tracked

_COLUMNS = {region.name: column for column, region in enumerate(REGIONS)}
_READ_TOGETHER, _SAVED_TOGETHER = 1000, 16

_Embedded = tuple[PictureFile, EmbeddedRegions]


def no_regions(pictures: int, dimensions: int) -> Array:
    """A row for each picture, with a column for each of `REGIONS` and then for each detail.

    A cell is an encoded vector with its `box`. Its `scale` is 0 where the picture lacks that region.
    """
    return np.zeros((pictures, len(REGIONS) + DETAILS), [*codec.layout(dimensions).descr, ("box", "f8", 4)])


def put_regions(row: Array, embedded: EmbeddedRegions) -> None:
    """Into one row of `no_regions`."""
    cells = row[: len(embedded.regions)]
    cells[["scale", "codes"]] = codec.encode(embedded.vectors.astype(np.float64))
    cells["box"] = [box_named(region.name) for region in embedded.regions]


@dataclass(frozen=True)
class Regions:
    database: Database
    space: Space
    model: Model
    progress: Progress

    def of(self, contents: Sequence[int]) -> Array:
        """As in `no_regions`. A picture whose file is out of reach has only those that were stored."""
        table = self._stored(contents)
        is_whole = table["scale"][:, len(REGIONS) if self.model.has_patch_states else 0] > 0
        for batch in self._compute(np.unique(np.array(contents, int)[~is_whole]).tolist()):
            with suppress(LibraryError):  # On a read-only or full disk, they serve this search alone.
                self._save(batch)
            for file, embedded in batch:
                for row in np.flatnonzero(np.equal(contents, file.content)):
                    put_regions(table[row], embedded)
        return table

    def fill(self, contents: Sequence[int]) -> int:
        """Compute what these pictures lack. Returns how many gained regions."""
        kind = "detail" if self.model.has_patch_states else "crop"
        with self.database.reading() as db:
            done = spaces.having_region(db, self.space, contents, kind)
        gained = 0
        for batch in self._compute([content for content in contents if content not in done]):
            self._save(batch)
            gained += len(batch)
        return gained

    def _stored(self, contents: Sequence[int]) -> Array:
        distinct, places = np.unique(np.array(contents, np.int64), return_inverse=True)
        with self.database.reading() as db:
            owners, names, encoded = spaces.read_regions(db, self.space, distinct.tolist())
        table = no_regions(len(distinct), self.space.dimensions)
        next_detail: dict[int, Iterator[int]] = defaultdict(lambda: count(len(REGIONS)))
        columns = np.array(
            [
                _COLUMNS[name] if name in _COLUMNS else next(next_detail[owner])
                for owner, name in zip(owners, names, strict=True)
            ],
            int,
        )
        # Two machines that look at a picture at once may each store details of their own.
        kept = columns < table.shape[1]
        cells = np.searchsorted(distinct, owners)[kept], columns[kept]
        table[["scale", "codes"]][cells] = encoded[kept]
        table["box"][cells] = np.reshape([box_named(name) for name in names], (-1, 4))[kept]
        return table[places]

    def _compute(self, contents: Sequence[int]) -> Iterator[list[_Embedded]]:
        """In batches, for the pictures that can be read."""
        if not contents:
            return
        results = in_parallel(self._embed, self._reachable(contents))
        embedded = filter(None, tracked(results, "Looking closer", len(contents), self.progress))
        gained = 0
        for batch in batched(embedded, _SAVED_TOGETHER):
            gained += len(batch)
            yield batch
        if 0 < gained < len(contents):
            self.progress("Looking closer", len(contents), len(contents))

    def _reachable(self, contents: Sequence[int]) -> Iterator[list[PictureFile]]:
        """Each picture's files. Sifted here, since a library may hold millions of pictures without any."""
        for some in batched(contents, _READ_TOGETHER):
            with self.database.reading() as db:
                files = files_of(db, some, Filter())
            by_content = defaultdict(list)
            for file in files:
                # Regions are stored for a file, and a video has another picture at each moment.
                if not file.offline and may_be_there(file.path) and not is_video(file.path):
                    by_content[file.content].append(file)
            yield from by_content.values()

    def _embed(self, files: Sequence[PictureFile]) -> _Embedded | None:
        for file in files:
            source = catalogued.read_source(self.database, file.path)
            with suppress(BadImage):
                # Read once and checked: a file that was edited since it was indexed shows another picture.
                if library_key(data := carried(source), file.key) == file.key:
                    return file, self.model.embed_regions(data)
        return None

    def _save(self, batch: Sequence[_Embedded]) -> None:
        with self.database.writing() as db:
            for file, (regions, vectors) in batch:
                for region, vector in zip(regions, vectors, strict=True):
                    spaces.add_vectors(db, self.space, [file.key], vector[None], region.name)
