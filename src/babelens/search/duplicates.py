"""Finding resized, recompressed and lightly cropped copies among many pictures.

The vectors and the fingerprints propose a few partners for each picture, so that few pairs are compared.
A model takes a second shot for the same picture, so the pixels decide.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import starmap
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from babelens.errors import BadImage
from babelens.images.formats import VIDEO
from babelens.images.likeness import Miniature, same_picture
from babelens.search.folding import seem_same
from babelens.search.keepers import CopyReader, safe_groups
from babelens.search.partners import PARTNERS, as_points, candidate_pairs, cosines_of
from babelens.search.searcher import Searcher
from babelens.store import codec
from babelens.store.record.catalogue.catalogued import source_of
from babelens.store.record.database import Connection
from babelens.store.record.queries import searchable
from babelens.store.record.queries.copies import PictureFile, files_of, held_twice, may_be_there
from babelens.store.record.queries.filters import Filter
from babelens.store.record.queries.items import Item, contents_passing, read_items
from babelens.store.record.spaces import Space, fingerprints
from babelens.vectors import Array, Vectors
from babelens.work import Progress, batched, in_parallel, one_blas_thread, quiet, tracked

Sources = Callable[[int], Sequence[Path | bytes]]
"""The files that hold the picture at a position. Only the caller's own thread asks."""
InReach = Callable[[Array], Array]
"""Those of some positions for which `Sources` may give a file."""
_Loader = Callable[[], Miniature | None]

_BLOCK = 8192
_MINIATURES_KEPT = 256
_PAIRS_A_JOB = 16


def find_copies(
    blocks: Iterable[Vectors],
    prints: Sequence[int | None],
    sources: Sources,
    progress: Progress = quiet,
    in_reach: InReach = np.asarray,
) -> Array:
    """A number for each picture, which it shares with its copies. `blocks` has the vectors, in order."""
    count = len(prints)
    if count < 2:
        return np.arange(count)
    points = np.concatenate([*map(as_points, blocks)])
    groups = leaders = np.arange(count)
    tried, links = np.empty(0, np.int64), np.empty((0, 2), np.int64)
    while True:
        pairs = leaders[candidate_pairs(points[leaders], [prints[row] for row in leaders.tolist()], progress)]
        pairs = _neighbours_together(pairs[~np.isin(pairs @ [count, 1], tried)], count)
        # Where a file is out of reach or cannot be read, the vectors and fingerprints must do.
        same = _seem_same(pairs, points, prints)
        readable = np.flatnonzero(np.isin(pairs, in_reach(np.unique(pairs))).all(1))
        verdicts = tracked(_compared(pairs[readable], sources), "Comparing pictures", len(readable), progress)
        for row, verdict in zip(readable, verdicts, strict=True):
            if verdict is not None:
                same[row] = verdict
        tried, links = np.append(tried, pairs @ [count, 1]), np.concatenate([links, pairs[same]])
        groups = connected_components(_graph(links, count), directed=False)[1]
        # A picture with very many copies has only those for partners, and may have missed further ones.
        if not same.any() or np.bincount(groups).max() <= PARTNERS:
            return np.asarray(groups)
        leaders = np.unique(groups, return_index=True)[1]


def library_duplicates(searcher: Searcher, chosen: Filter, progress: Progress) -> list[list[Item]]:
    """Groups of items, in each of which the first path has all that the others have.

    An item has only the paths that belong to its group.
    """
    groups: list[list[PictureFile]] = []
    with searcher.database.reading() as db:
        alike = _alike_files(db, searcher.space, chosen, progress)
        reader = CopyReader()
        with one_blas_thread:
            sorted_out = in_parallel(safe_groups, (reader.read(db, files) for files in alike))
            for found in tracked(sorted_out, "Choosing what to keep", len(alike), progress):
                groups += found
        items = read_items(db, [file.item for group in groups for file in group], chosen)
    return sorted((_as_items(group, items) for group in groups), key=lambda group: group[0].paths[0])


