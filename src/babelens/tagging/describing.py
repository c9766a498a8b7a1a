"""Captions for one picture: the best of the user's candidates, or one written for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from babelens.errors import BadInput
from babelens.models.model import Model
from babelens.vectors import Vectors, sigmoid


@dataclass(frozen=True)
class Caption:
    text: str
    score: float
    relevance: float
    """As for a search with this text."""


def rank_captions(model: Model, image: Vectors, captions: Sequence[str], lang: str | None) -> list[Caption]:
    """The best first."""
    if isinstance(captions, str) or not captions:
        raise BadInput("Give a list of at least one candidate caption.")
    terms = model.text_terms(captions, lang)
    scores = terms.scores(terms.vectors @ image[:, None], model.hubness(image[None]))
    found = map(Caption, captions, scores.ravel().tolist(), sigmoid(terms.log_odds(scores)).ravel().tolist())
    return sorted(found, key=lambda caption: -caption.score)
