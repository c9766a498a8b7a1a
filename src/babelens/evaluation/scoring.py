"""How texts and images are scored in each direction, a block of queries at a time."""

from collections.abc import Iterator

import numpy as np

from babelens.evaluation.gallery import Gallery
from babelens.models.terms import Terms
from babelens.vectors import Array, Scores

SCORES_AT_ONCE = 8_000_000


def search_scores(terms: Terms, gallery: Gallery) -> tuple[Scores, Scores]:
    """The cosines, and the scores by which a search ranks. A row for each term."""
    cosines = terms.vectors @ gallery.vectors.T
    return cosines, terms.scores(cosines, gallery.hubness)


def caption_scores(gallery: Gallery, captions: Terms) -> Scores:
    """A row for each image."""
    return gallery.vectors @ captions.vectors.T


def label_scores(gallery: Gallery, labels: Terms) -> Scores:
    """A row for each image."""
    return search_scores(labels, gallery)[1].T


def blocks(queries: Array, candidates: Array, height: int, width: int) -> Iterator[tuple[Array, Array]]:
    """The matrix that is true at these pairs, in blocks: the numbers of some rows, and those rows."""
    step = max(1, SCORES_AT_ONCE // width)
    for start in range(0, height, step):
        rows, inside = np.arange(start, min(start + step, height)), queries // step == start // step
        matches = np.zeros((len(rows), width), bool)
        matches[queries[inside] - start, candidates[inside]] = True
        yield rows, matches
