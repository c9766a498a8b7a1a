"""A data set, checked, split by image, and spooled to disk so that any batch can be read at once."""

import hashlib
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from babelens.datasets import Dataset, ImageRef, Sample, Skipped
from babelens.errors import BadImage, BadInput
from babelens.images.content import content_key
from babelens.images.decoding import decode
from babelens.models.model import clean
from babelens.text.languages import UNKNOWN, closest
from babelens.training.recipes.schema import DataRecipe
from babelens.vectors import Array
from babelens.work import Progress, in_parallel, tracked

_FEWEST = 2
"""Images on each side of the split. One alone has no negatives."""
_MOST_HELD_OUT = 500

_SCHEMA = """
CREATE TABLE files (id INTEGER PRIMARY KEY, place TEXT UNIQUE, data BLOB, key TEXT, fault TEXT);
CREATE TABLE rows (file INT, text TEXT, lang TEXT, pair TEXT, round_trip TEXT, domain TEXT, split TEXT,
    source BLOB, line INT);
CREATE TABLE images (id INTEGER PRIMARY KEY, key TEXT UNIQUE, file INT, part INT);
CREATE INDEX by_file ON rows (file);
CREATE INDEX by_key ON files (key);
CREATE VIEW captions AS SELECT images.id AS image, images.key, part, rows.rowid AS number, rows.*
    FROM images JOIN files USING (key) JOIN rows ON rows.file = files.id;
"""
_TRAIN, _VALIDATE, _TEST = range(3)


@dataclass(frozen=True)
class Picture:
    key: str
    image: ImageRef
    variation: int | None = None
    """The seed of its augmentation, if it has one."""


class Caption(NamedTuple):
    text: str
    """Normalised, as a query would be."""
    lang: str
    pair: str | None
    round_trip: str | None


class Example(NamedTuple):
    picture: Picture
    domain: str | None
    captions: list[Caption]


