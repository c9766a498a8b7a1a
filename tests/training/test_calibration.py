"""On a toy model, in which a text's vector and a photo's are both the sum of their words'."""

import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from babelens.concepts.vocabulary import concepts, tag_concepts
from babelens.models.bundle import Bundle
from babelens.models.calibration import TextVectors
from babelens.models.concept_vectors import ConceptVectors
from babelens.models.text_side import TextSide
from babelens.training.fitting.calibration import Photos, fit_calibration, judgements
from babelens.training.fitting.query_correction import fit_query_correction
from babelens.vectors import unit

WIDTH = 256


@cache
def word_vector(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH).astype(np.float32)


def embed(texts):
    return unit(np.array([sum(map(word_vector, text.lower().split())) for text in texts]))


@pytest.fixture
def side():
    tags = tag_concepts()
    named = ConceptVectors([tag.id for tag in tags], embed([tag.name for tag in tags]), np.zeros(len(tags)))
    return TextSide(embed, embed, None, Bundle(None, named))


def test_a_saved_calibration_passes_a_captions_photo_and_nothing_for_an_absent_thing(side, tmp_path):
    judged = judgements()
    shown = [[concepts()[id].name for id in ids[:4]] for ids in judged.values()]
    captions = list(enumerate(" ".join(names[:3]) for names in shown))
    images = embed([" ".join(names) for names in shown])
    calibration = fit_calibration(side, Photos(list(judged), images, captions, captions), 100)
    replace(side.bundle, calibration=calibration).save(tmp_path / "bundle")
    side = replace(side, bundle=Bundle.load(tmp_path / "bundle"))

    def passes(texts):
        terms = side.terms([text.lower() for text in texts], None)
        return terms.log_odds(terms.vectors @ images.T) >= 0

    assert side.bundle.calibration.image_axes.shape[1] == WIDTH
    assert passes([" ".join(names[-2:]) for names in shown]).diagonal().mean() > 0.9
    assert passes([f"unseen{number}" for number in range(100)]).any(1).mean() < 0.1


def test_the_query_correction_finds_what_the_towers_hold_in_different_places(side):
    chance = np.random.default_rng(0)
    subjects, colours = (
        chance.normal(size=(20, 48))[chance.integers(20, size=3000)],
        chance.normal(size=(3000, 8)),
    )
    images = unit(np.hstack([subjects + 1, colours, 0 * colours]))
    texts = unit(np.hstack([subjects, 0 * colours, colours])).astype(np.float32)
    correction = fit_query_correction(texts[:2500], np.arange(2500), images[:2500], np.zeros(2500))
    bundle = replace(side.bundle, query_correction=correction)

    def recall(words):
        unseen = TextVectors(texts[2500:], np.full(500, words), np.zeros(500), np.zeros(500))
        return np.mean((bundle.corrected(unseen).vectors @ images[2500:].T).argmax(1) == np.arange(500))

    assert recall(words=1) < 0.06
    assert recall(words=10) > 0.12
