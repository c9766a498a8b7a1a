"""From image vectors to tags: the built-in vocabulary's, or the user's own labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from babelens.errors import BadInput
from babelens.models.model import Model
from babelens.tagging import scoring
from babelens.tagging.labels import Labels, LabelSet, label_set, read_lineages
from babelens.tagging.naming import named
from babelens.tagging.scoring import Scorer, Targets
from babelens.tagging.tags import Tag
from babelens.vectors import Array, Scores, sigmoid

THRESHOLD = 0.5
MOST_TAGS = 16
"""From the vocabulary, for one picture, unless more are asked for."""

_MOST_LABELS = 200
"""Of the user's own, the most that can pass the threshold for one picture."""
_SAME_THING, _SAME_KIND = 170, 100
"""The likeness, of 255, from which two concepts are near-synonyms, and only the surer is a tag."""


TagLists = Callable[[Array], list[list[Tag]]]
"""From images' vectors, as the library stores them, to their tags."""


class Tagger:
    def __init__(self, model: Model, kept: Path | None = None) -> None:
        """`kept` is a folder for the vectors of long lists of labels."""
        self._kept = kept
        self.model, self.concepts = model, model.text_side.concepts
        bundle = model.text_side.bundle
        self._weights = bundle.calibration.tag if bundle and bundle.calibration else scoring.UNCALIBRATED
        self.vocabulary = Scorer(self.concepts, Targets.of(self.concepts), self._weights)
        self._labels = lru_cache(4)(self._prepare)

    def tagging(self, labels: Labels | None, lang: str | None, top: int | None, threshold: float) -> TagLists:
        """The arguments are checked now, before any image is scored."""
        if top is not None and top < 1:
            raise BadInput(f"top is {top}. Ask for at least one tag.")
        if not 0 <= threshold <= 1:
            raise BadInput(f"The threshold is {threshold}. Take a confidence from 0 to 1.")
        if labels is not None:
            prepared = self._labels(read_lineages(labels), lang, tuple(self.model.packs_in_use.items()))
            return partial(self._given, *prepared, top, threshold)
        tags = named(lang, self.model.pack_store)
        return partial(self._built_in, [tags[id] for id in self.concepts.ids], top, threshold)

    def select(
        self, images: Array, top: int | None = None, threshold: float = THRESHOLD
    ) -> tuple[Array, Scores, Array]:
        """For each image: concepts' rows, the surest first; their confidences; and which of them to show."""
        rows, confidence = _sorted(self.vocabulary, images, 2 * top + MOST_TAGS if top else MOST_TAGS)
        sure = confidence >= threshold ** self._caution[rows]
        shown = np.ones(rows.shape, bool)
        # A sure concept hides its less sure near-synonyms and then, unless it was hidden, what is broader.
        image, place = np.nonzero(sure[:, :MOST_TAGS])
        leader = rows[image, place, None]
        later = np.arange(rows.shape[1]) > place[:, None]
        hider, hidden = np.nonzero(self._same[rows[image], leader] & later)
        shown[image[hider], hidden] = False
        hider, hidden = np.nonzero(self._broader[rows[image], leader] & shown[image, place, None])
        shown[image[hider], hidden] = False
        return rows, confidence, shown if top else shown & sure

    @cached_property
    def _same(self) -> Array:
        """Pairs of near-synonyms. Kinds of one thing, such as two breeds, need less likeness for that."""
        parents = np.array(
            [above[-1] if above else -1 - row for row, above in enumerate(self.concepts.ancestors)]
        )
        kin = (parents[:, None] == parents) & ~self.concepts.is_group[parents.clip(0)]
        return np.asarray(
            self.vocabulary.rivalry >= np.where(kin, np.uint8(_SAME_KIND), np.uint8(_SAME_THING))
        )

    @cached_property
    def _caution(self) -> Array:
        """The power of the threshold that each concept needs: at 0.5, 0.84 for a group, which is a dull tag.

        "person" is so common that it passes on nearly no evidence, even for a page of text, so it needs 0.71.
        """
        return np.where(self.concepts.is_group, 0.25, np.where(self.concepts.commonness > 8.5, 0.5, 1))

    @cached_property
    def _broader(self) -> Array:
        matrix = np.zeros((len(self.concepts.ids),) * 2, bool)
        matrix[*np.array(self.vocabulary.targets.related).T] = True
        return matrix

    def _built_in(
        self, tags: Sequence[Tag], top: int | None, threshold: float, images: Array
    ) -> list[list[Tag]]:
        """The most specific concepts that are sure, each with its everyday name."""
        rows, confidence, shown = self.select(images, top, threshold)
        everyday = self.concepts.everyday

        def with_everyday(found: Iterable[tuple[int, float]]) -> dict[int, float]:
            surest: dict[int, float] = {}
            for row, value in found:
                surest.setdefault(row, value)
                if value >= threshold:
                    broad = everyday[row]
                    surest[broad] = max(surest.get(broad, value), value)
            return surest

        lists = [as_tags(tags, with_everyday(found), top) for found in _each(rows, confidence, shown)]
        # Near-synonyms, and concepts that share a name, can use up the candidates.
        short = [at for at, found in enumerate(lists) if top and len(found) < top]
        if top and short and rows.shape[1] < len(tags):
            longer_lists = self._built_in(tags, 2 * top, threshold, images[short])
            for at, longer in zip(short, longer_lists, strict=True):
                lists[at] = longer[:top]
        return lists

    def _prepare(
        self, paths: tuple[tuple[str, ...], ...], lang: str | None, packs: object
    ) -> tuple[LabelSet, Scorer]:
        """`packs` is there for the cache, since another pack reads the labels differently."""
        labels = label_set(self.model, paths, lang, self._kept)
        return labels, Scorer(self.concepts, labels.targets, self._weights)

    def _given(
        self, labels: LabelSet, scorer: Scorer, top: int | None, threshold: float, images: Array
    ) -> list[list[Tag]]:
        count = _MOST_LABELS if threshold else len(labels.tags)
        if top:  # A label's further senses take up candidates, and give no further tag.
            further_senses = len(labels.tags) - len({(tag.label, tag.ancestors) for tag in labels.tags})
            count = top + min(further_senses, 4 * top)
        rows, confidence = _sorted(scorer, images, count)

        def with_parents(found: Iterable[tuple[int, float]]) -> dict[int, float]:
            surest: dict[int, float] = {}
            for row, value in found:
                for implied in (row, *labels.above[row]):
                    surest.setdefault(implied, value)
            return surest

        shown = confidence >= (0 if top else threshold)
        return [as_tags(labels.tags, with_parents(found), top) for found in _each(rows, confidence, shown)]


def as_tags(tags: Sequence[Tag], confidences: dict[int, float], top: int | None) -> list[Tag]:
    """In the order given. Senses that read the same are one tag."""
    found: dict[object, Tag] = {}
    for row, value in confidences.items():
        tag = tags[row]
        if (key := (tag.label, tag.ancestors)) not in found:
            found[key] = Tag(tag.label, value, tag.ancestors, tag.concept, tag.untranslated)
    return list(found.values())[:top]


def _sorted(scorer: Scorer, images: Array, count: int) -> tuple[Array, Scores]:
    rows, odds = scorer.log_odds(images, count)
    order = np.argsort(-odds, kind="stable")[:, :count]
    return np.take_along_axis(rows, order, 1), sigmoid(np.take_along_axis(odds, order, 1))


def _each(rows: Array, confidence: Scores, shown: Array) -> Iterator[list[tuple[int, float]]]:
    pairs = list(zip(rows[shown].tolist(), confidence[shown].tolist(), strict=True))
    ends = shown.sum(1).cumsum().tolist()
    return (pairs[start:end] for start, end in zip([0, *ends], ends, strict=False))