class Corpus:
    """Copies of a file are one image. Only the images' numbers, and the skipped rows, are held in memory."""

    def __init__(self, dataset: Dataset, settings: DataRecipe, progress: Progress) -> None:
        self._db = sqlite3.connect("")  # A temporary file, which not even a kill leaves behind.
        self._db.executescript(_SCHEMA)
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []
        for sample in tracked(dataset, "Reading captions", None, progress):
            self._add(sample)
        self._check_images(progress)
        self.skipped = sorted(self.skipped + dataset.skipped, key=lambda skip: (skip.file, skip.line))
        self._split(settings)
        self.training, self.held_out = self._images(_TRAIN), self._images(_VALIDATE)[:_MOST_HELD_OUT]
        if min(len(self.training), len(self.held_out)) < _FEWEST:
            raise BadInput(
                f"{dataset.root} leaves {len(self.training)} images to train on and {len(self.held_out)} to "
                f"validate on, and each needs {_FEWEST}. Add images, or check the `split` column."
                + (
                    f" {len(self.skipped):,} rows were skipped, first {self.skipped[0]}"
                    if self.skipped
                    else ""
                )
            )
        self.languages, self.domains = self._counts("lang"), sorted(self._counts("domain"))
        self.digest = self._digest()

    def examples(self, images: Iterable[int]) -> Iterator[Example]:
        for image in map(int, images):
            ((key, place, data),) = self._db.execute(
                "SELECT files.key, place, data FROM images JOIN files ON file = files.id WHERE images.id = ?",
                [image],
            )
            rows = self._db.execute(
                "SELECT text, lang, pair, round_trip, domain FROM captions WHERE image = ? ORDER BY number",
                [image],
            ).fetchall()
            domain = next((row[-1] for row in rows if row[-1]), None)
            yield Example(Picture(key, _image(place, data)), domain, [Caption(*row[:-1]) for row in rows])

    def _add(self, sample: Sample) -> None:
        image, back = sample.image, sample.extra.get("back_translation")
        try:
            text = clean(sample.caption or sample.label or "", sample.lang)
            round_trip = clean(back, sample.lang) if isinstance(back, str) and back.strip() else None
        except BadInput as error:
            self.skipped.append(Skipped(sample.file, sample.line, str(error)))
            return
        place = json.dumps([image.name, str(image.path), image.span])
        self._db.execute("INSERT OR IGNORE INTO files (place, data) VALUES (?, ?)", [place, image.data])
        cells = [text, sample.lang or UNKNOWN, sample.pair, round_trip, sample.domain, sample.split]
        self._db.execute(
            "INSERT INTO rows SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM files WHERE place = ?",
            [*cells, os.fsencode(sample.file), sample.line, place],
        )

    def _check_images(self, progress: Progress) -> None:
        """Now, so that no damaged file ends a run hours in."""
        ((count,),) = self._db.execute("SELECT count(*) FROM files")
        checked = in_parallel(_checked, self._db.execute("SELECT id, place, data FROM files ORDER BY id"))
        for outcome in tracked(checked, "Checking images", count, progress):
            self._db.execute("UPDATE files SET key = ?, fault = ? WHERE id = ?", outcome)
        lost = self._db.execute(
            "SELECT source, line, fault FROM rows JOIN files ON file = id WHERE key IS NULL"
        )
        self.skipped += [Skipped(Path(os.fsdecode(source)), line, fault) for source, line, fault in lost]

    def _split(self, settings: DataRecipe) -> None:
        """An image goes to the strictest part that any row gives it. Keys order images at random."""
        self._db.execute(
            f"""INSERT INTO images (key, file, part)
                SELECT key, min(id), max(CASE coalesce(split, 'train')
                    WHEN 'val' THEN {_VALIDATE} WHEN 'test' THEN {_TEST} ELSE {_TRAIN} END)
                FROM files JOIN rows ON file = id WHERE key IS NOT NULL GROUP BY key ORDER BY key"""
        )
        if tests := len(self._images(_TEST)):
            self.notes.append(f"The test split, with {tests:,} images, is left alone.")
        if not len(self._images(_VALIDATE)):
            images = self._images(_TRAIN)
            count = min(max(round(settings.held_out * len(images)), _FEWEST), _MOST_HELD_OUT)
            chosen = [(image,) for image in images[:count].tolist()]
            self._db.executemany(f"UPDATE images SET part = {_VALIDATE} WHERE id = ?", chosen)
        if settings.languages:
            self._keep_languages(settings.languages)

    def _keep_languages(self, asked: list[str]) -> None:
        """Validation keeps them all, to show what becomes of the others."""
        present = sorted(self._counts("lang"))
        kept = [closest(lang, [known for known in present if known != UNKNOWN]) for lang in asked]
        if None in kept:
            raise BadInput(
                f"data.languages names {asked[kept.index(None)]}, and the training captions are in "
                f"{', '.join(present)}. Name some of those, or add a `lang` column."
            )
        self._db.execute(
            f"""DELETE FROM rows WHERE rowid IN (SELECT number FROM captions
                WHERE part = {_TRAIN} AND lang NOT IN (SELECT value FROM json_each(?)))""",
            [json.dumps(kept)],
        )
        self._db.execute("DELETE FROM images WHERE id NOT IN (SELECT image FROM captions)")

    def _images(self, part: int) -> Array:
        rows = self._db.execute("SELECT id FROM images WHERE part = ? ORDER BY id", [part])
        return np.fromiter((image for (image,) in rows), np.int64)

    def _counts(self, column: str) -> dict[str, int]:
        rows = self._db.execute(f"SELECT {column} FROM captions WHERE part = {_TRAIN}")
        return dict(sorted(Counter(value for (value,) in rows if value).items()))

    def _digest(self) -> str:
        """Of all that a run depends on, and not of where the files lie."""
        digest = hashlib.sha256()
        query = "SELECT key, part, text, lang, pair, round_trip, domain FROM captions ORDER BY number"
        for row in self._db.execute(query):
            digest.update(json.dumps(row).encode())
        return digest.hexdigest()[:16]


def _image(place: str, data: bytes | None) -> ImageRef:
    name, path, span = json.loads(place)
    return ImageRef(name, Path(path), span and tuple(span), data)


def _checked(row: tuple[Any, ...]) -> tuple[str | None, str | None, int]:
    number, place, data = row
    image = _image(place, data)
    try:
        decode(source := image.source(), 32)
        return content_key(source), None, number
    except (BadImage, OSError) as error:
        return None, f"cannot read {image.name!r}: {error}", number
