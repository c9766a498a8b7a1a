"""The bridge: one vector in the image model's space for a text in any language.

A foreign text has two views: the text tower's vector for its gloss, and that for its own words. The gloss
carries most languages. The words themselves add what a gloss loses, as far as the tower knows the language.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from babelens.models.concept_vectors import Embed
from babelens.models.multilingual.parsing import ParsedText
from babelens.vectors import Array, Scores, Vectors, unit

HUB_WEIGHT = 0.5
_NEAREST = 64
_SURE_PHRASE, _SURE_SENTENCE = 0.8, 0.7
"""A gloss with this confidence gains nothing from the other view, which is then not computed."""
_WELL_READ = {"de", "es", "fr", "it", "pt"}
"""Image-text models read sentences in these about as well as the surest gloss of them."""
_LONGEST_PHRASE = 3
"""Words."""
_LONGEST_OWN = 160
"""Characters. A longer text has enough in its gloss, and may take the tower many passes."""


@dataclass(frozen=True)
class Bridge:
    """Fitted to one text tower, on text alone."""

    bank: Vectors
    """A sample of what people search for."""
    directions: Array
    """Columns along which English texts differ, the strongest last. A language's accent lies in others."""

    def embed(self, texts: Sequence[ParsedText], embed: Embed) -> Vectors:
        rows = [row for row, one in enumerate(texts) if _needs_own_view(one)]
        unsure = [texts[row] for row in rows]
        both = embed([one.english for one in texts] + [one.text for one in unsure])
        vectors, own = both[: len(texts)], both[len(texts) :]
        if unsure:
            vectors[rows] = self._mixed(unsure, vectors[rows] - self.centre, own - self.centre)
        return vectors

    def hubness(self, images: Vectors) -> Scores:
        """Each image's mean cosine with its nearest texts in the bank. Hubs win too many queries."""
        return np.asarray(np.partition(images @ self.bank.T, -_NEAREST)[:, -_NEAREST:].mean(1))

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.bank.mean(0))

    def _mixed(self, texts: Sequence[ParsedText], glossed: Array, own: Array) -> Vectors:
        """Both views come centred. The constants were chosen by recall on training photos."""
        shortness = np.array([[1 / len(one.english.split())] for one in texts], np.float32)
        confidence = np.array([[one.confidence] for one in texts], np.float32)
        directions = self.directions[:, -len(self.centre) // 3 :]
        # Where the tower knows the language, the views agree. A word or two may be a name that only it knows.
        agreement = (unit(own @ directions) * unit(glossed @ directions)).sum(1, keepdims=True)
        agreement = np.maximum(agreement, 0)
        trust = 0.03 + np.maximum(0.7 * agreement, 1.3 * agreement**2) + 0.2 * shortness
        # A rare word lies partly outside the directions, so a short text keeps that part.
        without_accent = own @ directions @ directions.T
        own = without_accent + shortness * (own - without_accent)

        parts = np.stack([own * trust, glossed * confidence]) / (trust + confidence)
        # Views that disagree would average out towards the typical text, which matches any picture.
        length = np.linalg.norm(parts, axis=2, keepdims=True).sum(0)
        return unit(self.centre + unit(parts.sum(0)) * length)


def _needs_own_view(text: ParsedText) -> bool:
    if text.english == text.text or len(text.text) > _LONGEST_OWN:
        return False
    if len(text.english.split()) <= _LONGEST_PHRASE:
        return text.confidence < _SURE_PHRASE
    return text.language in _WELL_READ or text.confidence < _SURE_SENTENCE