def _alike_files(db: Connection, space: Space, chosen: Filter, progress: Progress) -> list[list[PictureFile]]:
    """The files of each picture that several show, in the order of their folders."""
    passing = np.unique(contents_passing(db, chosen)).tolist()

    def blocks() -> Iterator[Array]:
        for some in batched(passing, _BLOCK):
            rows = searchable.of_contents(db, space, some)
            yield rows[np.isnan(rows["second"])]  # Videos may share a frame and nothing else.

    def files_in_reach(some: list[int]) -> list[PictureFile]:
        return [file for file in files_of(db, some, Filter()) if may_be_there(file.path)]

    def in_reach(positions: Array) -> Array:
        asked = np.array(contents)[positions]
        reached = {file.content for some in batched(asked.tolist(), _BLOCK) for file in files_in_reach(some)}
        return positions[np.isin(asked, list(reached))]

    def sources(position: int) -> list[Path | bytes]:
        return [source_of(db, file.path) for file in files_in_reach([contents[position]])]

    contents = [content for rows in blocks() for content in rows["content"].tolist()]
    prints = [*map(fingerprints(db, contents).get, contents)]
    numbers = find_copies(map(codec.rotated, blocks()), prints, sources, progress, in_reach)
    twice = held_twice(db, chosen)
    several = (np.bincount(numbers)[numbers] > 1) | np.isin(contents, twice)
    number_of = {contents[position]: int(numbers[position]) for position in np.flatnonzero(several)}
    alike = defaultdict(list)
    for file in sorted(files_of(db, list(number_of), chosen), key=lambda file: file.path):
        alike[number_of[file.content]].append(file)
    # A live clip goes with its still, which is listed only behind one that has the same clip.
    same_videos = defaultdict(list)
    for file in files_of(db, sorted(set(twice) - number_of.keys()), chosen):
        if file.type == VIDEO:
            same_videos[file.content].append(file)
    return [*alike.values(), *(files for files in same_videos.values() if len(files) > 1)]


def _as_items(group: Sequence[PictureFile], items: dict[str, Item]) -> list[Item]:
    paths = defaultdict(list)
    for file in group:
        paths[file.item].append(file.path)
    return [replace(items[item], paths=tuple(own)) for item, own in paths.items()]


def _graph(pairs: Array, count: int) -> csr_array:
    return csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))


def _neighbours_together(pairs: Array, count: int) -> Array:
    """In an order that needs a picture again soon if at all, so that few are decoded twice."""
    places = np.argsort(reverse_cuthill_mckee(_graph(pairs, count)))
    return pairs[np.argsort(places[pairs].max(1), kind="stable")]


def _seem_same(pairs: Array, points: Array, prints: Sequence[int | None]) -> Array:
    firsts, seconds = (map(prints.__getitem__, rows) for rows in pairs.T)
    return np.fromiter(map(seem_same, cosines_of(points, pairs), firsts, seconds), bool)


def _compared(pairs: Array, sources: Sources) -> Iterator[bool | None]:
    """Whether each pair's pixels are those of one picture. None where either cannot be read."""

    @lru_cache(_MINIATURES_KEPT)
    def loader(row: int) -> _Loader:
        return cache(partial(_miniature, sources(row)))

    def compare(first: _Loader, second: _Loader) -> bool | None:
        return same_picture(one, other) if (one := first()) and (other := second()) else None

    with one_blas_thread:
        jobs = batched(((loader(a), loader(b)) for a, b in map(np.ndarray.tolist, pairs)), _PAIRS_A_JOB)
        for verdicts in in_parallel(lambda job: [*starmap(compare, job)], jobs):
            yield from verdicts


def _miniature(sources: Sequence[Path | bytes]) -> Miniature | None:
    for source in sources:
        with suppress(BadImage):
            return Miniature(source)
    return None
