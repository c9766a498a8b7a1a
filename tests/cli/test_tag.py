import csv
import json
import shutil

import pytest
from typer.testing import CliRunner

from babelens.cli import app
from babelens.errors import BadInput
from babelens.metadata.reading import read_keywords
from babelens.metadata.xmp import SUBJECT, Xmp


@pytest.fixture
def run(tiny_model):
    """In this process, which is faster."""

    def invoke(*args):
        return CliRunner().invoke(app, [*map(str, args), "--model", str(tiny_model)], catch_exceptions=False)

    return invoke


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_folder_gives_json_lines(babelens, tiny_model, photos):
    found = babelens("tag", photos, "--lang", "vi", "--top", 3, "--json", "--model", tiny_model).records
    assert sorted(record["path"] for record in found) == sorted(map(str, photos.rglob("*.*")))
    for record in found:
        assert [bool(tag["label"]) and 0 <= tag["confidence"] <= 1 for tag in record["tags"]] == [True] * 3


def test_one_file_is_tagged_and_not_added(run, photos):
    (alone,) = records(run("tag", photos / "b.png", "--labels", "犬、猫，Red Car, dog", "--top", 9, "--json"))
    assert alone["path"] == str(photos / "b.png")
    assert {tag["label"] for tag in alone["tags"]} == {"犬", "猫", "Red Car", "dog"}
    assert "The library is empty" in run("tag").stderr


def test_a_label_may_be_a_folders_name(run, photos, monkeypatch):
    monkeypatch.chdir(photos)
    assert run("tag", "a.jpg", "--labels", "trip", "--top", 1).stdout.endswith("a.jpg: trip\n")


@pytest.mark.parametrize(
    "text", ["Tiere\nTiere > Hund\n=Boot\n", "label;parent\nTiere;\nHund;Tiere\n=Boot;\n"]
)
def test_a_taxonomy_goes_to_a_spreadsheet(run, photos, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    run("tag", photos, "--labels", tmp_path / "labels.csv", "--top", 3, "--csv", tmp_path / "tags.csv")
    rows = list(csv.DictReader((tmp_path / "tags.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 15 and {row["hierarchy"] for row in rows} == {"Tiere", "Tiere > Hund", "'=Boot"}


def test_english_stand_ins_are_marked_and_kept_out_of_sidecars(run, photos):
    arguments = ["tag", photos, "--lang", "am", "--top", 30]
    result = run(*arguments)
    assert "*," in result.stdout and "no name in that language" in result.stderr
    assert not list(photos.rglob("*.xmp"))
    before = (photos / "a.jpg").read_bytes()
    assert "Left out" in run(*arguments, "--xmp", "digikam").stderr
    (tags,) = (
        record["tags"] for record in records(run(*arguments, "--json")) if record["path"].endswith("a.jpg")
    )
    assert set(read_keywords(photos / "a.jpg")) == {tag["label"] for tag in tags if not tag["untranslated"]}
    assert (photos / "a.jpg").read_bytes() == before


def test_each_file_of_a_catalogue_item_gets_its_own_tags(run, photos):
    (table := photos / "shop.csv").write_text("id,image\nshoe,a.jpg\nshoe,b.png\n")
    run("catalogue", "load", table)
    options = ["--labels", "dog,cat,car,tree,sea,snow,shoe,cake", "--top", 8]
    run("tag", *options, "--xmp", "digikam")
    orders = []
    for name in ("a.jpg", "b.png"):
        (alone,) = records(run("tag", photos / name, *options, "--json"))
        orders.append([tag["label"] for tag in alone["tags"]])
        assert read_keywords(photos / name) == orders[-1]
    assert orders[0] != orders[1]


def test_keywords_are_translated_and_the_originals_stay(run, photos):
    (xmp := Xmp()).extend(SUBJECT, ["Hund", "Katze"])
    (photos / "a.jpg.xmp").write_bytes(bytes(xmp))
    arguments = ["tag", photos, "--translate", "--from", "de", "--lang", "fr"]
    found = [
        (tag["original"], tag["label"])
        for record in records(run(*arguments, "--json"))
        for tag in record["tags"]
    ]
    assert found == [("Hund", "chien"), ("Katze", "chat")]
    run(*arguments, "--xmp", "digikam")
    assert read_keywords(photos / "a.jpg") == ["Hund", "Katze", "chien", "chat"]


@pytest.mark.real
def test_counts_name_tags_that_filter(babelens, demo_library):
    options = ["--lang", "de", "--json", "--library", demo_library.path]
    counts = {record["label"]: record["count"] for record in babelens("tag", "--count", *options).records}
    (photo,) = babelens("tag", "--tag", "Katze", *options).records
    assert counts["Katze"] == 1 and photo["path"].endswith("chelsea.png")


def test_several_languages_are_tagged_in_one_run(run, photos):
    def tags(lang):
        return records(run("tag", photos / "a.jpg", "--lang", lang, "--top", 2, "--json"))[0]["tags"]

    both = tags("German,swh_Latn")
    for lang in ("de", "sw"):
        assert [tag["label"] for tag in both if tag["lang"] == lang] == [tag["label"] for tag in tags(lang)]


def test_the_languages_are_listed(run):
    sizes = {record["lang"]: record["concepts"] for record in records(run("tag", "--languages", "--json"))}
    assert sizes["vi"] == sizes["en"] > sizes["am"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--lang tlh", "--languages"),
        ("--lang german! --labels Hund", "german!"),
        ("--labels ,", "empty"),
        ("--labels missing.json", "missing.json"),
        ("--labels missing.ods", "missing.ods"),
        ("--since yesterday", "yesterday"),
        ("--translate", "--lang"),
        ("--translate --lang de --from english!", "english!"),
        ("--from de", "--translate"),
        ("--count --threshold 0.2", "--threshold"),
        ("--count --xmp digikam", "--xmp"),
        ("--csv tags.csv --xmp digikam", "again"),
    ],
)
def test_a_mistake_is_reported_before_indexing(run, photos, home, options, message):
    with pytest.raises(BadInput, match=message):
        run("tag", photos, *options.split())
    assert not (home / "library").exists()


def test_describe_ranks_candidates(run, photos, tmp_path):
    (tmp_path / "captions.txt").write_text("ein Hund\n\n雪の中の犬\n", "utf-8")
    arguments = ["describe", photos / "a.jpg", photos / "b.png", "--captions", tmp_path / "captions.txt"]
    first, second = records(run(*arguments, "--caption", "A Cat", "--json"))
    assert {caption["text"] for caption in first["captions"]} == {"ein Hund", "雪の中の犬", "A Cat"}
    scores = [caption["score"] for caption in first["captions"]]
    assert scores == sorted(scores, reverse=True) and first["captions"] != second["captions"]
    assert len(run(*arguments, "--limit", 1).stdout.splitlines()) == 4


def test_describe_says_what_it_cannot_do(run, photos):
    with pytest.raises(BadInput, match="only in English"):
        run("describe", photos / "a.jpg", "--lang", "vi")
    shutil.copy(__file__, photos / "text.jpg")
    with pytest.raises(BadInput, match=r"text\.jpg"):
        run("describe", photos / "text.jpg", "--caption", "a dog")
