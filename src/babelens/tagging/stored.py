"""Tagging a library's items, from their stored vectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babelens.errors import BadInput
from babelens.indexing.pipeline import rounding_for
from babelens.models.regions import CROPS
from babelens.search.searcher import Searcher
from babelens.store import codec
from babelens.store.index.archives import LABELS
from babelens.store.record.queries import searchable
from babelens.store.record.queries.filters import Filter, Pictures
from babelens.store.record.queries.items import item_contents
from babelens.tagging.blocks import BLOCK, ItemBlock, item_blocks
from babelens.tagging.naming import named, senses_of, taught_senses
from babelens.tagging.tag_cache import TagCache, tag_entries
from babelens.tagging.tagger import THRESHOLD, Tagger, TagLists
from babelens.tagging.tags import Caption, Tag, TagCount, Tagged
from babelens.tagging.translating import KeywordTranslator
from babelens.vectors import Array, Vectors, sigmoid, unit
from babelens.work import Progress, in_parallel

_CROPS = slice(1, len(CROPS))
_DOUBT = 2.0
"""What the odds of a crop's tag are divided by."""


class _Narrowing(NamedTuple):
    """The pictures that had some tags, when the tag cache had these entries."""

    entries: Array
    wanted: list[list[int]]
    pictures: Pictures


class StoredTags:
    def __init__(self, searcher: Searcher, progress: Progress) -> None:
        self.searcher, self._progress = searcher, progress
        self._database, self._space = searcher.database, searcher.space
        self.tagger = Tagger(searcher.model, self._database.folder / "index" / LABELS)
        self._cache = TagCache(self._database, self._space, self.tagger)
        self._latest: _Narrowing | None = None

    def tag(
        self,
        tagging: TagLists,
        top: int | None,
        chosen: Filter,
        ids: Sequence[str] | None,
        crops_from: float | None = None,
        each_picture: bool = False,
    ) -> Iterator[Tagged]:
        """An item with several pictures has each tag at its surest.

        With `crops_from`, the threshold, so do their crops. Having five more tries, those must be surer.
        """
        blocks = self._blocks(chosen, ids, each_picture)
        if crops_from is None:
            return chain.from_iterable(in_parallel(partial(_tag_block, tagging, top), blocks))
        with_crops = partial(self._with_crops, tagging, top, crops_from)
        # One block at a time, since computing regions takes every core by itself.
        return chain.from_iterable(_tag_block(with_crops, top, block) for block in blocks)

    def translate(
        self, lang: str, source: str | None, chosen: Filter, ids: Sequence[str] | None, each_picture: bool
    ) -> Iterator[Tagged]:
        from babelens.metadata.reading import read_keywords

        translator = KeywordTranslator(self.tagger, lang, source)

        def translate_block(block: ItemBlock) -> Iterator[Tagged]:
            first_rows = np.cumsum([0, *block.sizes[:-1]])
            mean_vectors = unit(np.add.reduceat(codec.decode(block.rows), first_rows))
            for item, vector in zip(block.items, mean_vectors, strict=True):
                keywords = dict.fromkeys(keyword for path in item.paths for keyword in read_keywords(path))
                yield Tagged(**vars(item), tags=translator.translate(list(keywords), vector))

        return chain.from_iterable(map(translate_block, self._blocks(chosen, ids, each_picture)))

    def count(self, lang: str | None, chosen: Filter, ids: Sequence[str] | None) -> list[TagCount]:
        """Each tag that some item shows, with the items that a filter on it would keep."""
        tags, vocabulary = named(lang, self.tagger.model.pack_store), self.tagger.concepts
        items, concepts = self._tags_of_items(chosen, ids)

        # An item counts once towards each of its tags, and once towards each broader concept.
        implied, size = self._lineages[concepts], len(vocabulary.ids)
        item_and_concept = items[:, None] * size + implied  # As one number, so that repeats can be dropped.
        distinct = np.unique(item_and_concept[implied >= 0])
        counts = np.bincount(distinct % size)

        specific = set(np.unique(concepts).tolist())
        everyday = {vocabulary.everyday[row] for row in specific}
        totals = []
        for row in specific | everyday:
            tag = tags[vocabulary.ids[row]]
            totals.append(TagCount(tag.label, tag.concept or "", int(counts[row]), tag.untranslated))
        return sorted(totals, key=lambda total: (-total.count, total.concept))

    def narrowed(self, chosen: Filter, tags: Sequence[str], lang: str | None) -> Filter:
        """`chosen`, for only the pictures that have all of the tags, or narrower ones."""
        wanted = [self._rows_meant(tag, lang) for tag in tags]
        entries, latest = self._cache.entries(), self._latest
        # Each page of a search asks the same again.
        if not (latest and latest.entries is entries and latest.wanted == wanted):
            for_each_tag = [self._contents_showing(senses, entries) for senses in wanted]
            with_all = reduce(np.intersect1d, for_each_tag)
            latest = self._latest = _Narrowing(entries, wanted, Pictures(with_all))
        return replace(chosen, pictures=latest.pictures)

    def as_stored(self, vectors: Vectors) -> Array:
        """Rounded as indexing would round them, or a tag near the threshold would come and go."""
        return rounding_for(self.searcher.model).encode(vectors.astype(np.float64))

    def describe(
        self, image: Path | bytes, captions: Sequence[str] | None, lang: str | None
    ) -> list[Caption]:
        """The best first."""
        from babelens.tagging.captioning import Captioner

        model = self.searcher.model
        if captions is None:
            Captioner.check_language(lang)
            captioner = self._captioner  # A missing extra is named before any model loads.
        elif isinstance(captions, str) or not captions:
            raise BadInput("Give a list of at least one candidate caption.")
        vector = model.embed_image(image)[None]
        if captions is None:
            hints = self.tagger.tagging(None, "en", None, THRESHOLD)(self.as_stored(vector))[0]
            captions = [captioner(image, [tag.label for tag in hints])]
        terms = model.text_terms(captions, lang)
        scores = terms.scores(terms.vectors @ vector.T, model.hubness(vector))
        relevances = sigmoid(terms.log_odds(scores))
        found = map(Caption, captions, scores.ravel().tolist(), relevances.ravel().tolist())
        return sorted(found, key=lambda caption: -caption.score)

    @cached_property
    def _captioner(self) -> Callable[[Path | bytes, Sequence[str]], str]:
        from babelens.tagging.captioning import Captioner

        return Captioner().caption

    @cached_property
    def _lineages(self) -> Array:
        """For each concept, its row and those of the broader ones, filled up with -1."""
        ancestors = self.tagger.concepts.ancestors
        lineages = np.full((len(ancestors), 1 + max(map(len, ancestors))), -1)
        for row, above in enumerate(ancestors):
            lineages[row, : 1 + len(above)] = [row, *above]
        return lineages

    def _with_crops(
        self, tagging: TagLists, top: int | None, threshold: float, rows: Array
    ) -> list[list[Tag]]:
        crops = self.searcher.regions.of(rows["content"].tolist())[:, _CROPS]
        present = crops["scale"] > 0
        crop_tags = iter(tagging(crops[present]) if present.any() else [])
        lists = []
        for whole, crop_count in zip(tagging(rows), present.sum(1), strict=True):
            doubted = [_doubted(tag) for tags in islice(crop_tags, crop_count) for tag in tags]
            sure = [tag for tag in doubted if top or tag.confidence >= threshold]
            lists.append(_merged([whole, sure])[:top])
        return lists

    def _tags_of_items(self, chosen: Filter, ids: Sequence[str] | None) -> tuple[Array, Array]:
        """Pairs, as two arrays: a number for an item, and the vocabulary's row of one of its tags."""
        with self._database.reading() as db:
            by_item = item_contents(db, chosen, ids)
            contents = np.fromiter(chain.from_iterable(by_item.values()), np.int64)
            if len(contents) <= BLOCK:  # A page of hits must not wait for the whole library's tags.
                entries = tag_entries(self.tagger, searchable.of_contents(db, self._space, contents.tolist()))
            else:
                entries = self._cache.entries()
        # From items to their pictures, from those to the cache's entries, and from those to their tags.
        item_of_picture = np.repeat(np.arange(len(by_item)), [len(own) for own in by_item.values()])
        pictures, their_entries = _equal_pairs(contents, entries["content"])
        concepts = entries["concepts"][their_entries]
        is_tag = concepts >= 0
        return np.repeat(item_of_picture[pictures], is_tag.sum(1)), concepts[is_tag]

    def _contents_showing(self, senses: Sequence[int], entries: Array) -> Array:
        """The pictures with one of these concepts or a narrower one, sorted."""
        is_wanted = np.isin(self._lineages, senses).any(1)
        is_wanted = np.append(is_wanted, False)  # For the -1 that fills up an entry.
        has_wanted_tag = is_wanted[entries["concepts"]].any(1)
        return np.unique(entries["content"][has_wanted_tag])

    def _rows_meant(self, tag: str, lang: str | None) -> list[int]:
        """The vocabulary's rows for a tag as typed. Given a language, the user's own word list leads."""
        rows = self.tagger.concepts.rows
        known = [tag] if tag in rows else senses_of([tag], lang)[0]
        taught = taught_senses(tag, lang, self.tagger.model.pack_store)
        senses = (taught or known) if lang else (known or taught)
        if not (found := [rows[sense] for sense in senses if sense in rows]):
            raise BadInput(
                f"{tag!r} is not a tag. `babelens tag --count` lists the library's; or search for the word."
            )
        return found

    def _blocks(self, chosen: Filter, ids: Sequence[str] | None, each_picture: bool) -> Iterator[ItemBlock]:
        return item_blocks(self._database, self._space, chosen, ids, each_picture, self._progress)


