"""The user's own labels, as things to score."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import combinations
from pathlib import Path

import numpy as np

from babelens.concepts.vocabulary import lineage
from babelens.digests import short_digest
from babelens.errors import BadInput, ModelError, TooLarge
from babelens.models.fitted import load_fitted, save_fitted
from babelens.models.model import Model, clean
from babelens.models.multilingual.english import english_share
from babelens.models.multilingual.word_encoder import WordEncoder
from babelens.tagging.naming import senses_of
from babelens.tagging.scoring import Targets
from babelens.tagging.tags import Tag
from babelens.vectors import Vectors, unit

Labels = Iterable[str | Sequence[str]]
"""Each is a label, or a label after its broader ones: `("Animals", "Dog")`."""

MAX_LABELS = 20_000

_WORTH_KEEPING, _LISTS_KEPT = 100, 8
_FROM_CONCEPT = 0.6
_LEAST_COMMONNESS = 3.5
"""A label that someone asks about is no rarity in their photos, however rare it is in captions."""


@dataclass(frozen=True)
class LabelSet:
    targets: Targets
    tags: list[Tag]
    """For each row of `targets`."""
    above: dict[int, list[int]]
    """The rows that a row implies, by the user's own taxonomy."""


def read_lineages(labels: Labels) -> tuple[tuple[str, ...], ...]:
    from babelens.datasets.labels import MAX_LEVELS  # A search does not load the table readers.

    if isinstance(labels, str):
        raise BadInput(f"The labels are one text, {labels[:40]!r}. Give a list of them.")
    paths = tuple(
        dict.fromkeys(tuple(label) if isinstance(label, tuple | list) else (label,) for label in labels)
    )
    if not paths or not all(paths):
        raise BadInput("There are no labels. Give some, or leave them out to use the built-in vocabulary.")
    if len(paths) > MAX_LABELS:
        raise TooLarge(f"There are {len(paths):,} labels, and the limit is {MAX_LABELS:,}.")
    if (levels := max(map(len, paths))) > MAX_LEVELS:
        raise TooLarge(f"A label has {levels:,} levels, and the limit is {MAX_LEVELS}.")
    return paths


def label_set(
    model: Model, paths: Sequence[tuple[str, ...]], lang: str | None, kept: Path | None
) -> LabelSet:
    """A label that the vocabulary knows gets a row for each sense, and is scored through that concept too.

    A long list's vectors are `kept` in that folder, since embedding them takes longer than all the rest.
    """
    concepts, texts = model.text_side.concepts, [path[-1] for path in paths]
    own = _vectors(model, texts, lang, kept if len(texts) >= _WORTH_KEEPING else None)
    rows: list[tuple[int, str | None]] = []
    for label, senses in enumerate(_likely_senses(paths, lang)):
        rows += [(label, sense) for sense in senses if sense in concepts.rows] or [(label, None)]
    labels = [label for label, _ in rows]
    known = np.array([concept is not None for _, concept in rows])
    nearest = np.concatenate(
        [concepts.likeness(block).argmax(1) for block in np.array_split(own, len(own) // 2048 + 1)]
    )
    via = np.array([nearest[label] if concept is None else concepts.rows[concept] for label, concept in rows])
    share = _FROM_CONCEPT * known[:, None]
    vectors = unit((1 - share) * own[labels] + share * concepts.vectors[via])

    by_path, by_concept = defaultdict(list), defaultdict(list)
    for row, label in enumerate(labels):
        by_path[paths[label]].append(row)
        if known[row]:
            by_concept[via[row]].append(row)
    # The senses of one label are no rivals. Nor is anything a rival of what is broader than it.
    related = [pair for senses in by_path.values() for pair in combinations(senses, 2)]
    above: dict[int, list[int]] = {}
    for row, label in enumerate(labels):
        broader_paths = (paths[label][:depth] for depth in range(1, len(paths[label])))
        above[row] = [by_path[path][0] for path in broader_paths if path in by_path]
        broader_kinds = [other for kind in concepts.ancestors[via[row]] for other in by_concept[kind]]
        related += [(row, other) for other in above[row] + broader_kinds]
    # An unknown label is as common as its nearest concept only if it is much the same thing.
    commonness = np.where(
        known, concepts.commonness[via], np.minimum(concepts.commonness[via], _LEAST_COMMONNESS + 1)
    )
    targets = Targets(
        vectors, np.maximum(commonness, _LEAST_COMMONNESS), concepts.breadth[via] * known, related
    )
    tags = [Tag(texts[label], 0.0, paths[label][:-1], concept) for label, concept in rows]
    return LabelSet(targets, tags, above)


def _vectors(model: Model, labels: Sequence[str], lang: str | None, kept: Path | None) -> Vectors:
    """Models were trained on captions, so an English label does better inside one."""
    english = [english_share(clean(label)) == 1 and len(label) < 100 for label in labels]
    if lang not in (None, "en") and not all(english):
        english = [False] * len(labels)
    texts = [
        f"a photo of a {label}" if plain else label for label, plain in zip(labels, english, strict=True)
    ]
    if not kept:
        return model.text_terms(texts, lang).vectors
    text_side = model.text_key, model.correction, WordEncoder.is_fetched(), model.packs_in_use
    file = kept / short_digest(ascii((version("babelens"), *text_side, lang, texts)))
    with suppress(ModelError):  # Not there yet, or damaged.
        return np.asarray(load_fitted(file, "labels")[0]["vectors"].reshape(len(texts), -1))
    vectors = model.text_terms(texts, lang).vectors
    with suppress(OSError):  # On a full disk, the next process embeds them again.
        save_fitted(file, "labels", {"vectors": vectors.ravel()})  # Flat, so that it is not rounded.
        for old in sorted(kept.glob("[!.]*"), key=os.path.getmtime)[:-_LISTS_KEPT]:
            old.unlink()
    return vectors


def _likely_senses(paths: Sequence[tuple[str, ...]], lang: str | None) -> list[list[str]]:
    """An ambiguous label keeps the senses that suit its parents, or else the other labels.

    In a list of things, "orange" is a fruit; in a list of colours it is not.
    """
    words = list(dict.fromkeys(word for path in paths for word in path))
    senses = dict(zip(words, senses_of(words, lang), strict=True))
    headings = {lineage(found[0])[0] for found in senses.values() if len(found) == 1}

    def likely(path: tuple[str, ...]) -> list[str]:
        found, parents = senses[path[-1]], {concept for word in path[:-1] for concept in senses[word]}
        return (
            [concept for concept in found if parents.intersection(lineage(concept)[:-1])]
            or [concept for concept in found if lineage(concept)[0] in headings]
            or found
        )

    return [likely(path) for path in paths]
