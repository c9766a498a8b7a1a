"""Translating the keywords that a photo already has. The picture chooses the sense of an ambiguous one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from babelens.errors import BadInput
from babelens.tagging.naming import named, senses_of, tag_language
from babelens.tagging.tagger import Tagger
from babelens.tagging.tags import Tag
from babelens.vectors import Array, Vectors

_NEAR_ENOUGH = 0.8
"""The likeness from which a word that the dictionary lacks, such as a plural, may stand for a concept."""
_WORD_WEIGHT, _SHARPNESS = 0.1, 100
"""A difference of 0.1 in likeness to the word weighs as much as one of 0.01 in cosine with the picture."""


@dataclass(frozen=True)
class Translation(Tag):
    """Its confidence is that of the sense, among those that the keyword has."""

    original: str = ""


class Translator:
    def __init__(self, tagger: Tagger, lang: str, source: str | None) -> None:
        self._tagger, self._source, self._tags = tagger, source, named(tag_language(lang))
        self._candidates = lru_cache(50_000)(self._find)

    def translate(self, keywords: Sequence[str], image: Vectors) -> list[Tag]:
        """A keyword that names no concept, such as a person or a place, stays as it is and is marked."""
        concepts, translated = self._tagger.concepts, list[Tag]()
        for keyword in keywords:
            rows, likeness = self._candidates(keyword)
            if not len(rows):
                translated.append(Translation(keyword, 0.0, untranslated=True, original=keyword))
                continue
            scores = concepts.vectors[rows] @ image + _WORD_WEIGHT * likeness
            tag = self._tags[concepts.ids[rows[scores.argmax()]]]
            sure = 1 / np.exp(_SHARPNESS * (scores - scores.max())).sum()
            label = keyword if tag.untranslated else tag.label
            translated.append(
                Translation(**vars(replace(tag, label=label, confidence=float(sure))), original=keyword)
            )
        return translated

    def _find(self, keyword: str) -> tuple[Array, Array]:
        concepts = self._tagger.concepts
        try:
            if senses := [sense for sense in senses_of([keyword], self._source)[0] if sense in concepts.rows]:
                return np.array([concepts.rows[sense] for sense in senses]), np.ones(len(senses))
            likeness = concepts.likeness(self._tagger.model.text_terms([keyword], self._source).vectors)[0]
        except BadInput:  # Invisible or endless: a file's keyword is not the user's mistake to correct.
            likeness = np.empty(0)
        rows = np.flatnonzero(likeness >= _NEAR_ENOUGH)
        return rows, likeness[rows]
