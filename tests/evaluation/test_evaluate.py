import csv
import shutil
from html.parser import HTMLParser

import numpy as np
import pictures
import pytest
import tiny
from pytest import approx

from babelens.datasets import ImageRef
from babelens.errors import BadInput
from babelens.evaluation import Settings, compare, difference, evaluate, retrieval
from babelens.evaluation.gallery import embed_images
from babelens.evaluation.page import page
from babelens.models.encoders import token_merging
from babelens.models.model import Model
from babelens.models.terms import Terms

WORDS = ["dog", "cat", "red car", "snow", "beach", "bird"]
CAPTIONS = [
    (f"{n}.png", lang, f"{article} {word}", "north" if n < 2 else "south")
    for n, word in enumerate(WORDS)
    for lang, article in [("en", "a"), ("en", "the"), ("de", "ein")]
]


class Oracle(Model):
    """Reads a text as the image numbered by its last word's place in WORDS, and others as no image."""

    calibrated = True

    def __init__(self, name, folder):
        super().__init__(str(name), plain=True)
        images = np.stack([self.embed_image(folder / f"images/{n}.png") for n in range(6)])
        self.duals = dict(zip((word.split()[-1] for word in WORDS), np.linalg.pinv(images).T, strict=True))

    def text_terms(self, texts, lang=None):
        vectors = np.stack([self.duals.get(text.split()[-1], 0 * self.duals["dog"]) for text in texts])
        return Terms.of(vectors / 2, 0, 40, -10)


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([header.split(), *rows])
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set/images").mkdir(parents=True)
    for n in range(6):
        pictures.noise((3, 3), n).save(tmp_path / f"set/images/{n}.png")
    return tmp_path / "set"


@pytest.fixture
def captioned(folder):
    return write(folder / "captions.tsv", "image lang caption domain", CAPTIONS)


@pytest.fixture
def model(tiny_model):
    return Model(str(tiny_model), remember=True)


@pytest.fixture
def oracle(tiny_model, folder):
    return Oracle(tiny_model, folder)


def test_a_perfect_model_scores_perfectly(captioned, oracle):
    report = evaluate(captioned, oracle)
    assert [(language.lang, language.texts) for language in report.languages] == [("de", 6), ("en", 12)]
    for language in report.languages:
        assert language.text_to_image["r1"].value == language.image_to_text["r1"].value == 1
    assert (report.cutoff.survival, report.cutoff.false_positives, report.failures) == (1, 0, [])


def test_each_query_has_its_rank_and_a_difference_is_paired(captioned, oracle, model):
    perfect, poor = compare(captioned, [oracle, model])
    english = poor.languages[1]
    assert [query[:2] for query in english.text_ranks[:2]] == [("a dog", "0.png"), ("the dog", "0.png")]
    for ranks, recalls in [
        (english.text_ranks, english.text_to_image),
        (english.image_ranks, english.image_to_text),
    ]:
        assert np.mean([query.rank <= 5 for query in ranks]) == recalls["r5"].value
    gain = difference(perfect.languages, poor.languages).text_to_image["r1"]
    assert gain.value == approx(1 - np.mean([lang.text_to_image["r1"].value for lang in poor.languages]))
    assert gain.low > 0 and difference(poor.languages, poor.languages).mean_recall.value == 0
    assert (english.chance.text_to_image["r5"], english.chance.image_to_text["r1"]) == approx((5 / 6, 2 / 12))


def test_recall_is_what_search_gives(captioned, model, library):
    library.index(captioned.parent / "images")
    found = library.search_many([row[2] for row in CAPTIONS if row[1] == "de"], cutoff=False)
    scores = np.array([[hit.score for hit in sorted(hits, key=lambda hit: hit.path)] for hits in found])
    # A library stores vectors in 8 bits, so a near tie may fall either way.
    worst, best = ((scores > scores.diagonal()[:, None] + slack).sum(1) for slack in (-0.004, 0.004))
    recalls = evaluate(captioned, model).languages[0].text_to_image
    for k in (1, 5):
        assert np.mean(worst <= k) <= recalls[f"r{k}"].value <= np.mean(best < k)


def test_blocks_change_nothing(captioned, model, monkeypatch):
    whole = evaluate(captioned, model, Settings(by="domain"))
    monkeypatch.setattr(retrieval, "SCORES_AT_ONCE", 25)
    assert evaluate(captioned, model, Settings(by="domain")).languages == whole.languages


