"""The part of a data set that the settings choose."""

from collections import defaultdict
from collections.abc import Iterable, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from babelens.datasets import ImageRef, Sample, SkippedRow, read_dataset
from babelens.datasets.splits import SplitPart, named_part, usual_name
from babelens.errors import BadInput
from babelens.evaluation.report import Settings
from babelens.models.model import clean
from babelens.text.languages import UNKNOWN, closest, language_tag

_PARTS = {"train": SplitPart.TRAIN, "val": SplitPart.VALIDATION, "test": SplitPart.TEST}


class TextRow(NamedTuple):
    image: ImageRef
    lang: str
    text: str
    pair: str | None
    group: str | None
    file: Path
    line: int


@dataclass(frozen=True)
class ChosenRows:
    path: Path
    settings: Settings
    labelled: bool
    classes: list[str]
    images: list[ImageRef]
    """All of the split, so that choosing languages changes no language's recall."""
    rows: list[TextRow]
    found: int
    skipped: list[SkippedRow]

    def without(self, unreadable: dict[ImageRef, str]) -> "ChosenRows":
        lost = [
            SkippedRow(row.file, row.line, f"cannot read {row.image.name}: {unreadable[row.image]}")
            for row in self.rows
            if row.image in unreadable
        ]
        rows = [row for row in self.rows if row.image not in unreadable]
        skipped = sorted(self.skipped + lost, key=lambda skip: (skip.file, skip.line))
        _require_rows(self.path, rows, skipped)
        images = [image for image in self.images if image not in unreadable]
        return replace(self, images=images, rows=rows, skipped=skipped)

    def by_language(self) -> dict[str, list[TextRow]]:
        languages = defaultdict(list)
        for row in self.rows:
            languages[row.lang].append(row)
        return dict(sorted(languages.items()))


def select(path: Path, settings: Settings) -> ChosenRows:
    dataset = read_dataset(path)
    present = {(sample.split, sample.lang or UNKNOWN) for sample in dataset}
    _require_rows(path, present, dataset.skipped)
    split, splits = _splits(settings.split, {name for name, _ in present})
    langs = _languages(settings.langs, {lang for name, lang in present if name in splits})
    images: dict[ImageRef, ImageRef] = {}
    rows, refused, seen = [], [], set()
    for sample in dataset:
        if sample.split not in splits:
            continue
        # One reference for all of an image's rows, as each may hold a copy of its bytes.
        image, lang = images.setdefault(sample.image, sample.image), sample.lang or UNKNOWN
        if lang not in langs or (settings.captions == "first" and (image, lang) in seen):
            continue
        text = sample.caption or sample.label or ""
        try:
            clean(text)
        except BadInput as error:
            refused.append(SkippedRow(sample.file, sample.line, str(error)))
            continue
        if not dataset.labelled:
            seen.add((image, lang))
        group = _cell(sample, settings.by) if settings.by else None
        rows.append(TextRow(image, lang, text, sample.pair, group, sample.file, sample.line))
    skipped = dataset.skipped + refused
    _require_rows(path, rows, skipped)
    if settings.by and not any(row.group for row in rows):
        raise BadInput(f"{path} has no values in a column {settings.by!r}. Group by another, such as domain.")
    chosen = replace(settings, split=split)
    return ChosenRows(
        path.absolute(), chosen, dataset.labelled, dataset.classes, list(images), rows, dataset.found, skipped
    )


def _require_rows(path: Path, rows: Sized, skipped: list[SkippedRow]) -> None:
    if not rows:
        raise BadInput(f"{path} has nothing to evaluate: {len(skipped):,} skipped, first {skipped[0]}")


def _splits(asked: str | None, present: set[str | None]) -> tuple[str, set[str | None]]:
    """The choice's name, and its splits. Where none is named just `test`, that stands for all test splits."""
    for name in [usual_name(asked)] if asked else ["test", "val", "all"]:
        if name == "all":
            return name, present
        if name in present:
            return name, {name}
        if name in _PARTS:
            alike = {split for split in present if split and named_part(split) == _PARTS[name]}
            if len(alike) == 1:
                name = min(alike)
            if alike:
                return name, {*alike}
    names = " or ".join([*sorted(filter(None, present)), "all"])
    raise BadInput(f"The data set has no split {asked!r}. Use {names}.")


def _languages(asked: Iterable[str], present: set[str]) -> set[str]:
    def find(lang: str) -> str:
        if lang in present:
            return lang
        if found := closest(language_tag(lang), sorted(present - {UNKNOWN})):
            return found
        raise BadInput(f"The data set has no text in {lang!r}. It has {', '.join(sorted(present))}.")

    return set(map(find, asked)) or present


def _cell(sample: Sample, column: str) -> str | None:
    cells = {"lang": sample.lang} | {name.casefold(): cell for name, cell in sample.other_cells().items()}
    cell = cells.get(column.casefold())
    return None if cell is None else str(cell) or None
