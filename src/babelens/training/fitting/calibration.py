"""Fitting relevance and tag confidence: a dozen numbers, from photos with captions and with tags."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from babelens.concepts.usage import mentioned
from babelens.concepts.vocabulary import lineage, main_languages, names
from babelens.datasets.tables import read_table
from babelens.errors import BadInput
from babelens.models.calibration import Calibration, text_features, with_chance_scores
from babelens.models.multilingual.bridge import HUB_WEIGHT
from babelens.models.text_side import TextSide
from babelens.store import codec
from babelens.tagging import scoring
from babelens.text.augmentation import fragment
from babelens.text.normalise import normalise
from babelens.vectors import Array, Vectors

_JUDGEMENTS = Path(__file__).with_name("judgements.tsv")
_FEW = 50
"""Photos in a small library on the caption's own subject that lacks the caption's photo."""
_LOSS_OF_A_HIT = 4
"""Cutting off a caption's photo is this many times worse than showing one for nothing."""
_LOSS_IN_A_LARGE_LIBRARY = 1.5
"""For showing the best of all the photos for a thing that none shows. Other mistakes with words cost 1."""
_QUERIES, _FEWEST_HITS = 600, 8
_AXES = 64

_Sample = tuple[Array, bool, float]
"""Rows of features, whether they are relevant, and their weight together."""
_Scoring = Callable[[Sequence[str]], tuple[Array, Array]]
"""Gives each text's scores with all the photos, and its features."""


@dataclass(frozen=True)
class Photos:
    keys: list[str]
    vectors: Vectors
    captions: Sequence[tuple[int, str]]
    """A sample in any languages, each with its photo's row."""
    english: Sequence[tuple[int, str]]
    """All those in English."""


def judgements() -> dict[str, list[str]]:
    """Model-labelled tags, by content key, of 300 photos from Flickr8k, ImageNet and a fashion catalogue."""
    return {
        row.cells["key"]: row.cells["tags"].split("|") for row in read_table(_JUDGEMENTS, ["key", "tags"])
    }


def fit_calibration(side: TextSide, photos: Photos, most_concepts: int) -> Calibration:
    """Of the concepts that the judged photos show, up to `most_concepts` are searched for."""
    judged = judgements()
    rows = [row for row, key in enumerate(photos.keys) if key in judged]
    if len(rows) < 100 or len(photos.captions) < 100:
        raise BadInput(
            f"Calibration needs 100 captions and 100 of the judged photos; the folders hold "
            f"{len(photos.captions)} and {len(rows)}. training/fitting/judgements.tsv lists them."
        )
    images = photos.vectors[rows]
    shows = _marked(side, [judged.get(key, []) for key in photos.keys])
    mean = images.mean(0)
    _, lengths, directions = np.linalg.svd((images - mean) / len(images) ** 0.5, full_matrices=False)
    axes = directions[:_AXES] * lengths[:_AXES, None]

    def scored(texts: Sequence[str]) -> tuple[Array, Array]:
        scores, features, vectors = _scored(side, texts, photos.vectors)
        return scores, with_chance_scores(features, vectors, mean, axes)

    samples = _caption_samples(photos, scored) + _word_samples(side, photos, shows, most_concepts, scored)
    return Calibration(
        text=_logistic(samples, scale=100),
        image=_logistic(_image_samples(images, shows[rows], mean), scale=100),
        tag=_tag_weights(side, images, shows[rows]),
        mean_image=mean,
        mean_hubness=side.hubness(images).mean(keepdims=True),
        image_axes=axes,
    )


