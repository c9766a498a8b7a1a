"""A data set, checked, split by image, and spooled to disk so that any batch can be read at once."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babelens.datasets import Dataset, ImageRef, Sample, SkippedRow
from babelens.datasets.splits import SplitPart, part_of, unknown_splits_note
from babelens.datasets.spool import Spool
from babelens.errors import BadImage, BadInput
from babelens.images.decoding import decode
from babelens.images.listing import list_images
from babelens.models.model import clean
from babelens.text.languages import UNKNOWN, closest, is_english_tag
from babelens.training.recipes.schema import DataRecipe
from babelens.vectors import Array
from babelens.work import Progress, in_parallel, tracked

_FEWEST = 2
"""Images on each side of the split. One alone has no negatives."""
_MOST_HELD_OUT = 500
_LEFT_OUT = -1
"""In place of a picture's part, if it is damaged or has no caption to train on."""
_UNCAPTIONED = -2
"""The same, for a picture that only the folder `data.uncaptioned` has."""


@dataclass(frozen=True)
class TrainingImage:
    key: str
    image: ImageRef
    variation: int | None = None
    """The seed of its augmentation, if it has one."""


class TrainingText(NamedTuple):
    text: str
    """Normalised, as a query would be."""
    lang: str
    pair: str | None
    round_trip: str | None

    @property
    def is_english(self) -> bool:
        return is_english_tag(self.lang)


class Example(NamedTuple):
    picture: TrainingImage
    domain: str | None
    captions: list[TrainingText]


class _CorpusRow(NamedTuple):
    picture: int
    caption: TrainingText
    domain: str | None
    file: str
    line: int


