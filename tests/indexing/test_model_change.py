import shutil

import pytest
from tiny import write_picture

from babelens import Library
from babelens.errors import ModelError, ModelMismatch


def models(library):
    status = library.status()
    return status.model, status.next_model


def finds(library, file):
    hit = library.search(image=file)[0]
    return hit.path == file and hit.score > 0.999


@pytest.fixture
def stuck(library, photos, other_model, tmp_path):
    """A change of model that waits for an unplugged drive."""
    write_picture(tmp_path / "drive/x.png", 10)
    library.index(photos, tmp_path / "drive")
    (tmp_path / "drive").rename(tmp_path / "away")
    write_picture(photos / "new.png", 11)
    with Library(library.path, other_model) as changing:
        assert changing.index(photos).unconverted == 1
    with Library(library.path) as opened:
        yield opened


def test_a_library_keeps_to_its_model(library, photos, other_model):
    library.index(photos)
    with Library(library.path) as plain, Library(library.path, other_model) as other:
        assert plain.index().embedded == 0
        assert finds(plain, photos / "a.jpg")
        with pytest.raises(ModelMismatch, match="babelens index --model"):
            other.search("dog")


def test_a_new_model_takes_over_and_the_old_vectors_stay_until_pruned(library, photos, other_model):
    library.index(photos)
    with Library(library.path) as open_meanwhile, Library(library.path, other_model) as other:
        assert finds(open_meanwhile, photos / "a.jpg")
        assert other.index(photos / "trip").embedded == 5
        assert models(other) == (str(other_model), None)
        assert finds(open_meanwhile, photos / "a.jpg")
    assert library.index().embedded == 0
    assert library.prune() == 5
    assert finds(library, photos / "a.jpg")


def test_the_old_model_serves_until_the_new_is_complete(stuck, photos, tiny_model, other_model, tmp_path):
    assert models(stuck) == (str(tiny_model), str(other_model))
    assert len(stuck.search("dog")) == 7
    assert finds(stuck, photos / "new.png")
    assert stuck.prune() == 0
    (tmp_path / "away").rename(tmp_path / "drive")
    assert stuck.index().embedded == 1
    assert models(stuck) == (str(other_model), None)
    assert finds(stuck, tmp_path / "drive/x.png")


def test_forgetting_the_missing_folder_completes_the_change(stuck, other_model, tmp_path):
    stuck.forget(tmp_path / "drive")
    assert stuck.index().unconverted == 0
    assert models(stuck) == (str(other_model), None)


def test_naming_the_old_model_cancels_the_change(stuck, library, tiny_model):
    report = library.index()
    assert (report.embedded, report.unconverted) == (0, 0)
    assert models(stuck) == (str(tiny_model), None)


def test_a_model_that_cannot_load_changes_nothing(library, photos, tiny_model, tmp_path):
    library.index(photos)
    with Library(library.path, photos) as wrong, pytest.raises(ModelError):
        wrong.index()
    assert models(library) == (str(tiny_model), None)


def test_a_model_folder_that_is_moved_or_overwritten(tmp_path, photos, tiny_model, other_model):
    path, first = tmp_path / "library", shutil.copytree(tiny_model, tmp_path / "first")
    Library(path, first).index(photos)
    second = first.rename(tmp_path / "second")
    with pytest.raises(ModelError, match="--model"):
        Library(path).search("dog")
    assert Library(path, second).index().embedded == 0
    shutil.copy(other_model / "model.safetensors", second)
    with pytest.raises(ModelMismatch, match="has changed"):
        Library(path).search("dog")