def fit_to_captions(side: TextSide, images: Vectors, captions: Sequence[Sequence[str]]) -> Calibration | None:
    """From each image's normalised captions alone. None if the model finds too few of the images.

    Fragments of the captions stand in for short queries, and an image shows what its captions say.
    """
    chance, written = random.Random(0), sorted({text for own in captions for text in own})
    whole = chance.sample(written, min(len(written), _QUERIES))
    texts = sorted({*whole, *(" ".join(fragment(text.split(), chance)) for text in whole)})
    said = [f" {' | '.join(own)} " for own in captions]
    relevant = np.array([[f" {text} " in own for own in said] for text in texts])
    scores, features, _ = _scored(side, texts, images)
    draws = np.random.default_rng(0).random(scores.shape)
    others = ~relevant & (draws < _FEW / len(images))
    # Such words as "in the" fit too many photos to ask for any.
    telling = (relevant.mean(1) <= 0.25) & others.any(1)
    found = telling & np.take_along_axis(relevant, scores.argmax(1)[:, None], 1)[:, 0]
    if found.sum() < _FEWEST_HITS:
        return None
    hits = np.column_stack([scores.max(1), features])[found]
    misses = np.column_stack([np.where(others, scores, -1).max(1), features])[telling]
    text = _logistic([(hits, True, _LOSS_OF_A_HIT), (misses, False, 1)], scale=100)

    # With no judged photos, an image's nearest neighbour counts as relevant, and a typical one as not.
    mean, cosines = images.mean(0), np.sort(images @ images.T)
    near, far = (np.column_stack([cosines[:, place], images @ mean]) for place in (-2, len(images) // 2 - 1))
    image = _logistic([(near, True, 1), (far, False, 1)], scale=100)
    hubness = side.hubness(images).mean(keepdims=True)
    return (
        Calibration(text, image, scoring.UNCALIBRATED, mean, hubness) if min(text[0], image[0]) > 0 else None
    )


def _scored(side: TextSide, texts: Sequence[str], images: Vectors) -> tuple[Array, Array, Vectors]:
    found = side.without_packs([normalise(text) for text in texts], None)
    found = side.bundle.corrected(found) if side.bundle else found
    scores = found.vectors @ images.T - HUB_WEIGHT * side.hubness(images)
    return scores, text_features(found, side.concepts), found.vectors


def _marked(side: TextSide, concepts_of_photos: Sequence[Iterable[str]]) -> Array:
    """For each photo and concept, whether the photo has it or one of its kinds."""
    marks = np.zeros((len(concepts_of_photos), len(side.concepts.ids)), bool)
    for row, own in enumerate(concepts_of_photos):
        marks[row, [side.concepts.rows[id] for concept in own for id in lineage(concept)[1:]]] = True
    return marks


def _caption_samples(photos: Photos, scored: _Scoring) -> list[_Sample]:
    """Correct first hits, against the best of some other photos."""
    own = np.array([row for row, _ in photos.captions])
    scores, features = scored([text for _, text in photos.captions])
    hits = np.column_stack([scores.max(1), features])[scores.argmax(1) == own]
    steps = np.random.default_rng(0).integers(1, scores.shape[1], (len(own), _FEW))
    others = (own[:, None] + steps) % scores.shape[1]
    misses = np.column_stack([np.take_along_axis(scores, others, 1).max(1), features])
    return [(hits, True, _LOSS_OF_A_HIT / 2), (misses, False, 1 / 2)]


def _word_samples(
    side: TextSide, photos: Photos, shows: Array, most_concepts: int, scored: _Scoring
) -> list[_Sample]:
    """Correct first hits for a concept's name, against the best of some photos that do not show it.

    That is done among the judged photos, and among those with English captions, which are more and alike.
    Common concepts are among the misses too. Otherwise they would pass merely for being likely to be there.
    """
    mentions: list[set[str]] = [set() for _ in photos.keys]
    for row, caption in photos.english:
        mentions[row].update(mentioned(normalise(caption)))
    says = _marked(side, mentions)
    occurs = np.asarray((shows | says).any(0))

    chance, languages = random.Random(0), sorted(main_languages())
    present, absent = np.flatnonzero(occurs).tolist(), np.flatnonzero(~occurs).tolist()
    count = min(len(present), most_concepts)
    asked = 2 * (chance.sample(present, count) + chance.sample(absent, count // 2))
    spoken = ["en"] * (len(asked) // 2) + chance.choices(languages, k=len(asked) // 2)
    texts = [names(language)[side.concepts.ids[row]][0] for row, language in zip(asked, spoken, strict=True)]
    scores, features = scored(texts)

    def best(among: Array) -> tuple[Array, Array]:
        """Each text's best photo, and its row of features with that."""
        allowed = np.where(among, scores, -1)
        return allowed.argmax(1), np.column_stack([allowed.max(1), features])

    is_judged, is_described = np.asarray(shows.any(1)), np.asarray(says.any(1))
    samples: list[_Sample] = []
    for marks, among in [(shows, is_judged), (says, is_described)]:
        first, rows = best(among)
        samples.append((rows[marks[first, asked]], True, 1))
    samples.append((best(is_judged & ~shows.T[asked])[1], False, 1))
    if is_described.any():  # A caption leaves much unsaid, so only what no photo has counts as absent.
        samples.append((best(is_described)[1][~occurs[asked]], False, _LOSS_IN_A_LARGE_LIBRARY))
    return [sample for sample in samples if len(sample[0])]


def _image_samples(images: Vectors, shows: Array, mean: Vectors) -> list[_Sample]:
    """Each photo's nearest one that shares most of its tags, against its nearest that shares next to none."""
    shared = shows.astype(np.float32) @ shows.T
    overlap = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)
    cosines = images @ images.T - 2 * np.eye(len(images))
    samples = []
    for relevant, pairs in [(True, overlap >= 0.5), (False, overlap <= 0.1)]:
        nearest = np.where(pairs, cosines, -1).max(1)
        samples.append((np.column_stack([nearest, images @ mean])[nearest > 0], relevant, 1.0))
    return samples


def _tag_weights(side: TextSide, images: Vectors, shows: Array) -> Array:
    scorer = scoring.Scorer(side.concepts, scoring.Targets.of(side.concepts), scoring.UNCALIBRATED)
    for _ in range(2):  # The weights choose the candidates that they are fitted on.
        rows, features = scorer.features(codec.encode(images), 200)
        right = np.take_along_axis(shows, rows, 1)
        samples = [
            (features[right == truth], truth, float((right == truth).mean())) for truth in (True, False)
        ]
        scorer = replace(scorer, weights=_logistic(samples))
    return scorer.weights


def _logistic(samples: Sequence[_Sample], scale: float = 1) -> Array:
    """The weights, then the bias. `scale` brings the first feature, a cosine, to the others' range."""
    from sklearn.linear_model import LogisticRegression

    features = np.concatenate([rows for rows, _, _ in samples])
    scales = np.array([scale, *[1] * (features.shape[1] - 1)])
    truth = np.concatenate([np.full(len(rows), relevant) for rows, relevant, _ in samples])
    weights = np.concatenate(
        [np.full(len(rows), weight * len(features) / len(rows)) for rows, _, weight in samples]
    )
    fit = LogisticRegression(C=100, solver="newton-cholesky").fit(features * scales, truth, weights)
    return np.append(fit.coef_[0] * scales, fit.intercept_).astype(np.float32)