class Corpus:
    """Copies of a file are one image. Only the images' numbers, and the skipped rows, are held in memory."""

    def __init__(self, dataset: Dataset, settings: DataRecipe, progress: Progress) -> None:
        self._spool = Spool[_CorpusRow]()
        self._parts: list[int] = []
        """For each picture, the last part that any row puts it in."""
        self._trained_languages: set[str] | None = None
        self.notes: list[str] = []
        self.skipped: list[SkippedRow] = []
        splits = set()
        for sample in tracked(dataset, "Reading captions", None, progress):
            splits.add(sample.split)
            self._add(sample)
        if note := unknown_splits_note(splits):
            self.notes.append(note)
        if settings.uncaptioned:
            self._add_uncaptioned(Path(settings.uncaptioned).expanduser().absolute())
        self._check_images(progress)
        self.skipped = sorted(self.skipped + dataset.skipped, key=lambda skip: (skip.file, skip.line))
        self._split(settings)
        self.training = self._images(SplitPart.TRAIN)
        self.held_out = self._images(SplitPart.VALIDATION)[:_MOST_HELD_OUT]
        self.uncaptioned = self._images(_UNCAPTIONED)
        self._require_enough(dataset.root, settings)
        self._summarise()

    def examples(self, images: Iterable[int]) -> Iterator[Example]:
        for image in images:
            rows = [row for row in self._spool.rows_of(image) if self._is_used(row)]
            picture = TrainingImage(self._spool.key(image), self._spool.picture(image))
            domain = next((row.domain for row in rows if row.domain), None)
            yield Example(picture, domain, [row.caption for row in rows])

    def image_files(self) -> Iterator[Path]:
        return (self._spool.picture(number).path for number in range(self._spool.pictures))

    def _add(self, sample: Sample) -> None:
        back = sample.extra.get("back_translation")
        try:
            text = clean(sample.caption or sample.label or "", sample.lang)
            round_trip = clean(back, sample.lang) if isinstance(back, str) and back.strip() else None
            picture = self._spool.add_picture(sample.image)
        except (BadImage, OSError) as error:
            self.skipped.append(SkippedRow(sample.file, sample.line, _unreadable(sample.image, error)))
            return
        except BadInput as error:
            self.skipped.append(SkippedRow(sample.file, sample.line, str(error)))
            return
        caption = TrainingText(text, sample.lang or UNKNOWN, sample.pair, round_trip)
        self._spool.add_row(
            _CorpusRow(picture, caption, sample.domain, str(sample.file), sample.line), picture
        )
        if picture == len(self._parts):
            self._parts.append(SplitPart.TRAIN)
        self._parts[picture] = max(self._parts[picture], part_of(sample.split))

    def _add_uncaptioned(self, folder: Path) -> None:
        for name in sorted(map(os.fsdecode, list_images(folder).files)):
            image = ImageRef(name, folder / name)
            try:
                picture = self._spool.add_picture(image)
            except (BadImage, OSError) as error:
                self.skipped.append(SkippedRow(image.path, 1, _unreadable(image, error)))
                continue
            if picture == len(self._parts):
                self._parts.append(_UNCAPTIONED)

    def _check_images(self, progress: Progress) -> None:
        """Now, so that no damaged file ends a run hours in."""
        count = self._spool.pictures
        faults = in_parallel(_fault_of, map(self._spool.picture, range(count)))
        for picture, fault in enumerate(tracked(faults, "Checking images", count, progress)):
            if fault:
                if self._parts[picture] == _UNCAPTIONED:
                    self.skipped.append(SkippedRow(self._spool.picture(picture).path, 1, fault))
                self._parts[picture] = _LEFT_OUT
                self.skipped += [
                    SkippedRow(Path(row.file), row.line, fault) for row in self._spool.rows_of(picture)
                ]

    def _split(self, settings: DataRecipe) -> None:
        if tests := self._parts.count(SplitPart.TEST):
            self.notes.append(f"The test split, with {tests:,} images, is left alone.")
        if SplitPart.VALIDATION not in self._parts:
            images = self._images(SplitPart.TRAIN)
            count = min(max(round(settings.held_out * len(images)), _FEWEST), _MOST_HELD_OUT)
            for image in images[:count]:
                self._parts[image] = SplitPart.VALIDATION
        if settings.languages:
            self._keep_languages(settings.languages)

    def _keep_languages(self, asked: list[str]) -> None:
        """Validation keeps them all, to show what becomes of the others."""
        present = sorted(
            {row.caption.lang for row in self._spool if self._parts[row.picture] == SplitPart.TRAIN}
        )
        self._trained_languages = set()
        for lang in asked:
            match = closest(lang, [known for known in present if known != UNKNOWN])
            if match is None:
                raise BadInput(
                    f"data.languages names {lang}, and the training captions are in "
                    f"{', '.join(present)}. Name some of those, or add a `lang` column."
                )
            self._trained_languages.add(match)
        for image in self._images(SplitPart.TRAIN):
            if not any(map(self._is_used, self._spool.rows_of(image))):
                self._parts[image] = _LEFT_OUT

    def _is_used(self, row: _CorpusRow) -> bool:
        part = self._parts[row.picture]
        if part == SplitPart.TRAIN and self._trained_languages is not None:
            return row.caption.lang in self._trained_languages
        return part != _LEFT_OUT

    def _images(self, part: int) -> Array:
        shuffled = self._spool.shuffled_pictures()
        return np.fromiter((picture for picture in shuffled if self._parts[picture] == part), np.int64)

    def _require_enough(self, root: Path, settings: DataRecipe) -> None:
        if settings.uncaptioned and len(self.uncaptioned) < _FEWEST:
            raise BadInput(
                f"data.uncaptioned names {settings.uncaptioned}, where there are {len(self.uncaptioned)} "
                "readable images that have no caption. Name a folder with more."
            )
        if min(len(self.training), len(self.held_out)) >= _FEWEST:
            return
        message = [
            f"{root} leaves {len(self.training)} images to train on and {len(self.held_out)} to "
            f"validate on, and each needs {_FEWEST}. Add images, or check the `split` column.",
            *self.notes,
        ]
        if self.skipped:
            message.append(f"{len(self.skipped):,} rows were skipped, first {self.skipped[0]}")
        raise BadInput(" ".join(message))

    def _summarise(self) -> None:
        """The digest is of all that a run depends on, and not of where the files lie."""
        languages: Counter[str] = Counter()
        domains, digest = set(), hashlib.sha256()
        for row in filter(self._is_used, self._spool):
            part = self._parts[row.picture]
            digest.update(json.dumps([self._spool.key(row.picture), part, *row.caption, row.domain]).encode())
            if part == SplitPart.TRAIN:
                languages[row.caption.lang] += 1
                domains.add(row.domain)
        for picture in self.uncaptioned:
            digest.update(self._spool.key(picture).encode())
        self.languages = dict(sorted(languages.items()))
        self.domains = sorted(filter(None, domains))
        self.digest = digest.hexdigest()[:16]


def _fault_of(image: ImageRef) -> str | None:
    try:
        decode(image.source(), 32)
    except (BadImage, OSError) as error:
        return _unreadable(image, error)
    return None


def _unreadable(image: ImageRef, error: Exception) -> str:
    return f"cannot read {image.name!r}: {error}"
