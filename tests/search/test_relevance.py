import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageOps

from babelens import Library
from babelens.demo import sample_folder

pytestmark = pytest.mark.real


def stems(hits):
    return [hit.path.stem for hit in hits]


@pytest.mark.parametrize(
    "query", ["giraffe", "a bowl of ramen", "ein Segelboot auf dem Meer", "雪の中の犬", "пицца"]
)
def test_what_is_absent_gives_nothing(demo_library, query):
    assert demo_library.search(query) == []
    assert len(demo_library.search(query, cutoff=False)) == len(demo_library)


def test_relevance_does_not_depend_on_the_library(demo_library, tmp_path):
    (folder := tmp_path / "one").mkdir()
    shutil.copy(sample_folder() / "chelsea.png", folder)
    with Library(tmp_path / "library") as small:
        small.index(folder)
        for query in ("a cat", "a tiger"):
            (alone,) = small.search(query, cutoff=False)
            (among,) = (hit for hit in demo_library.search(query, cutoff=False) if hit.id == alone.id)
            assert alone.relevance == pytest.approx(among.relevance, abs=1e-4)
        assert stems(small.search("cat")) == ["chelsea"]
        assert small.search("a motorcycle") == []


def test_an_image_finds_its_like_and_nothing_else(demo_library, tmp_path):
    photo = Image.open(sample_folder() / "coffee.png")
    ImageOps.mirror(ImageOps.crop(photo, 40)).save(tmp_path / "query.jpg")
    assert stems(demo_library.search(image=tmp_path / "query.jpg")) == ["coffee"]
    assert demo_library.search(image=tmp_path / "query.jpg", types="jpeg") == []


def test_an_unwanted_term_removes_only_its_match(demo_library):
    assert {"chelsea", "horse"} == set(stems(demo_library.search("an animal", limit=2, cutoff=False)))
    assert stems(demo_library.search("an animal", without="Katze", limit=1, cutoff=False)) == ["horse"]
    assert stems(demo_library.search("a cat", without="a dog")) == ["chelsea"]


def test_the_command_says_how_to_see_the_nearest(babelens, demo_library):
    result = babelens("search", "a cat", "--not", "a cat", "--library", demo_library.path)
    assert not result.stdout and "--all" in result.stderr


def test_a_foreign_query_needs_no_pytorch(demo_library):
    arguments = ["search", "con meo", "--json", "--library", demo_library.path]
    command = [sys.executable, "-X", "importtime", "-m", "babelens", *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert json.loads(result.stdout.splitlines()[0])["path"].endswith("chelsea.png")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "transformers"}