def test_images_are_embedded_once(captioned, model, monkeypatch):
    evaluate(captioned, model)
    monkeypatch.setattr(model, "image_encoder", None)
    evaluate(shutil.move(captioned.parent, captioned.parent.with_name("moved")), model)


def test_first_captions_of_one_language_by_group(captioned, model):
    report = evaluate(captioned, model, Settings(langs=("eng",), captions="first", by="Domain"))
    (english,) = report.languages
    assert {name: group.texts for name, group in english.groups.items()} == {"north": 2, "south": 4}
    assert report.run.rows == {"found": 18, "used": 6, "unselected": 12, "skipped": 0}
    assert english.consistency is None


@pytest.mark.parametrize(
    ("splits", "chosen", "images"),
    [
        ("train val test", "test", 1),
        ("train dev dev", "val", 2),
        ("train train train", "all", 3),
        ("train test_2016_flickr val", "test_2016_flickr", 1),
        ("train2014 test_2016 test_2017", "test", 2),
        ("train val2017 other", "val2017", 1),
    ],
)
def test_the_default_split_is_recorded(folder, model, splits, chosen, images):
    rows = [(f"{n}.png", WORDS[n], split) for n, split in enumerate(splits.split())]
    run = evaluate(write(folder / "captions.tsv", "image caption split", rows), model).run
    assert (run.settings.split, run.gallery) == (chosen, images)


def test_labels(folder, oracle):
    rows = [("0.png", "dog", "a"), ("1.png", "cat", "a"), ("2.png", "Dog", "b"), ("3.png", "snow", "b")]
    write(folder / "labels.tsv", "image label region", rows)
    (folder / "classes.txt").write_text("dog\ncat\nsnow\nred car\nzebra\n")
    (found,) = evaluate(folder, oracle, Settings(by="region")).languages
    assert (found.texts, found.images, found.accuracy.value) == (3, 4, 0.75)
    assert [group.accuracy.value for group in found.groups.values()] == [1, 0.5]
    assert (found.chance.accuracy, found.chance.text_to_image["r1"]) == approx((1 / 5, 1 / 3))
    assert found.groups["a"].mean_average_precision == 1
    assert (found.cutoff.silence, found.cutoff.false_positives) == approx((4 / 5, 1 / 16))


def test_a_language_is_judged_among_the_classes_that_it_names(folder, oracle):
    rows = [(f"{n}.png", "en", word) for n, word in enumerate(WORDS)]
    write(folder / "labels.tsv", "image lang label", [*rows, ("0.png", "de", "cat"), ("1.png", "de", "dog")])
    german, english = evaluate(folder, oracle).languages
    assert (german.images, german.accuracy.value, german.confident_wrong) == (2, 0, 1)
    assert (english.images, english.accuracy.value, english.confident_wrong) == (6, 1, 0)


def test_coverage_leaves_out_what_the_set_lacks(captioned, oracle, tmp_path):
    groups = [("dog", "good dog"), ("cat", "bird"), ("zebra", "quagga")]
    rows = [(group[0], word, "en") for group in groups for word in group]
    table = write(tmp_path / "synonyms.tsv", "group word lang", rows)
    german, english = evaluate(captioned, oracle, Settings(synonyms=table)).languages
    assert (english.coverage, english.synonym_groups, german.coverage) == (0.5, 2, None)


def test_every_row_is_accounted_for_on_every_run(folder, model):
    (folder / "images/1.png").write_text("not a picture")
    rows = [("0.png", "dog"), ("1.png", "cat"), ("gone.png", "car"), ("2.png", "x" * 3000)]
    table = write(folder / "captions.tsv", "image caption", rows)
    for report in compare(folder, [model, model]):
        assert [(skip.file, skip.line) for skip in report.skipped] == [(table, 3), (table, 4), (table, 5)]
        assert "1.png: not an image" in report.skipped[0].reason
        assert report.run.rows == {"found": 4, "used": 1, "unselected": 0, "skipped": 3}
    assert "line 4" in page([report]).decode()


