import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from babelens import Library
from babelens.errors import BadInput, ModelError
from babelens.models import fitted
from babelens.models.model import Model
from babelens.models.reranker import cross_attend
from babelens.training.gradient.loop import TrainingHistory
from babelens.training.gradient.objectives import shortlists
from babelens.training.gradient.objectives.reranking import listwise, starting_weights
from babelens.training.gradient.run import train

WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, transformers=None)
from babelens import Library
hits = Library(sys.argv[1]).search("red over blue", precise=True, cutoff=False)
print(len({hit.why["reranker"] for hit in hits}))
"""
LEARNER = ["optimiser.rate=0.02", "batch_size=24", "reranker.candidates=8"]


@pytest.mark.parametrize("seed", range(3))
def test_numpy_agrees_with_pytorch_and_absent_views_count_for_nothing(seed):
    torch.manual_seed(seed)
    weights = starting_weights(torch.zeros(16), 8, 13)
    words, views, present = torch.randn(1 + seed, 16) / 4, torch.randn(5, 13, 16) / 4, torch.ones(5, 13)
    present[1, 7:] = 0
    assert not cross_attend(torch, weights, words, views, present).any()
    weights = {name: torch.randn_like(weight) for name, weight in weights.items()}
    expected = cross_attend(torch, weights, words, views, present).numpy()
    views[1, 7:] = 1
    arrays = {name: weight.numpy() for name, weight in weights.items()}
    found = cross_attend(np, arrays, words.numpy(), views.numpy(), present.numpy())
    assert found == pytest.approx(expected, abs=1e-4) and len(set(found)) == 5


def test_a_second_right_answer_is_no_negative_and_a_hopeless_row_is_free():
    right = torch.tensor([[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]).bool()
    assert listwise(torch.zeros(3, 4), right).tolist() == pytest.approx(np.log([4, 2, 1]))


def test_it_learns_in_galleries_from_regions_that_are_computed_once(loop, recipe, few_concepts, monkeypatch):
    monkeypatch.setattr(shortlists, "_GALLERY", 10)
    loop(recipe("rerank"))
    monkeypatch.setattr(Model, "embed_regions", None)
    run = loop(recipe("rerank", *LEARNER, steps=15))
    losses = [step["losses"]["infonce"] for step in run.run().steps]
    assert len(run.objective.shortlists.galleries) == 4 and losses[-1] < 0.8 * losses[0]


def test_a_search_gives_the_scores_that_training_saw(loop, recipe, colours, few_concepts, tmp_path):
    (run := loop(recipe("rerank", *LEARNER, "reranker.candidates=40", steps=3))).run()
    network, text = run.objective, "a red car over a dog"
    network.write(tmp_path / "model")
    gallery, shortlist = network.shortlists.galleries[1], network.shortlists.of(text, 1)
    files = [example.picture.image.path for example in run.corpus.examples(gallery.images[shortlist.rows])]
    (tmp_path / "photos").mkdir()
    for file in files:
        shutil.copy(file, tmp_path / "photos")
    with Library(tmp_path / "library", tmp_path / "model") as library:
        library.index(tmp_path / "photos")
        hits = {hit.path.name: hit for hit in library.search(text, limit=40, cutoff=False, precise=True)}
    lifts = network.temperature * network._lifts((text, 1)).detach().numpy()
    found = np.array([hits[file.name].why["reranker"] for file in files])
    assert (
        found == pytest.approx(lifts - np.median(lifts), abs=float(np.ptp(lifts)) / 20) and np.ptp(lifts) > 0
    )
    assert [hits[file.name].score for file in files] - found == pytest.approx(shortlist.scores, abs=2e-3)


def test_the_folder_is_a_model_that_refers_to_its_parent(
    recipe, colours, tiny_model, other_model, few_concepts, tmp_path, monkeypatch
):
    monkeypatch.setattr(TrainingHistory, "gain", 0.1)  # So short a run may do harm, and be switched off.
    parent = shutil.copytree(tiny_model, tmp_path / "parent")
    train(recipe("rerank", f"reranker.model='{parent}'"), colours.folder, tmp_path / "out")
    folder = (tmp_path / "out").rename(tmp_path / "moved")
    with Library(tmp_path / "library", parent) as library:
        library.index(colours.folder)
        plain = library.search("red", cutoff=False)
    with Library(tmp_path / "library", folder) as library:
        assert library.index().embedded == 0 and library.search("red", cutoff=False) == plain
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "library"]
    assert int(subprocess.check_output(command)) > 10

    shutil.copytree(other_model, parent, dirs_exist_ok=True)
    with pytest.raises(ModelError, match="has changed since"):
        Model(str(folder)).reranker  # noqa: B018
    shutil.rmtree(parent)
    with pytest.raises(ModelError, match="parent, which is gone"):
        Model(str(folder))
    monkeypatch.setattr(fitted, "FORMAT", 0)
    with pytest.raises(ModelError, match="newer Babelens"):
        Model(str(folder))


def test_one_that_lowered_the_recall_changes_no_score(recipe, colours, few_concepts, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingHistory, "gain", -0.1)
    outcome = train(recipe("rerank"), colours.folder, tmp_path / "out")
    weights, random = Model(outcome.model).reranker.weights, np.random.default_rng(0)
    words, views = (random.normal(size=(*shape, len(weights["centre"]))) for shape in ([2], [5, 13]))
    assert not cross_attend(np, weights, words, views, np.ones((5, 13))).any()
    assert "switched off" in outcome.notes[-1]


@pytest.mark.parametrize("setting", ["losses.sigrot=1", "augment=true", "epochs=0"])
def test_a_stage_that_it_cannot_train_is_refused(recipe, setting):
    with pytest.raises(BadInput, match="infonce loss alone"):
        recipe("rerank", f"stages.rerank.{setting}")
