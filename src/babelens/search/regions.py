"""The regions of a library's pictures: computed when they are first wanted, and then stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from babelens.errors import BadImage
from babelens.images.content import content_key
from babelens.models.model import Model
from babelens.models.regions import REGIONS
from babelens.store import catalogue, spaces
from babelens.store.database import Database
from babelens.store.regions import files_of, read_regions
from babelens.store.spaces import Space
from babelens.vectors import Array, Vectors
from babelens.work import Progress, batched, in_parallel, tracked

_NAMES = [region.name for region in REGIONS]
_SAVED_TOGETHER = 16


@dataclass(frozen=True)
class Regions:
    database: Database
    space: Space
    model: Model
    progress: Progress

    def of(self, contents: Sequence[int]) -> tuple[Array, Array]:
        """For each picture, an encoded vector for each of `REGIONS`, and which of them it has.

        A picture has none if its file is out of reach, and no focuses if the model cannot pool a part.
        """
        vectors, present = self._stored(contents)
        lacking = [content for content, has in zip(contents, present[:, 0], strict=True) if not has]
        return self._stored(contents) if lacking and self._compute(lacking) else (vectors, present)

    def fill(self, contents: Sequence[int]) -> int:
        """Compute what these pictures lack. Returns how many gained regions."""
        with self.database.reading() as db:
            done = {
                content
                for some in batched(contents, 10_000)
                for content in spaces.read_vectors(db, self.space, some, _NAMES[0])[0].tolist()
            }
        return self._compute([content for content in contents if content not in done])

    def _stored(self, contents: Sequence[int]) -> tuple[Array, Array]:
        with self.database.reading() as db:
            return read_regions(db, self.space, contents, _NAMES)

    def _compute(self, contents: Sequence[int]) -> int:
        with self.database.reading() as db:
            files = files_of(db, contents)
        results = zip(files, in_parallel(lambda key: self._embed(key, files[key]), files), strict=True)
        counted = tracked(results, "Looking closer", len(files), self.progress)
        gained = 0
        for batch in batched(((key, found) for key, found in counted if found is not None), _SAVED_TOGETHER):
            with self.database.writing() as db:
                for key, vectors in batch:
                    for name, vector in zip(_NAMES, vectors, strict=False):
                        spaces.add_vectors(db, self.space, [key], vector[None], name)
            gained += len(batch)
        return gained

    def _embed(self, key: str, paths: Sequence[Path]) -> Vectors | None:
        for path in paths:
            try:
                with self.database.reading() as db:
                    source = catalogue.source_of(db, path)
                # Before and after: a file that has been edited since it was indexed shows another picture.
                if content_key(source) == key:
                    vectors = self.model.embed_regions(source)
                    if content_key(source) == key:
                        return vectors
            except BadImage:
                continue
        return None