@pytest.mark.parametrize("image", ["gone.png", "0.png"])
def test_nothing_usable_is_an_error(folder, model, image):
    (folder / "images/0.png").write_bytes(b"")
    with pytest.raises(BadInput, match=r"nothing to evaluate.*line 2"):
        evaluate(write(folder / "captions.tsv", "image caption", [(image, "dog")]), model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Settings(split="test"), "no split"),
        (Settings(langs=("ja",)), "has de, en"),
        (Settings(by="x"), "column"),
    ],
)
def test_a_setting_that_fits_nothing_is_an_error(captioned, model, settings, message):
    with pytest.raises(BadInput, match=message):
        evaluate(captioned, model, settings)


def test_captions_and_names_stay_text_in_the_page(folder, oracle):
    text, name = "</title><blink>كلب</blink> & cat", "'&lt;b.png"
    (folder / "images/0.png").rename(folder / "images" / name)
    rows = [(name, text, text), ("1.png", "a cat", "b"), ('"><blink>.png', "dog", "b")]
    write(folder / "captions.tsv", "image caption domain", rows)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page([evaluate(folder, oracle, Settings(by="domain"))]).decode())
    assert not {"blink", "script", "link"} & {tag for tag, _ in tags}
    assert text in texts
    assert ("p", {"dir": "auto", "lang": "und"}) in tags
    assert name in [attributes.get("alt") for _, attributes in tags]
    assert all(at[key].startswith("data:") for _, at in tags for key in at.keys() & {"src", "href"})


def test_command_prints_a_record_for_each_model_and_language(babelens, captioned, tiny_model):
    records = babelens("eval", captioned, "--model", tiny_model, "--against", "plain", "--json").records
    assert [(r["plain"], r["lang"]) for r in records] == [
        (p, lang) for p in (False, True) for lang in ("de", "en")
    ]
    assert records[0]["text_to_image"]["r10"]["value"] == 1
    assert records[0]["run"]["settings"]["split"] == "all"
    assert records[0]["text_ranks"][0].keys() == {"text", "image", "rank"}
    assert records[0]["difference"]["mean_recall"]["value"] == 0 and records[2]["difference"] is None


def test_command_sets_two_models_side_by_side(babelens, folder, tiny_model, other_model, tmp_path):
    rows = [*CAPTIONS, ("0.png", "en", "dog", "very long " * 20), ("gone.png", "en", "dog", "")]
    write(folder / "captions.tsv", "image lang caption domain", rows)
    options = ["--model", tiny_model, "--against", other_model, "--by", "domain", "--lang", "de,en"]
    result = babelens("eval", folder, *options, "--html", tmp_path / "report.html")
    assert "A − B" in result.stdout and "\nchance " in result.stdout
    assert max(map(len, result.stdout.splitlines()[4:])) <= 100
    assert "line 21" in result.stderr
    assert "Map of B" in (tmp_path / "report.html").read_text("utf-8")


def test_command_checks_the_page_path_first(babelens, tmp_path):
    (table := tmp_path / "captions.tsv").write_text("image")
    assert "Cannot write" in babelens("eval", tmp_path, "--html", table / "page.html", code=2).stderr
    assert "an input" in babelens("eval", tmp_path, "--html", table, "--force", code=2).stderr


def test_each_pace_has_cached_vectors_of_its_own(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("BABELENS_CACHE", str(tmp_path))
    monkeypatch.setattr(token_merging, "SHIPPED", tmp_path)
    # The tiny tower has two narrow layers.
    monkeypatch.setitem(token_merging.MERGES, "fast", {0: 6})
    monkeypatch.setattr(token_merging, "_RANKS", {})
    monkeypatch.setattr("babelens.models.encoders.compiler.towers._FIRST_TELLING", 0)
    image = ImageRef("a.png", tiny.write_picture(tmp_path / "a.png", 0))
    identity = Model(str(tiny_model)).identity
    merging = token_merging.TokenMerging("fast", {"weight": np.zeros((64, 64)), "bias": np.ones(64)})
    merging.save(tmp_path / merging.file_name(identity))

    def vector(name):
        monkeypatch.setenv("BABELENS_PACE", name)
        return embed_images([image], Model(str(tiny_model)))[0][image]

    assert vector("fast") @ vector("exact") < 0.9


def test_a_split_goes_by_the_name_that_its_table_gives_it(folder, model):
    rows = [(f"{n}.png", WORDS[n], split) for n, split in enumerate(["dev", "dev", "train"])]
    table = write(folder / "captions.tsv", "image caption split", rows)
    assert evaluate(table, model, Settings(split="dev")).run.gallery == 2
