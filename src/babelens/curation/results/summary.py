"""What a run of `curate` did, language by language."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from babelens.curation.pool import Pool
from babelens.curation.scoring.measuring import Measurements
from babelens.curation.scoring.selection import Decisions, Fate, top_share
from babelens.text.languages import UNKNOWN, is_english_tag
from babelens.vectors import Array, Vectors

_SAMPLE = 1000
"""Of the English rows, and of the others."""
_WORTH_A_WARNING, _FEW_TRUE = 20, 0.25
_FOLDS = 4
_FEWEST = 10
_BINS = 24


@dataclass(frozen=True)
class Separability:
    """How far English and other samples differ: a classifier's accuracy on pictures that it never saw."""

    space: str
    accuracy: float
    """The mean over both sides, so 0.5 if they are alike."""
    english: list[int]
    others: list[int]
    """Histograms along the direction that separates them."""


def difference(space: str, vectors: Vectors, english: Array, pictures: Array) -> Separability | None:
    """None with too few samples on a side."""
    if min(english.sum(), (~english).sum()) < _FEWEST:
        return None
    # Split by picture: one that has captions on both sides would otherwise be known again.
    numbers = np.unique(pictures, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
    margins = np.zeros(len(vectors))
    for held_out in (folds == fold for fold in range(_FOLDS)):
        sides = [vectors[~held_out & side] for side in (english, ~english)]
        if not all(map(len, sides)):
            return None
        direction, middle = _discriminant(*sides)
        margins[held_out] = (vectors[held_out] - middle) @ direction
    accuracy = ((margins[english] > 0).mean() + (margins[~english] <= 0).mean()) / 2
    edges = np.histogram_bin_edges(margins, _BINS)
    first, second = (np.histogram(margins[side], edges)[0].tolist() for side in (english, ~english))
    return Separability(space, round(float(accuracy), 3), first, second)


def _discriminant(first: Vectors, second: Vectors) -> tuple[Array, Array]:
    """Fisher's, shrunk towards the plain difference of the means."""
    spread = np.concatenate([first - first.mean(0), second - second.mean(0)])
    scatter = spread.T @ spread / len(spread)
    scatter[np.diag_indices_from(scatter)] += 10 * scatter.diagonal().mean() + 1e-6
    return np.linalg.solve(scatter, first.mean(0) - second.mean(0)), (first.mean(0) + second.mean(0)) / 2


@dataclass(frozen=True)
class LanguageSummary:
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
    languages: list[LanguageSummary]
    differences: list[Separability]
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
    kept = fates == Fate.KEPT
    ranked = kept | (fates == Fate.LOW_SCORE)
    by_cosine = np.zeros(pool.count, bool)
    by_cosine[ranked] = top_share(decisions.raw.cosine[ranked], kept.sum() / max(ranked.sum(), 1))
    true = (decisions.translated or decisions.raw).probability
    languages = [
        LanguageSummary(lang, len(rows), int(kept[rows].sum()), int(by_cosine[rows].sum()), _mean(true[rows]))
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


def _doubt(language: LanguageSummary) -> str | None:
    share = language.true_share
    if language.lang == UNKNOWN or language.rows < _WORTH_A_WARNING or share is None or share >= _FEW_TRUE:
        return None
    return (
        f"Only {share:.0%} of the pairs in {language.lang} seem true. If the model cannot read them, "
        "add a translator, or teach it the language with `babelens learn`."
    )


def _differences(
    pool: Pool, numbers: dict[str, Array], measurements: Measurements, groups: Array
) -> list[Separability]:
    english = [number for lang in numbers if is_english_tag(lang) for number in numbers[lang]]
    others = [
        number for lang in numbers if not is_english_tag(lang) and lang != UNKNOWN for number in numbers[lang]
    ]
    rows = pool.sample(english, _SAMPLE) + pool.sample(others, _SAMPLE)
    pairs = measurements.pairs(rows, groups, translated=True)
    in_english = np.array([is_english_tag(row.lang) for row in rows], bool)
    spaces = {"image": pairs.images, "text": pairs.texts}
    found = (difference(space, vectors, in_english, pairs.pictures) for space, vectors in spaces.items())
    return list(filter(None, found))
