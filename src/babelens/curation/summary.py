"""What a run of `curate` did, language by language."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from babelens.curation.difference import Difference, difference
from babelens.curation.languages import is_english
from babelens.curation.measuring import Measurements
from babelens.curation.pool import Pool
from babelens.curation.selection import Decisions, Fate, top_share
from babelens.text.languages import UNKNOWN
from babelens.vectors import Array

_SAMPLE = 1000
"""Of the English rows, and of the others."""
_WORTH_A_WARNING, _FEW_TRUE = 20, 0.25


@dataclass(frozen=True)
class Language:
    lang: str
    rows: int
    kept: int
    kept_by_cosine: int
    """If as many pairs in all had been kept by the usual filter."""
    true_share: float | None
    """An estimate, over its usable rows."""


@dataclass(frozen=True)
class Summary:
    found: int
    kept: int
    dropped: dict[str, int]
    """By reason. With `kept` they make `found`."""
    written: int
    """Rows of the data set. A pair may be there with its caption and its translation."""
    embedded: dict[str, int]
    """The images and texts that no earlier run had done."""
    languages: list[Language]
    differences: list[Difference]
    warnings: list[str]


def rows_by_language(pool: Pool) -> dict[str, Array]:
    """The commonest first."""
    numbers = defaultdict(list)
    for row in pool:
        numbers[row.lang].append(row.number)
    return {
        lang: np.array(numbers[lang])
        for lang in sorted(numbers, key=lambda lang: (-len(numbers[lang]), lang))
    }


def summarise(
    pool: Pool, decisions: Decisions, measurements: Measurements, groups: Array, warnings: Sequence[str]
) -> Summary:
    fates, numbers = decisions.fates, rows_by_language(pool)
    kept, ranked, by_cosine = fates == Fate.KEPT, fates <= Fate.LOW_SCORE, np.zeros(pool.count, bool)
    by_cosine[ranked] = top_share(decisions.raw.cosine[ranked], kept.sum() / max(ranked.sum(), 1))
    true = (decisions.translated or decisions.raw).probability
    languages = [
        Language(lang, len(rows), int(kept[rows].sum()), int(by_cosine[rows].sum()), _mean(true[rows]))
        for lang, rows in numbers.items()
    ]
    counts = Counter(fates.tolist())
    return Summary(
        found=pool.count,
        kept=counts[Fate.KEPT],
        dropped={fate.label: counts[fate] for fate in Fate if fate is not Fate.KEPT},
        written=int(decisions.as_raw.sum() + decisions.as_translated.sum()),
        embedded=dict(measurements.computed),
        languages=languages,
        differences=_differences(
            pool, {lang: rows[ranked[rows]] for lang, rows in numbers.items()}, measurements, groups
        ),
        warnings=[*warnings, *filter(None, map(_doubt, languages))],
    )


def _mean(values: Array) -> float | None:
    return None if np.isnan(values).all() else round(float(np.nanmean(values)), 3)


def _doubt(language: Language) -> str | None:
    share = language.true_share
    if language.lang == UNKNOWN or language.rows < _WORTH_A_WARNING or share is None or share >= _FEW_TRUE:
        return None
    return (
        f"Only {share:.0%} of the pairs in {language.lang} seem true. If the model cannot read them, "
        "add a translator, or teach it the language with `babelens learn`."
    )


def _differences(
    pool: Pool, numbers: dict[str, Array], measurements: Measurements, groups: Array
) -> list[Difference]:
    sides = [
        pool.sample(
            (n for lang in numbers if is_english(lang) == side and lang != UNKNOWN for n in numbers[lang]),
            _SAMPLE,
        )
        for side in (True, False)
    ]
    pairs = measurements.pairs(sides[0] + sides[1], groups, translated=True)
    english = np.arange(len(pairs.pictures)) < len(sides[0])
    found = (
        difference(space, vectors, english, pairs.pictures)
        for space, vectors in [("image", pairs.images), ("text", pairs.texts)]
    )
    return list(filter(None, found))