def _tag_block(tagging: TagLists, top: int | None, block: ItemBlock) -> list[Tagged]:
    lists, tagged = iter(tagging(block.rows)), []
    for item, size in zip(block.items, block.sizes, strict=True):
        tags = next(lists) if size == 1 else _merged(islice(lists, size))[:top]
        tagged.append(Tagged(**vars(item), tags=tags))
    return tagged


def _equal_pairs(left: Array, right: Array) -> tuple[Array, Array]:
    """A join: the positions in `left` and in `right` of every two values that are equal."""
    order = np.argsort(right, kind="stable")
    starts = np.searchsorted(right[order], left, "left")
    matches = np.searchsorted(right[order], left, "right") - starts
    in_left = np.repeat(np.arange(len(left)), matches)
    # Each value's matches lie side by side in the sorted `right`, from its start on.
    first_pair = matches.cumsum() - matches
    nth_match = np.arange(len(in_left)) - first_pair[in_left]
    return in_left, order[starts[in_left] + nth_match]


def _doubted(tag: Tag) -> Tag:
    """With its odds divided by `_DOUBT`."""
    sure, unsure = tag.confidence, 1 - tag.confidence
    return replace(tag, confidence=sure / (sure + _DOUBT * unsure))


def _merged(lists: Iterable[list[Tag]]) -> list[Tag]:
    """Each tag once, at its surest, and the surest first."""
    surest: dict[object, Tag] = {}
    for tag in sorted(chain.from_iterable(lists), key=lambda tag: -tag.confidence):
        surest.setdefault((tag.label, tag.ancestors), tag)
    return list(surest.values())
