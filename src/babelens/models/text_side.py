"""From texts to search terms: the model's own tower, and whatever was fitted on top of it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from babelens.models.bundle import Bundle
from babelens.models.calibration import TextVectors, length_of
from babelens.models.concept_vectors import ConceptVectors, Embed, embed_concepts
from babelens.models.multilingual.bridge import Bridge
from babelens.models.multilingual.parsing import MONOCHROME_PHOTO, ParsedText, TextParser
from babelens.models.packs.pack import Pack, claiming_pack
from babelens.models.terms import UNCALIBRATED, Terms
from babelens.text import corpus
from babelens.text.normalise import normalise
from babelens.text.words import words_of
from babelens.vectors import Scores, Vectors
from babelens.work import batched, in_parallel


class EmbeddedText(NamedTuple):
    """One text's term, with what the rescorers need to know of the text."""

    terms: Terms
    text: str
    english: str
    """Word for word. The text itself where there is no gloss."""
    views: Vectors | None
    """For a foreign text: its vector, and those of its own words and of its gloss, each alone."""


@dataclass(frozen=True)
class TextSide:
    embed: Embed
    """The tower alone. Like every method here, it takes normalised texts."""
    embed_public: Embed
    """The same for the product's own texts, whose vectors may be cached."""
    parser: TextParser
    bundle: Bundle | None
    packs: Callable[[], Sequence[Pack]] = list

    @property
    def bridge(self) -> Bridge | None:
        return self.bundle.bridge if self.bundle else None

    def terms(self, texts: Sequence[str], lang: str | None) -> Terms:
        return Terms.join([self._terms(batch, lang) for batch in batched(texts, 512)])

    def parse(self, text: str, lang: str | None) -> ParsedText:
        """With its jargon or taught terms replaced. A text that a pack reads as a sentence gets no gloss."""
        text, pack = _rewritten(text, lang, self.packs())
        return self.parser.parse(text, lang) if self.bridge and not pack else ParsedText(text, text)

    def embed_query(self, text: str, lang: str | None) -> EmbeddedText:
        parsed = self.parse(text, lang)
        if not parsed.is_foreign:
            return EmbeddedText(self._terms([text], lang), text, parsed.english, None)
        views = self.embed([parsed.text, parsed.english])
        known = dict(zip([parsed.text, parsed.english], views, strict=True))
        terms = replace(self, embed=lambda texts: np.stack([known[one] for one in texts]))._terms(
            [text], lang
        )
        return EmbeddedText(terms, text, parsed.english, np.concatenate([terms.vectors, views]))

    def vector_terms(self, vectors: Vectors) -> Terms:
        if self.bundle and self.bundle.calibration:
            return self.bundle.calibration.vector_terms(vectors, self.bundle.concepts)
        return Terms.of(vectors, 0, *UNCALIBRATED)

    def hubness(self, images: Vectors) -> Scores:
        return self.bridge.hubness(images) if self.bridge else np.zeros(len(images), np.float32)

    @property
    def typical_queries(self) -> Vectors:
        """A sample of what texts' vectors are like. It is empty for a model that nothing was fitted to."""
        return self.bridge.bank if self.bridge else np.empty((0, 0), np.float32)

    @cached_property
    def concepts(self) -> ConceptVectors:
        if self.bundle:
            return self.bundle.concepts
        return embed_concepts(self.embed_public, [normalise(line) for line in corpus.lines("queries")])

    def without_packs(self, texts: Sequence[str], lang: str | None) -> TextVectors:
        if not self.bridge:
            words = np.array([length_of(" ".join(words_of(text))) for text in texts])
            return TextVectors(self.embed(texts), words, np.ones(len(texts)), np.zeros(len(texts)))
        each = map if len(texts) == 1 else in_parallel
        parsed = list(each(lambda text: self.parser.parse(text, lang), texts))
        return TextVectors(
            self.bridge.embed(parsed, self.embed),
            words=np.array([length_of(one.english) for one in parsed]),
            foreign=np.array([one.is_foreign for one in parsed], float),
            doubt=np.array([1 - one.confidence for one in parsed]),
            monochrome=np.array([one == MONOCHROME_PHOTO for one in parsed]),
        )

    def _terms(self, texts: Sequence[str], lang: str | None) -> Terms:
        packs, rewritten = self.packs(), []
        rows_of_pack = defaultdict(list)
        for row, text in enumerate(texts):
            text, pack = _rewritten(text, lang, packs)
            rewritten.append(text)
            if pack:
                rows_of_pack[pack.about.name].append(row)
        found = self.without_packs(rewritten, lang)
        for pack in packs:
            if rows := rows_of_pack[pack.about.name]:
                views = pack.views([rewritten[row] for row in rows], self.embed)
                found.vectors[rows] = pack.fuse(found.vectors[rows], views)
                found.words[rows], found.foreign[rows] = views.words, 1
                found.doubt[rows] = pack.doubt(views)
        return self.bundle.terms(found) if self.bundle else Terms.of(found.vectors, 0, *UNCALIBRATED)


def _rewritten(text: str, lang: str | None, packs: Sequence[Pack]) -> tuple[str, Pack | None]:
    """The text with the packs' listed terms replaced, and any pack that must read it as a sentence."""
    without_jargon = text
    for pack in packs:
        if pack.about.jargon:
            without_jargon = pack.rewrite(without_jargon)[0]
    if without_jargon != text or not (surest := claiming_pack(text, lang, packs)):
        return without_jargon, None
    replaced, needs_pack = surest.rewrite(text)
    return replaced, surest if needs_pack else None
