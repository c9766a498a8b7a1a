"""What turns a model's scores into relevance, and into the confidence of a tag."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from babelens.models.concept_vectors import ConceptVectors
from babelens.models.multilingual.bridge import HUB_WEIGHT
from babelens.models.terms import Terms
from babelens.vectors import Array, Vectors

_IMAGE_LIKE = 0.35
"""Image vectors have a cosine near 0.7 with their mean, and text vectors near 0."""

_NEAREST_CONCEPTS = 10

MONOCHROME_LIFT = 3.5
"""In log odds. A style adds far less to a score than a subject does, though it ranks as well.

Of training photos, nine in ten grey copies scored over -2.9 without it, and none in colour over -4.0.
"""


class TextVectors(NamedTuple):
    """One row for each text."""

    vectors: Vectors
    words: Array
    """Its length in English words, so that languages compare."""
    foreign: Array
    doubt: Array
    """The share of it that was probably not understood."""
    monochrome: Array | float = 0
    """Whether all it asks for is a black and white photo."""


@dataclass(frozen=True)
class Calibration:
    """Logistic regressions. Each has the weight of the score first, and its bias last."""

    text: Array
    image: Array
    tag: Array
    mean_image: Vectors
    mean_hubness: Array
    image_axes: Array | None = None
    """Rows along which photos differ, each as long as their deviation along it."""

    def text_terms(self, vectors: Vectors, features: Array) -> Terms:
        if self.image_axes is not None:
            features = with_chance_scores(features, vectors, self.mean_image, self.image_axes)
        weights = self.text[1:-1]  # Earlier fits had fewer features.
        offset = features[:, : len(weights)] @ weights + self.text[-1]
        return Terms.of(vectors, HUB_WEIGHT, self.text[0], offset)

    def is_image(self, vectors: Vectors) -> Array:
        return np.asarray(vectors @ self.mean_image > _IMAGE_LIKE)

    def vector_terms(self, vectors: Vectors, concepts: ConceptVectors) -> Terms:
        """Scored by the plain cosine. A vector may stand for a picture or for a text of some five words."""
        typical = vectors @ self.mean_image
        zeros = np.zeros(len(vectors))
        text = self.text_terms(
            vectors, text_features(TextVectors(vectors, zeros + 5, zeros, zeros), concepts)
        )
        text_offset = text.offset - text.slope * HUB_WEIGHT * self.mean_hubness
        is_image = self.is_image(vectors)
        offset = np.where(is_image, self.image[1] * typical + self.image[2], text_offset)
        return Terms.of(vectors, 0, np.where(is_image, self.image[0], text.slope), offset)


def length_of(english: str) -> int:
    """In words. "A dog" scores no higher than "dog", so a leading article does not count.

    Leaving out all function words kept no more right hits, and let more wrong ones pass.
    """
    return len(re.sub(r"^(an?|the) ", "", english).split()) or 1


def text_features(texts: TextVectors, concepts: ConceptVectors) -> Array:
    """What moves the score that a text needs. None of it depends on the library.

    A sentence scores higher with its photo than a word does, and a rare word higher than "dog" or "sky".
    """
    likeness = concepts.likeness(texts.vectors)
    commonness = concepts.commonness[likeness.argmax(1)]
    familiarity = np.sort(likeness)[:, -_NEAREST_CONCEPTS:].mean(1)
    return np.column_stack(
        [1 / texts.words, commonness / texts.words, texts.foreign, texts.doubt, familiarity]
    )


def with_chance_scores(features: Array, vectors: Vectors, mean_image: Vectors, image_axes: Array) -> Array:
    """Adds the mean and the deviation of each text's cosines with any photos, in hundredths.

    "A man" scores about the same with all of them, so a small lead means much.
    """
    means, deviations = vectors @ mean_image, np.linalg.norm(vectors @ image_axes.T, axis=1)
    return np.column_stack([features, 100 * means, 100 * deviations])
