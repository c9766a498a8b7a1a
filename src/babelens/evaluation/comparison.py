"""How far one model is ahead of another on the same queries, with paired intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from babelens.evaluation import metrics
from babelens.evaluation.metrics import Estimate
from babelens.evaluation.report import DEPTHS, ImageRank, LanguageResult, Recalls, TextRank
from babelens.vectors import Array


@dataclass(frozen=True)
class Difference:
    """The first model's recall less the second's."""

    text_to_image: Recalls
    image_to_text: Recalls
    mean_recall: Estimate
    """Of those six."""


def difference(first: Sequence[LanguageResult], second: Sequence[LanguageResult]) -> Difference:
    """Takes the same languages of two reports that `compare` gave. Each language weighs the same."""
    pairs = list(zip(first, second, strict=True))
    by_text, by_image = {}, {}
    for name, depth in DEPTHS.items():
        by_text[name] = [_trials(a.text_ranks, b.text_ranks, depth) for a, b in pairs]
        by_image[name] = [_trials(a.image_ranks, b.image_ranks, depth) for a, b in pairs]
    everything = [trials for languages in (*by_text.values(), *by_image.values()) for trials in languages]
    return Difference(
        {name: metrics.paired_difference(trials) for name, trials in by_text.items()},
        {name: metrics.paired_difference(trials) for name, trials in by_image.items()},
        metrics.paired_difference(everything),
    )


def _trials(
    ours: Sequence[TextRank | ImageRank], theirs: Sequence[TextRank | ImageRank], depth: int
) -> tuple[Array, Array]:
    """Gains and their clusters. The captions of one image go together. A label has many, and stands alone."""
    gains = [(a.rank <= depth) - (b.rank <= depth) for a, b in zip(ours, theirs, strict=True)]
    clusters = [(query.image or query.text) if isinstance(query, TextRank) else query.image for query in ours]
    return np.array(gains), np.array(clusters)
