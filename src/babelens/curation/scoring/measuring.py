"""Embedding a pool's pictures and texts, each once. This is where a run spends its time."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babelens.cluster import Cluster, Worker
from babelens.curation.pool import Pool, PoolRow
from babelens.curation.scoring.normalisation import PairVectors
from babelens.digests import short_digest
from babelens.errors import BadImage
from babelens.images.source import carried
from babelens.indexing.extractors.vector import embed_files
from babelens.models.memo import Memo
from babelens.models.model import Model
from babelens.vectors import Array, Vectors, unit
from babelens.work import Progress, batched

Text = tuple[str, str | None]
"""With its language, where that is certain."""

_CHUNK = 64


class Chunk(NamedTuple):
    """Work that needs nothing but the model. Images come by their content keys."""

    images: dict[str, Path | bytes]
    texts: list[Text]
    expected: int
    """Images in the whole run, which decides whether a GPU is worth starting."""


class Measured(NamedTuple):
    images: dict[str, bytes]
    unreadable: dict[str, str]
    texts: dict[Text, bytes]


def measure(model: Model, chunk: Chunk) -> Measured:
    measured = Measured({}, {}, {})
    for key, result in embed_files(model, chunk.images.items(), chunk.expected):
        if isinstance(result, BadImage):
            measured.unreadable[key] = str(result)
        else:
            look = result.appearance
            record = (look.width * look.height, look.fingerprint, result.vector)
            measured.images[key] = np.array(record, _layout(len(result.vector))).tobytes()
    by_language = defaultdict(list)
    for text, lang in chunk.texts:
        by_language[lang].append(text)
    for lang, texts in by_language.items():
        for text, vector in zip(texts, unit(model.text_terms(texts, lang).vectors), strict=True):
            measured.texts[text, lang] = vector.astype("<f2").tobytes()
    return measured


def _measure_there(worker: Worker, chunk: Chunk) -> Measured:
    return measure(worker.model, chunk._replace(expected=worker.expected))


class Measurements:
    """A pool's vectors under one model. They stay on disk, and only the missing ones are computed."""

    def __init__(self, pool: Pool, memo: Memo, model: Model, cluster: Cluster | None = None) -> None:
        self._pool, self._model = pool, model
        self._cluster = cluster
        self._under_way: set[str] = set()
        identity = model.identity
        fitted = json.dumps([model.text_key, model.correction, model.packs_in_use], sort_keys=True)
        self._images = memo.of_kind(f"image {identity.space}")
        self._texts = memo.of_kind(f"text {short_digest(fitted, 32)}")
        self._layout = _layout(identity.dimensions)
        self.unreadable: dict[str, str] = {}
        """Reasons, by content key."""
        self.computed: Counter[str] = Counter(images=0, texts=0)

    def take(
        self, rows: Iterable[PoolRow], more_pictures: Sequence[int], total: int, progress: Progress
    ) -> None:
        work = chain(
            ((row.picture, _texts_of(row)) for row in rows), ((number, []) for number in more_pictures)
        )
        done, sizes = 0, deque[int]()

        def advance(steps: int) -> None:
            nonlocal done
            done += steps
            progress("Embedding", done, total + len(more_pictures))

        def chunks() -> Iterator[Chunk]:
            for batch in batched(work, _CHUNK):
                chunk = self._chunk(batch)
                if chunk.images or chunk.texts:
                    sizes.append(len(batch))
                    yield chunk
                else:
                    advance(len(batch))

        for measured in self._measure(chunks()):
            self._keep(measured)
            advance(sizes.popleft())

    def pictures(self, numbers: Iterable[int]) -> Array:
        """Records with `pixels`, `fingerprint` and `vector`."""
        return np.frombuffer(_joined(self._images, map(self._pool.key, numbers)), self._layout)

    def pairs(self, rows: Sequence[PoolRow], groups: Array, translated: bool = False) -> PairVectors:
        """`groups` has a number for each picture. A row without a translation stands with its caption."""
        numbers = [row.picture for row in rows]
        images = unit(self.pictures(numbers)["vector"].astype(np.float32))
        texts = self._vectors(_texts_of(row)[-1 if translated else 0] for row in rows)
        return PairVectors(images, texts, groups[numbers])

    def _vectors(self, texts: Iterable[Text]) -> Vectors:
        stored = np.frombuffer(_joined(self._texts, map(_text_key, texts)), "<f2")
        return unit(stored.reshape(-1, self._model.identity.dimensions).astype(np.float32))

    def _measure(self, chunks: Iterator[Chunk]) -> Iterator[Measured]:
        if not self._cluster:
            return (measure(self._model, chunk) for chunk in chunks)
        packed = map(self._packed, chunks)
        return self._cluster.map(_measure_there, self._model, packed, self._pool.pictures, texts=True)

    def _packed(self, chunk: Chunk) -> Chunk:
        """With its files' bytes, so that no worker needs to see the pool."""
        images: dict[str, Path | bytes] = {}
        for key, source in chunk.images.items():
            try:
                images[key] = carried(source)
            except BadImage as error:
                self.unreadable[key] = str(error)
        return chunk._replace(images=images)

    def _chunk(self, batch: Sequence[tuple[int, list[Text]]]) -> Chunk:
        numbers = {self._pool.key(number): number for number, _ in batch}
        texts = {_text_key(text): text for _, own in batch for text in own}
        keys = (key for key in self._claim(self._images, numbers) if key not in self.unreadable)
        return Chunk(
            {key: self._pool.picture(numbers[key]).source() for key in keys},
            [texts[key] for key in self._claim(self._texts, texts)],
            self._pool.pictures,
        )

    def _claim(self, memo: Memo, keys: Iterable[str]) -> list[str]:
        """The keys that are neither stored nor in an earlier chunk, as one at a worker may be."""
        new = [key for key in memo.missing(keys) if key not in self._under_way]
        self._under_way.update(new)
        return new

    def _keep(self, measured: Measured) -> None:
        self._under_way.difference_update(measured.images, map(_text_key, measured.texts))
        self._images.put(measured.images.items())
        self._texts.put((_text_key(text), data) for text, data in measured.texts.items())
        self.unreadable |= measured.unreadable
        self.computed.update(images=len(measured.images), texts=len(measured.texts))


def _texts_of(row: PoolRow) -> list[Text]:
    return [(row.caption, row.hint), *([(row.translation, "en")] if row.translation else [])]


def _text_key(text: Text) -> str:
    return short_digest(json.dumps(text), 32)


def _joined(memo: Memo, keys: Iterable[str]) -> bytes:
    return b"".join(memo[key] for key in keys)


def _layout(dimensions: int) -> np.dtype[np.void]:
    return np.dtype([("pixels", "<i8"), ("fingerprint", "<i8"), ("vector", "<f2", dimensions)])
