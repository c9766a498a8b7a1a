"""From texts to search terms: the model's own tower, and whatever was fitted on top of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from babelens.models.bundle import Bundle
from babelens.models.concept_vectors import ConceptVectors, Embed, embed_concepts
from babelens.models.evidence import Interpreter
from babelens.models.terms import UNCALIBRATED, Terms
from babelens.text import corpus
from babelens.text.normalise import normalise
from babelens.vectors import Scores, Vectors
from babelens.work import batched


@dataclass(frozen=True)
class TextSide:
    embed: Embed
    """The tower alone, on normalised texts."""
    embed_public: Embed
    """The same for the product's own texts, whose vectors may be cached."""
    interpreter: Interpreter
    bundle: Bundle | None

    def terms(self, texts: Sequence[str], lang: str | None) -> Terms:
        """`texts` are normalised."""
        return Terms.join([self._terms(batch, lang) for batch in batched(texts, 512)])

    def vector_terms(self, vectors: Vectors) -> Terms:
        if self.bundle and self.bundle.calibration:
            return self.bundle.calibration.vector_terms(vectors, self.bundle.concepts)
        return Terms.of(vectors, 0, *UNCALIBRATED)

    def hubness(self, images: Vectors) -> Scores:
        return self.bundle.bridge.hubness(images) if self.bundle else np.zeros(len(images), np.float32)

    @cached_property
    def concepts(self) -> ConceptVectors:
        if self.bundle:
            return self.bundle.concepts
        return embed_concepts(self.embed_public, [normalise(line) for line in corpus.lines("queries")])

    def _terms(self, texts: Sequence[str], lang: str | None) -> Terms:
        if not self.bundle:
            return Terms.of(self.embed(texts), 0, *UNCALIBRATED)
        return self.bundle.terms(self.interpreter.evidence(texts, lang, self.embed))
