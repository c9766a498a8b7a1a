"""A second model orders the top few."""

import numpy as np
import pytest

from babelens import Library
from babelens.errors import BadInput
from babelens.models.model import Model
from babelens.search.rescorers import judging


@pytest.fixture
def judge(monkeypatch, other_model):
    monkeypatch.setattr(judging, "JUDGE", str(other_model))
    monkeypatch.setattr(judging, "JUDGED", 3)
    return Model(str(other_model))


def test_it_adds_its_cosines_to_the_top_few_and_changes_no_relevance(library, photos, judge):
    library.index(photos)
    before = library.search("a dog", cutoff=False, precise=True)
    hits = library.search("a dog", cutoff=False, precise=True, rescore="judge")
    cosines = (
        np.array([judge.embed_image(hit.path) for hit in before[:3]]) @ judge.text_terms(["a dog"]).vectors[0]
    )
    lifts = {hit.id: hit.why["judge"] for hit in hits}
    assert [lifts[hit.id] for hit in before] == pytest.approx([*(cosines - cosines.min()), 0, 0], abs=1e-4)
    assert {hit.id: hit.relevance for hit in hits} == {hit.id: hit.relevance for hit in before}


def test_the_next_page_embeds_nothing_again(library, photos, judge, monkeypatch):
    library.index(photos)
    hits = library.search("a dog", cutoff=False, precise=True, rescore="judge")
    monkeypatch.setattr(Model, "embed_image", None)
    assert (
        library.search("a dog", cutoff=False, precise=True, rescore="judge", offset=1, limit=2) == hits[1:3]
    )


def test_files_out_of_reach_keep_their_order(library, photos, judge):
    library.index(photos)
    before = library.search("a dog", cutoff=False, precise=True)
    for hit in before[:2]:
        hit.path.unlink()
    assert [hit.score for hit in library.search("a dog", cutoff=False, precise=True, rescore="judge")] == [
        h.score for h in before
    ]
    before[2].path.unlink()
    with Library(library.path) as reopened:
        assert reopened.search("a dog", cutoff=False, precise=True, rescore="judge") == before


def test_it_needs_a_text(library, photos, babelens):
    library.index(photos)
    with pytest.raises(BadInput, match="with a text"):
        library.search(image=photos / "a.jpg", rescore="judge")
    refused = babelens(
        "search", "--image", photos / "a.jpg", "--rescore", "judge", "--library", library.path, code=None
    )
    assert refused.returncode and "The judge compares" in refused.stderr
