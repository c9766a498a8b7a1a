import shutil

import numpy as np
import pytest
from pictures import encode
from pools import scene
from postgres import on_both

from babelens import Entry
from babelens.search.duplicates import find_copies
from babelens.vectors import unit


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path.resolve() / "copies").mkdir()
    for seed in range(6):
        scene(seed).save(folder / f"{seed}.png")
    scene(0).resize((160, 120)).save(folder / "0-small.jpg", quality=50)
    scene(0).crop((8, 4, 310, 236)).save(folder / "0-crop.jpg")
    shutil.copy(folder / "1.png", folder / "1-again.png")
    return folder


def names(groups):
    return [[path.name for item in group for path in item.paths] for group in groups]


def test_the_command_lists_copies_largest_first_and_deletes_nothing(babelens, folder, tiny_model):
    before = sorted(folder.iterdir())
    found = babelens("duplicates", folder, "--model", tiny_model, "--json").records
    expected = [["0.png", "0-crop.jpg", "0-small.jpg"], ["1-again.png", "1.png"]]
    assert [record["paths"] for record in found] == [[str(folder / n) for n in group] for group in expected]
    assert sorted(folder.iterdir()) == before


@on_both
def test_filters_and_deleted_files_leave_pictures_out(library, folder):
    assert library.duplicates() == []
    library.index(folder)
    assert names(library.duplicates(types=["jpeg"])) == [["0-crop.jpg", "0-small.jpg"]]
    for name in ("0-crop.jpg", "0-small.jpg", "1.png"):
        (folder / name).unlink()
    library.index(folder)
    assert library.duplicates() == []


def test_out_of_reach_files_are_judged_by_their_fingerprints(library, folder):
    library.index(folder)
    shutil.rmtree(folder)
    assert {"0.png", "0-small.jpg"} <= set(names(library.duplicates())[0])


@on_both
def test_catalogue_items_show_only_the_images_that_they_share(library, folder):
    library.index(folder)
    images = {"a": ["2.png", "3.png"], "b": ["3.png"], "c": ["4.png"]}
    library.catalogue.put_many(Entry(id, [folder / name for name in own]) for id, own in images.items())
    (shared,) = (group for group in library.duplicates() if group[0].in_catalogue)
    assert [(item.id, item.paths) for item in shared] == [(id, (folder / "3.png",)) for id in "ab"]


def test_the_index_finds_what_comparing_all_pairs_does():
    chance = np.random.default_rng(0)
    originals = chance.integers(0, 1500, 2000)
    vectors = unit(unit(chance.normal(size=(1500, 300)))[originals] + chance.normal(0, 0.002, (2000, 300)))
    asked = []
    groups = find_copies(np.array_split(vectors, 3), [None] * 2000, lambda row: asked.append(row) or [])
    assert ((groups[:, None] == groups) == (vectors @ vectors.T >= 0.995)).all()
    assert len(asked) < 2000


def test_many_copies_of_two_kinds_make_one_group():
    chance = np.random.default_rng(0)
    kinds = unit(chance.normal(size=64) + chance.normal(0, 0.2, (2, 64)))
    vectors = unit(np.repeat(kinds, 10, axis=0) + chance.normal(0, 0.001, (20, 64)))
    files = [encode(picture, "JPEG") for picture in (scene(0), scene(0).crop((10, 10, 320, 240)))]
    assert len(set(find_copies([vectors], [None] * 20, lambda row: [files[row // 10]]))) == 1
