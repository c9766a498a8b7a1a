"""The public object."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from babelens.albums import Album, AlbumReport
from babelens.cluster import Ray, on_ray
from babelens.errors import BadInput, ModelError, ModelMismatch, NotFound
from babelens.images.thumbnails import thumbnail
from babelens.indexing import roots
from babelens.indexing.catalogue import Catalogue
from babelens.indexing.choice import ModelChoice, empty_space
from babelens.indexing.extractors import printed
from babelens.indexing.extractors.printed import ReadText
from babelens.indexing.indexer import Indexer, Stopped
from babelens.indexing.item_writer import ItemWriter
from babelens.indexing.refresh import IndexReport
from babelens.indexing.upkeep import Upkeep
from babelens.indexing.watching import changes
from babelens.machine import home
from babelens.metadata.facts import Fact
from babelens.models.model import Model, clean
from babelens.models.packs.pack_store import HOME, LibraryPackStore, PackStore
from babelens.outputs import OutputFile
from babelens.search.arguments import ImageSource, Weighted, against, check_terms, image_source, weighted
from babelens.search.history import History
from babelens.search.hits import Hits
from babelens.search.planning import Request
from babelens.search.rescorers.personalisation import Personalisation
from babelens.search.rescorers.rescoring import Rescorers, Rescoring, rescorers_named
from babelens.search.rescorers.understanding import Understanding, understand
from babelens.search.searcher import Paging, Searcher, sort_order
from babelens.store import index
from babelens.store.record import spaces
from babelens.store.record.catalogue import catalogued
from babelens.store.record.database import Database, counter
from babelens.store.record.pack_store import SharedPackStore
from babelens.store.record.paths import locate
from babelens.store.record.queries.browsing import Page, newest_items, sorted_ids
from babelens.store.record.queries.facets import Suggestion, suggestions
from babelens.store.record.queries.filters import Filter, Filters
from babelens.store.record.queries.items import (
    Item,
    check_page,
    contents_passing,
    count_items,
    dimensions_of,
    facts_of,
    read_item,
)
from babelens.store.record.queries.status import Status, count_images, read_status
from babelens.tagging.labels import Labels
from babelens.tagging.stored import StoredTags
from babelens.tagging.tagger import THRESHOLD
from babelens.tagging.tags import Caption, Tag, TagCount, Tagged
from babelens.vectors import Vectors
from babelens.work import Progress, one_blas_thread, quiet

if TYPE_CHECKING:
    from babelens.search.trash import TrashReport

PathLike = str | os.PathLike[str]


class Library:
    """A collection of images that can be searched. It is made on first use if `create`.

    `path` is a folder, or a `postgresql://` address for a library that machines share.
    `model` is a hub id or a folder. Without it, a library keeps to the model that filled it.
    Threads may share one object, and processes may share one library.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        model: PathLike | None = None,
        *,
        progress: Progress = quiet,
        create: bool = True,
    ) -> None:
        self._database = Database(home() / "library" if path is None else path, create)
        self.path, self._progress = self._database.location, progress
        own = HOME if path is None else LibraryPackStore(self._database.folder)
        self.pack_store: PackStore = SharedPackStore(self._database) if self._database.shared else own
        """Where its language packs are installed."""
        self._models = ModelChoice(None if model is None else os.fspath(model), progress, self.pack_store)
        self._indexer = Indexer(self._database, self._models, progress)
        self.catalogue = Catalogue(ItemWriter(self._database, self._models, progress), self._prepare)
        self._current: Searcher | None = None
        self._stored_tags: StoredTags | None = None
        self._upkeep = Upkeep(self._database, progress)
        self._upkeep.resume()

    def __len__(self) -> int:
        with self._database.reading() as db:
            return count_images(db)

    def __repr__(self) -> str:
        return f"Library({str(self.path)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the record and the index. A `with` block does this at its end."""
        self._current = self._stored_tags = None
        self._database.close()

    @property
    def model(self) -> Model:
        """The model that was named, else the one that filled the library. It has the library's packs."""
        with self._database.reading() as db:
            space = spaces.space_in(db, "active")
        return self._models.to_fill(space)

    @property
    def revision(self) -> int:
        """A number that grows with each change, whichever process makes it."""
        with self._database.reading() as db:
            return counter(db, "revision")

    @property
    def folders(self) -> list[Path]:
        """The folders that have been indexed."""
        with self._database.reading() as db:
            return roots.on_disk(db)

    def index(
        self,
        *paths: PathLike,
        exclude: str | Sequence[str] | None = None,
        precise: bool = False,
        read_text: ReadText | None = None,
        stop: threading.Event | None = None,
        ray: Ray = False,
    ) -> IndexReport:
        """Add or refresh folders; with none named, refresh all. Other folders stay as they are.

        `exclude` replaces the patterns that are remembered for the named folders. A file is loaded as a
        catalogue table. Setting `stop` ends the run with `Stopped`. A folder may be a URL, such as
        "s3://bucket/photos". `ray` is a Ray cluster's address, or True for this process's own or a local one.
        `precise` adds `index_regions` for the same pictures. `read_text` is "all", "none" or, by default,
        "auto": with the `ocr` extra, read the pictures that look as if they hold text.
        """
        patterns, read_text = [exclude] if isinstance(exclude, str) else exclude, printed.chosen(read_text)
        with on_ray(ray, self._progress) as cluster:
            indexer = self._indexer.using(cluster, stop)
            report = indexer.run([locate(path) for path in paths], patterns, read_text, self._prepare)
        if precise and len(self) and not report.unconverted:
            # A catalogue's pictures may lie anywhere, so a table stands for the whole library.
            whole = not paths or any(Path(path).expanduser().is_file() for path in paths)
            for folder in [None] if whole else paths:
                self.index_regions(folder=folder)
        return report

    def watch(
        self,
        *paths: PathLike,
        exclude: str | Sequence[str] | None = None,
        precise: bool = False,
        read_text: ReadText | None = None,
        stop: threading.Event | None = None,
        ray: Ray = False,
    ) -> Iterator[IndexReport]:
        """`index` now, and again whenever the folders change, until `stop` is set."""
        watched = [locate(path) for path in paths] or self._indexer.roots()
        with suppress(Stopped), on_ray(ray, self._progress) as cluster:
            for _ in changes(watched, self._database.folder, stop or threading.Event()):
                yield self.index(
                    *paths, exclude=exclude, precise=precise, read_text=read_text, stop=stop, ray=cluster
                )

    @one_blas_thread
    def search(
        self,
        query: Weighted[str] = None,
        *,
        image: Weighted[ImageSource] = None,
        vector: ArrayLike | None = None,
        like: Weighted[str] = None,
        without: Weighted[str] = None,
        unlike: Weighted[str] = None,
        lang: str | None = None,
        limit: int = 20,
        offset: int = 0,
        cutoff: bool = True,
        fold: bool = False,
        precise: bool = False,
        rescore: Rescorers = (),
        steady: bool = False,
        profile: str | None = None,
        sort: str | None = None,
        **filters: Unpack[Filters],
    ) -> Hits:
        """The best matches, best first. With `cutoff`, only the relevant ones. A `limit` of 0 gives all.

        A text is read for dates, places, names and what it rules out, and its words are looked for too.
        Any of `query` (texts), `image` (files or pixels), `vector` and `like` (ids of hits) combine.
        Each may be one term, a list, or a mapping to weights. `without` removes the pictures that show
        a thing, and `unlike` counts against them. Filters alone list what they pass.
        `sort` is "relevance", "newest", "oldest", an attribute, or "-" and an attribute.
        `fold` lists near-copies on the best of them, in place of hits of their own.
        `precise` rescores the best hits by their regions, and `profile` by that profile's `history`.
        `rescore` names further rescorers, or gives functions of your own. Each is a part of `Hit.why`.
        `steady` finds more from an `image` that is a poor shot.
        """
        paging = Paging.of(limit, offset, cutoff, fold, sort)
        chosen, searcher = self._filter(filters, lang), self._searcher()
        flags = {"precise": precise, "normalisation": steady and image is not None}
        rescorers = rescorers_named(searcher, [name for name, is_on in flags.items() if is_on], rescore)
        if profile is not None:
            rescorers["history"] = Personalisation(searcher, self.history(profile))
        request = Request(
            texts=weighted(query) + against(without),
            images=weighted(image),
            items=weighted(like) + against(unlike),
            vector=vector,
            precise=bool(rescorers),
            steady=steady,
        )
        if request.is_empty and chosen == Filter() and sort is None:
            raise BadInput("Nothing to search for. Give a text, an image, a vector or a filter.")
        (plan,) = searcher.plans([request], chosen, lang)
        if "judge" in rescorers and not (plan.meaning and plan.meaning.text):
            raise BadInput("The judge compares pictures with a text. Give one, or leave the judge out.")
        if plan.query and rescorers and not paging.sort:
            return Rescoring(searcher, plan, plan.query).hits(paging, rescorers)
        return searcher.search([plan], paging)[0]

    def explain(self, query: Weighted[str], *, lang: str | None = None) -> Understanding:
        """How a precise search reads these texts. What then moved each hit is in its `why`."""
        model, terms = self._searcher().model, weighted(query)
        check_terms(len(terms))
        embedded = [model.embed_query(text, lang) for text, weight in terms if weight > 0]
        return understand(embedded, model.text_side.concepts, lang) if embedded else Understanding()

    def history(self, profile: str) -> History:
        """What this profile has chosen here. Only its `record` adds to it."""
        return History(str(self.path), profile)

    def index_regions(self, **filters: Unpack[Filters]) -> int:
        """Store now the regions that precise search needs. Returns how many pictures lacked them."""
        with self._database.reading() as db:
            contents = np.unique(contents_passing(db, self._filter(filters)))
        return self._searcher().regions.fill(contents.tolist())

    @one_blas_thread
    def search_many(
        self,
        queries: Iterable[str],
        *,
        lang: str | None = None,
        limit: int = 20,
        cutoff: bool = True,
        sort: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Hits]:
        """`search` for each text, but faster."""
        if isinstance(queries, str):
            raise BadInput("search_many takes a list of texts. For one, use search.")
        chosen, searcher = self._filter(filters, lang), self._searcher()
        requests = [Request(texts=[(text, 1.0)]) for text in queries]
        return searcher.search(
            searcher.plans(requests, chosen, lang), Paging.of(limit, 0, cutoff, False, sort)
        )

    def suggest(self, start: str, limit: int = 10, **filters: Unpack[Filters]) -> list[Suggestion]:
        """The library's own people, places, keywords, folders and attribute values that start like this."""
        check_page(limit, 0)
        with self._database.reading() as db:
            return suggestions(db, self._filter(filters), clean(start), limit)

    def tag(
        self,
        labels: Labels | None = None,
        *,
        lang: str | None = None,
        top: int | None = None,
        threshold: float = THRESHOLD,
        precise: bool = False,
        each_picture: bool = False,
        items: Sequence[str] | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Tagged]:
        """Each item with its tags, from stored vectors: `labels` as written, or the vocabulary's in `lang`.

        Tags are those at least as sure as `threshold`; with `top`, the best that many however unsure.
        `precise` also looks at the regions of each picture, which finds more small things.
        With `each_picture`, a catalogue item comes once for each of its pictures, with that one's files.
        """
        stored = self._tags()
        return stored.tag(
            stored.tagger.tagging(labels, lang, top, threshold),
            top,
            self._filter(filters, lang),
            items,
            threshold if precise else None,
            each_picture,
        )

    def tag_image(
        self,
        image: ImageSource,
        labels: Labels | None = None,
        *,
        lang: str | None = None,
        top: int | None = None,
        threshold: float = THRESHOLD,
    ) -> list[Tag]:
        """`tag` for an image that need not be in the library."""
        stored = self._tags()
        tagging = stored.tagger.tagging(labels, lang, top, threshold)
        return tagging(stored.as_stored(self.embed(images=[image])))[0]

    def count_tags(
        self, *, lang: str | None = None, items: Sequence[str] | None = None, **filters: Unpack[Filters]
    ) -> list[TagCount]:
        """The built-in tags that occur, the commonest first."""
        return self._tags().count(lang, self._filter(filters, lang), items)

    def translate_tags(
        self,
        lang: str,
        *,
        source: str | None = None,
        each_picture: bool = False,
        items: Sequence[str] | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Tagged]:
        """Each item with the keywords of its files and sidecars, in `lang`. `source` hints at theirs."""
        return self._tags().translate(lang, source, self._filter(filters), items, each_picture)

    def describe(
        self, image: ImageSource, captions: Sequence[str] | None = None, *, lang: str | None = None
    ) -> list[Caption]:
        """The candidate captions, best first. Without any, one that a vision-language model writes."""
        return self._tags().describe(image_source(image), captions, lang)

    def duplicates(self, **filters: Unpack[Filters]) -> list[list[Item]]:
        """Groups of items that show one picture, resized, recompressed or lightly cropped."""
        from babelens.search.duplicates import library_duplicates

        return library_duplicates(self._searcher(), self._filter(filters), self._progress)

    def trash_copies(self, groups: Sequence[Sequence[Item]]) -> "TrashReport":
        """Move all but the first file of each group of `duplicates` to the system's trash, if it is safe."""
        from babelens.search.trash import trash_lesser_copies

        return trash_lesser_copies(self._database, groups, self._progress)

    def make_album(self, items: Iterable[Item], folder: PathLike, *, link: bool = False) -> AlbumReport:
        """Copy or link hits into a folder, with their RAW files and sidecars. Nothing there is replaced."""
        return Album(folder, link).add(list(items), self._database, self._progress)

    def item(self, id: str, **filters: Unpack[Filters]) -> Item:
        """The item with this id."""
        with self._database.reading() as db:
            return read_item(db, id, self._filter(filters))

    def facts(self, id: str, **filters: Unpack[Filters]) -> list[Fact]:
        """What the item's files and their sidecars say, each with its source."""
        chosen = self._filter(filters)
        with self._database.reading() as db:
            return facts_of(db, [read_item(db, id, chosen).id], chosen).get(id, [])

    def browse(
        self, limit: int = 20, offset: int = 0, *, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        """A list of items without a query, the newest first.

        Its `cursor`, given as `after`, continues from that place even if items have come or gone meanwhile.
        """
        with self._database.reading() as db:
            return newest_items(db, self._filter(filters), limit, offset, after)

    def ids(self, sort: str = "newest", **filters: Unpack[Filters]) -> list[str]:
        """The id of every item. `sort` is as for `search`."""
        with self._database.reading() as db:
            return sorted_ids(db, self._filter(filters), sort_order(sort) or "newest", sys.maxsize)

    def count(self, **filters: Unpack[Filters]) -> int:
        """How many items there are. `len` counts their files."""
        with self._database.reading() as db:
            return count_items(db, self._filter(filters))

    def thumbnail(
        self, id: str, side: int = 256, *, time: float | None = None, **filters: Unpack[Filters]
    ) -> bytes:
        """A JPEG without metadata, of the item's first file that can be read, or of its video at `time`."""
        with self._database.reading() as db:
            paths = read_item(db, id, self._filter(filters)).paths
            if not paths:
                raise NotFound(f"The item {id!r} has no picture.")
            return thumbnail((catalogued.source_of(db, path) for path in paths), side, time)

    def original(self, id: str, picture: int = 0, **filters: Unpack[Filters]) -> Path | bytes:
        """The path of one of the item's pictures, or its bytes if it was uploaded."""
        with self._database.reading() as db:
            paths = read_item(db, id, self._filter(filters)).paths
            if picture not in range(len(paths)):
                raise NotFound(f"The item {id!r} has {len(paths)} pictures, and they count from 0.")
            return catalogued.source_of(db, paths[picture])

    def dimensions(self, id: str) -> dict[Path, tuple[int, int]]:
        """The width and height of each of the item's files, where they are known."""
        with self._database.reading() as db:
            return dimensions_of(db, id)

    def embed(
        self,
        texts: str | Iterable[str] | None = None,
        *,
        images: ImageSource | Iterable[ImageSource] | None = None,
        lang: str | None = None,
    ) -> Vectors:
        """A unit vector in the model's space for each text, or for each image."""
        return self._searcher().embed(texts, images, lang)

    def warm(self) -> None:
        """Load the model and the index now, so that the first search need not."""
        searcher = self._searcher()
        searcher.model.warm()
        searcher.prepare()

    def status(self) -> Status:
        """The model, the folders and the skipped files."""
        with self._database.reading() as db:
            return read_status(db, self.path)

    def relocate(self, old: PathLike, new: PathLike) -> int:
        """Follow a folder, or the drive that holds it, to another path. Returns how many folders moved."""
        return self._upkeep.relocate(old, new)

    def forget(self, folder: PathLike) -> int:
        """Erase all that is stored about a folder, but none of its files. Returns how many images it had."""
        with self._without_index():
            return self._upkeep.forget(folder)

    def prune(self) -> int:
        """Delete the vectors of deleted files and of former models. Returns how many there were."""
        with self._without_index():
            return self._upkeep.prune()

    def backup(self, target: PathLike) -> None:
        """Copy the library, as it is at this moment, into a new folder. It may be in use meanwhile."""
        self._upkeep.backup(target)

    def export(self, file: PathLike, *, force: bool = False, **filters: Unpack[Filters]) -> int:
        """Write paths, vectors, ids and attributes to a Parquet file. Returns how many rows it has.

        `force` replaces a file that is not an earlier export, or that has been edited since.
        """
        from babelens.indexing.transfer import export

        output = OutputFile(Path(file), "export", force=force)
        return export(self._database, self._models, output, self._filter(filters), self._progress)

    def import_(self, file: PathLike) -> IndexReport:
        """Add what a Parquet file lists, with its vectors. Its paths need not exist on this machine."""
        from babelens.indexing.transfer import import_

        report = import_(self._database, self._models, Path(file).expanduser(), self._progress)
        with suppress(ModelMismatch):  # The vectors are for a new model, which has not taken over yet.
            self._prepare()
        return report

    def _filter(self, filters: Filters, lang: str | None = None) -> Filter:
        chosen, tags = Filter.of(**filters), [tag for tag, _ in weighted(filters.get("tags"))]
        return self._tags().narrowed(chosen, tags, lang) if tags else chosen

    def _tags(self) -> StoredTags:
        searcher, stored = self._searcher(), self._stored_tags
        if stored is None or stored.searcher is not searcher:
            stored = self._stored_tags = StoredTags(searcher, self._progress)
        return stored

    @contextmanager
    def _without_index(self) -> Iterator[None]:
        """Lets go of the index's files, so that an erasure can delete them."""
        self._current = self._stored_tags = None
        yield
        if len(self) > index.MOST_SCANNED:  # Or the next search would have to wait for a new index.
            with suppress(ModelError):
                self._prepare()

    def _prepare(self) -> None:
        self._searcher().prepare()

    def _searcher(self) -> Searcher:
        with self._database.reading() as db:
            space = spaces.space_in(db, "active")
            self._database.drop_stale(db)
        searcher = self._current
        # A library that has no space yet keeps its searcher too, and with that its tagger.
        if searcher is None or (space and space != searcher.space):
            model = self._models.to_search(space)
            searcher = Searcher(self._database, space or empty_space(model), model, self._progress)
            self._current = searcher
        return searcher
