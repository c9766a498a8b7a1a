"""The pool that is curated or augmented: its rows, each with its language, picture and any fault."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from babelens.datasets import Dataset, ImageRef, Sample, SkippedRow
from babelens.datasets.splits import SplitPart, part_of
from babelens.datasets.spool import Spool
from babelens.datasets.tables.delimited import MAX_CELL
from babelens.datasets.writing import one_line
from babelens.digests import short_digest
from babelens.errors import BadImage, BadInput
from babelens.models.model import clean
from babelens.models.packs.pack import Pack, claiming_pack
from babelens.text.languages import UNKNOWN, language_tag
from babelens.text.normalise import normalise
from babelens.work import Progress, tracked

UNREADABLE = "cannot read the image"

_LANGUAGE_SAMPLE = 5000
_RIVALS = 5
_PRIOR_WEIGHT = 2.0
"""The identifier counts overlapping runs of letters as independent evidence, so its odds are too sharp."""


@dataclass(slots=True)
class PoolRow:
    number: int
    file: str
    line: int
    image: str = ""
    path: Path | None = None
    """None for an image inside an archive or a table."""
    picture: int = -1
    """Shared by the rows whose images have the same bytes."""
    caption: str = ""
    lang: str = UNKNOWN
    detected: bool = False
    cells: dict[str, str] = field(default_factory=dict)
    """Its other columns."""
    translation: str | None = None
    fault: str | None = None
    """Why it cannot be used."""
    repeats: int | None = None
    """An earlier row with the same picture and caption, in the same part of the data set."""

    @property
    def part(self) -> SplitPart:
        return part_of(self.cells.get("split"))

    @property
    def hint(self) -> str | None:
        """The model does without a language, so it is told only one that is certain."""
        return None if self.detected else self.lang

    @property
    def pair(self) -> dict[str, str]:
        """The cell that it shares with its translations. Data sets may be joined, so it is no row number."""
        digest = short_digest(ascii([self.image, self.caption]), 12)
        return {"pair": self.cells.get("pair", digest)}

    def columns(self) -> dict[str, str]:
        """As it is written out."""
        return self.cells | {"lang": self.lang, "caption": self.caption}


class Pool(Spool[PoolRow]):
    def __init__(self, file: Path, shown: Callable[[str], str]) -> None:
        """`shown` rewrites the paths in what a row says of itself."""
        super().__init__(file)
        self._shown = shown
        self._db.execute("CREATE TABLE pairs (pair TEXT PRIMARY KEY, row INTEGER) WITHOUT ROWID")
        self.columns: dict[str, None] = {}
        self.splits: set[str | None] = set()

    def read(self, dataset: Dataset, progress: Progress, packs: Sequence[Pack] = ()) -> None:
        if dataset.labelled:
            raise BadInput(f"{dataset.root} has labels and no captions. Add a `caption` column.")
        for outcome in tracked(dataset.outcomes(), "Reading rows", None, progress):
            self.append(self._row(outcome))
        self._identify(progress, packs)

    def save(self, row: PoolRow) -> None:
        self[row.number] = row

    def append(self, row: PoolRow) -> None:
        self.add_row(replace(row, number=self.count), row.picture)
        self.columns |= dict.fromkeys(row.cells)
        self.splits.add(row.cells.get("split"))

    def usable(self) -> Iterator[PoolRow]:
        return (row for row in self if not row.fault)

    def require_usable(self) -> None:
        if not any(self.usable()):
            raise BadInput(f"No row can be used. {self[0].file}, line {self[0].line}: {self[0].fault}")

    def earlier(self, row: PoolRow) -> int | None:
        """For a row about to be appended: the earlier one that it repeats, if any.

        A test row repeats no training row. That one is a leak, and were both dropped the pair would be lost.
        """
        pair = f"{row.picture} {row.part} {clean(row.caption, row.hint)}"
        first: int | None = self._value("SELECT row FROM pairs WHERE pair = ?", pair)
        if first is None:
            self._db.execute("INSERT INTO pairs VALUES (?, ?)", [pair, self.count])
        return first

    def image(self, row: PoolRow) -> ImageRef:
        return ImageRef(row.image, row.path) if row.path else self.picture(row.picture)

    def sample(self, numbers: Iterable[int], size: int, seed: int = 0) -> list[PoolRow]:
        """The same rows in every run."""
        among = np.fromiter(numbers, np.int64)
        chosen = np.random.default_rng(seed).choice(among, min(size, len(among)), replace=False)
        return [self[number] for number in np.sort(chosen)]

    def _row(self, outcome: Sample | SkippedRow) -> PoolRow:
        row = PoolRow(self.count, one_line(self._shown(str(outcome.file))), outcome.line)
        if isinstance(outcome, SkippedRow):
            return replace(row, fault=one_line(self._shown(outcome.reason)))
        image = outcome.image
        row.image, row.caption, row.cells = image.name, one_line(outcome.caption), _cells(outcome)
        row.path = image.path if image.span is None and image.data is None else None
        row.lang, row.detected = outcome.lang or UNKNOWN, outcome.lang is None
        try:
            clean(row.caption)
            row.picture = self.add_picture(image)
            row.repeats = self.earlier(row)
        except BadImage as error:
            row.fault = f"{UNREADABLE}: {error}"
        except BadInput as error:
            row.fault = str(error)
        return row

    def _identify(self, progress: Progress, packs: Sequence[Pack]) -> None:
        sample = self.sample(range(self.count), _LANGUAGE_SAMPLE)
        identify = Identifier((row.caption for row in sample if row.detected and not row.fault), packs)
        for row in tracked(self, "Telling languages", self.count, progress):
            if row.detected and not row.fault:
                self.save(replace(row, lang=identify(row.caption)))


def _cells(sample: Sample) -> dict[str, str]:
    """Those that a table of text can carry on."""
    cells = sample.other_cells().items()
    texts = {
        one_line(name): one_line(str(cell)) for name, cell in cells if isinstance(cell, str | int | float)
    }
    return {name: text for name, text in texts.items() if name and 0 < len(text) <= MAX_CELL}


class Identifier:
    """A caption may be too short to tell Spanish from Galician. A close call goes to the commoner one."""

    def __init__(self, sample: Iterable[str], packs: Sequence[Pack] = ()) -> None:
        self._packs = packs
        self._seen: Counter[str] = Counter()  # The sample itself is read with no language ahead.
        self._seen = Counter(map(self, sample))

    def __call__(self, text: str) -> str:
        import py3langid

        if not any(map(str.isalpha, text)):
            return UNKNOWN
        if pack := claiming_pack(normalise(text), None, self._packs):
            return pack.about.lang
        odds: dict[str, float] = {}
        # Of two codes with one tag, the best stays.
        for code, score in reversed(py3langid.rank(text)[:_RIVALS]):
            odds[UNKNOWN if code == "zxx" else language_tag(code)] = score
        if len(set(odds.values())) == 1:  # Nothing in the text is known.
            return UNKNOWN
        return max(odds, key=lambda lang: odds[lang] + _PRIOR_WEIGHT * math.log1p(self._seen[lang]))
