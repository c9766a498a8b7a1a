"""Which of an image's captions a step sees."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from babelens.text.languages import UNKNOWN
from babelens.training.gradient.data.corpus import Example, TrainingText
from babelens.vectors import Array, Vectors


def translations(caption: TrainingText, example: Example) -> list[TrainingText]:
    """With no `pair`, an image's captions count as loose translations, unless they share a known language."""
    return [
        other
        for other in example.captions
        if other.pair == caption.pair
        and other.text != caption.text
        and (other.lang != caption.lang or other.lang == UNKNOWN)
    ]


def round_trips(caption: TrainingText, example: Example) -> list[str]:
    """From its own column, or from the rows that share its `pair` and its language."""
    rows = [
        other.text
        for other in example.captions
        if caption.pair
        and caption.lang != UNKNOWN
        and (other.pair, other.lang) == (caption.pair, caption.lang)
    ]
    return [text for text in (caption.round_trip, *rows) if text and text != caption.text]


@dataclass(frozen=True)
class Drawn:
    texts: list[str]
    """First one for each image, in the images' order; then the translations of those that have one."""
    owners: list[int]
    """For each text, its image."""
    round_trips: dict[int, str]
    """By the place of the original in `texts`."""


def draw(batch: Sequence[Example], mixed: bool, chance: random.Random) -> Drawn:
    chosen = [(owner, chance.choice(_leading(example, mixed))) for owner, example in enumerate(batch)]
    if mixed:
        offered = [translations(caption, batch[owner]) for owner, caption in chosen]
        chosen += [(owner, chance.choice(others)) for owner, others in enumerate(offered) if others]
    trips = [round_trips(caption, batch[owner]) for owner, caption in chosen]
    return Drawn(
        [caption.text for _, caption in chosen],
        [owner for owner, _ in chosen],
        {place: chance.choice(texts) for place, texts in enumerate(trips) if texts},
    )


def _leading(example: Example, mixed: bool) -> list[TrainingText]:
    """The captions that may be drawn first. English is the pivot, so its translations only ever follow it."""
    if not mixed:
        return example.captions
    english = [caption for caption in example.captions if caption.is_english]
    following = {other for caption in english for other in translations(caption, example)} - set(english)
    return [caption for caption in example.captions if caption not in following]


def by_neighbours(images: Vectors, texts: Vectors, neighbours: int) -> Array:
    """An order of these pairs in which each is followed by the remaining ones most easily taken for it."""
    confusion = images @ texts.T
    waiting, order = np.ones(len(images), bool), []
    for pair in range(len(images)):
        if waiting[pair]:
            waiting[pair] = False
            others = np.flatnonzero(waiting)
            nearest = others[np.argsort(-confusion[pair, others] - confusion[others, pair])[:neighbours]]
            waiting[nearest] = False
            order += [pair, *nearest]
    return np.array(order)


def matches(examples: Sequence[Example], texts: Sequence[str]) -> Array:
    """A row for each image. A text is no negative of any image that has it among its captions."""
    columns = defaultdict(list)
    for column, text in enumerate(texts):
        columns[text].append(column)
    matching = np.zeros((len(examples), len(texts)), bool)
    for row, example in enumerate(examples):
        matching[row, [column for caption in example.captions for column in columns[caption.text]]] = True
    return matching
