"""What a tuned model inherits from the bundle of the model that it started from."""

import numpy as np
import pytest
from tiny_towers import write_table

from babelens.concepts.vocabulary import tag_concepts
from babelens.models.bundle import Bundle, file_name, installed_bundles
from babelens.models.calibration import Calibration, TextVectors
from babelens.models.concept_vectors import ConceptVectors
from babelens.models.model import Model
from babelens.models.multilingual.bridge import Bridge
from babelens.models.text_side import TextSide
from babelens.training.gradient.objectives.dual_encoder import vectors
from babelens.training.gradient.release.refitting import _Refit, refit
from babelens.work import quiet

TAGS = [tag for tag in tag_concepts() if len(tag.name) < 12][::7]
NAMES = [tag.name.lower() for tag in TAGS]


@pytest.fixture
def inherited(tiny_model):
    """A bundle in which every vector is that of a known name, so that its right new value is known."""
    parent = Model(str(tiny_model))
    named, zeros = parent.text_encoder().embed(NAMES), np.zeros(64, np.float32)
    bundle = Bundle(
        Bridge(named, np.eye(64)),
        ConceptVectors([tag.id for tag in TAGS], named, np.zeros(len(TAGS), np.float32)),
        Calibration(np.array([50.0, 0, 0, 0, -5]), np.ones(3), np.ones(6), zeros, zeros[:1]),
    )
    bundle.save(installed_bundles() / file_name(parent.identity))
    return bundle


def test_the_bridge_and_the_calibration_follow_the_tuned_tower(inherited, loop, recipe):
    (run := loop(recipe("adapt", "bridge=true", "text.rate=0.003", steps=8))).run()
    model = run.objective.eval()
    new, wanted = refit(model, quiet), vectors(model.text, NAMES)
    stale = 1 - (inherited.concepts.vectors * wanted).sum(1).mean()
    for moved in (new.concepts.vectors, new.bridge.bank):
        assert 1 - (moved * wanted).sum(1).mean() < stale / 2

    images = vectors(model.image, [example.picture for example in run.corpus.examples(run.corpus.training)])
    old_odds, new_odds = (
        (terms := bundle.calibration.text_terms(texts, np.zeros((len(texts), 3)))).log_odds(
            terms.scores(texts @ images.T, bundle.bridge.hubness(images))
        )
        for bundle, texts in ((inherited, inherited.concepts.vectors), (new, wanted))
    )
    assert abs(new_odds.mean() - old_odds.mean()) < 0.3 * old_odds.std()


def test_a_bridge_that_harms_the_trained_language_is_left_out(
    inherited, loop, recipe, colours, tmp_path, monkeypatch
):
    def misread(side, texts, lang):
        found = side.embed(texts) * (-1 if side.bridge else 1)
        return TextVectors(found, *np.ones((3, len(texts))))

    monkeypatch.setattr(TextSide, "without_packs", misread)
    rows = [
        {"image": file, "lang": "de", "caption": f"{start}{file.stem[:3]} {file.stem[-3:]}"}
        for file in sorted(colours.folder.glob("images/*"))
        for start in ("", "a ")
    ]
    chosen = recipe("adapt", "bridge=true", "text.rate=0.01", "data.held_out=0.34", steps=40)
    run = loop(chosen, write_table(tmp_path / "captions.tsv", rows))
    # So that the tiny tower does well on them, it sees the held-out pictures too.
    run.corpus.training = np.append(run.corpus.training, run.corpus.held_out)
    run.run()
    assert (
        refit(run.objective.eval(), quiet).bridge is None and "bridge is left out" in run.objective.notes[0]
    )


def test_regional_english_has_no_say_on_the_bridge(loop, recipe, colours, tmp_path):
    rows = [
        row | {"image": colours.folder / "images" / row["image"], "lang": "en-GB"} for row in colours.rows
    ]
    run = loop(recipe("adapt", "data.held_out=0.4"), write_table(tmp_path / "captions.tsv", rows))
    assert _Refit(run.objective.eval(), quiet).gains_by_bridge(bundle=None)
