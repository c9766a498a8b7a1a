from dataclasses import replace

import numpy as np
import pytest
from tiny import write_picture

from babelens import Library
from babelens.concepts.vocabulary import concepts, lineage, names
from babelens.errors import BadInput, NotFound
from babelens.tagging import scoring, stored, tag_cache, tagger
from babelens.tagging.naming import senses_of

LABELS = ["Dog", "ＣＡＴ ", "雪", "crane", "Acme X-200"]


@pytest.fixture(autouse=True)
def confident(monkeypatch):
    """A tiny model is sure of nothing, so that it would give no tags."""
    monkeypatch.setattr(scoring, "UNCALIBRATED", np.array([1.8, 0, 0, 0, -1.2, -2], np.float32))


@pytest.fixture
def filled(library, photos):
    library.index(photos)
    return library


def labels(photo):
    return [tag.label for tag in photo.tags]


def test_every_language_gets_the_same_concepts_and_flags_what_it_lacks(filled):
    english = [tag for photo in filled.tag() for tag in photo.tags]
    for lang, language in [("vi", "vi"), ("pt-BR", "pt"), ("zh-TW", "zh-Hant"), ("am", "am")]:
        tags = [tag for photo in filled.tag(lang=lang) for tag in photo.tags]
        assert [(tag.concept, tag.confidence) for tag in tags] == [
            (tag.concept, tag.confidence) for tag in english
        ]
        own = names(language)
        assert [tag.label for tag in tags if not tag.untranslated] == [
            own[tag.concept][0] for tag in tags if tag.concept in own
        ]
        assert any(tag.untranslated for tag in tags) == (lang == "am")


@pytest.mark.parametrize("given", [None, LABELS])
def test_a_photo_alone_gets_the_same_tags(filled, given):
    for photo in filled.tag(given, top=5):
        alone = filled.tag_image(photo.path, given, top=5)
        assert [tag.label for tag in alone] == labels(photo)
        assert [tag.confidence for tag in alone] == pytest.approx(
            [tag.confidence for tag in photo.tags], abs=1e-4
        )


@pytest.mark.parametrize(
    ("given", "top", "expected"),
    [
        (LABELS, 1, 1),
        (LABELS, 4, 4),
        (LABELS, 9, 5),
        (["a"], 2, 1),
        (None, 1, 1),
        (None, 40, 40),
        (None, 900, 900),
    ],
)
def test_top_gives_so_many_with_the_surest_first(filled, given, top, expected):
    for photo in filled.tag(given, top=top, threshold=1 if given else 0.5):
        confidences = [tag.confidence for tag in photo.tags]
        assert len(confidences) == expected and confidences == sorted(confidences, reverse=True)
        assert 0 <= confidences[-1] <= confidences[0] <= 1


def test_top_is_exact_when_most_candidates_are_near_synonyms(filled, monkeypatch):
    monkeypatch.setattr(tagger, "_SAME_THING", 130)
    assert {len(photo.tags) for photo in filled.tag(top=10)} == {10}


def test_labels_come_back_as_written_and_once(filled):
    for photo in filled.tag(iter(LABELS * 2), threshold=0):
        assert sorted(labels(photo)) == sorted(LABELS)


def test_the_threshold_keeps_the_sure_ones(filled):
    everything = [tag for photo in filled.tag(LABELS, threshold=0) for tag in photo.tags]
    middle = float(np.mean(sorted(tag.confidence for tag in everything)[12:14]))
    kept = [tag for photo in filled.tag(LABELS, threshold=middle) for tag in photo.tags]
    assert kept == [tag for tag in everything if tag.confidence >= middle] and len(kept) == 12


def test_a_taxonomy_gives_parents_and_senses(filled):
    taxonomy = ["Bird", ("Bird", "Crane"), ("Colour", "Orange"), ("Fruit", "Orange")]
    for photo in filled.tag(taxonomy, top=4):
        tags = {(*tag.ancestors, tag.label): tag for tag in photo.tags}
        assert len(tags) == 4 and tags["Bird",].confidence >= tags["Bird", "Crane"].confidence
        assert tags["Bird", "Crane"].concept == "crane (bird)"
        assert tags["Fruit", "Orange"].concept == "orange (fruit)"


def test_the_other_labels_settle_an_ambiguous_one(filled):
    for others, concept in [(["red", "blue"], "orange (color)"), (["banana", "pear"], "orange (fruit)")]:
        assert {
            tag.concept
            for photo in filled.tag(["orange", *others], top=3)
            for tag in photo.tags
            if tag.label == "orange"
        } == {concept}
    assert senses_of(["chat", "chien", "pain"], None) == [["cat"], ["dog"], ["bread"]]


@pytest.mark.parametrize(
    "asked",
    [
        {"labels": []},
        {"labels": "dog"},
        {"labels": ["dog", " "]},
        {"labels": ["dog"], "lang": "german!"},
        {"lang": "tlh"},
        {"top": 0},
        {"threshold": 50},
        {"threshold": float("nan")},
        {"tags": "zzyzx"},
    ],
)
def test_bad_input_is_refused_at_the_call(filled, asked):
    with pytest.raises(BadInput):
        filled.tag(**asked)


def test_a_malformed_source_language_is_not_taken_for_unknown_keywords(filled):
    with pytest.raises(BadInput, match="german!"):
        filled.translate_tags("fr", source="german!")


def test_an_unknown_item_is_named(filled):
    with pytest.raises(NotFound, match="sku"):
        filled.tag(items=["sku"])


def test_an_item_without_a_picture_is_passed_over(filled):
    filled.catalogue.put("gift card")
    assert len(list(filled.tag(items=filled.ids()))) == 5


def test_an_empty_library_has_no_tags(library):
    assert [*library.tag(), *library.tag(["dog"]), *library.count_tags(), *library.translate_tags("de")] == []
    assert library.count(tags="dog") == 0


def test_an_empty_library_keeps_its_tagger_until_it_is_filled(library, photos):
    assert library._tags() is library._tags()
    library.index(photos)
    assert len(list(library.tag())) == 5


def test_an_item_has_each_tag_at_its_surest(library, photos):
    files = [photos / "a.jpg", photos / "b.png"]
    library.catalogue.put("sku", files)
    each = [tag for file in files for tag in library.tag_image(file, LABELS, top=5)]
    surest = {tag.label: tag.confidence for tag in sorted(each, key=lambda tag: tag.confidence)}
    (item,) = library.tag(LABELS, top=3)
    assert labels(item) == sorted(surest, key=surest.get, reverse=True)[:3]
    assert {count.count for count in library.count_tags()} == {1}


def assert_counts_and_filters_agree(library):
    lines = [{above for tag in photo.tags for above in lineage(tag.concept)} for photo in library.tag()]
    counts = library.count_tags()
    assert {count.concept for count in counts} == {
        tag.concept for photo in library.tag() for tag in photo.tags
    }
    for count in counts:
        assert count.count == sum(count.concept in line for line in lines)
    for count in counts[:3] + counts[-3:]:
        assert library.count(tags=count.concept) == count.count
        assert len(library.search("dog", tags=count.concept)) == count.count


def test_counts_and_filters_agree(filled):
    assert_counts_and_filters_agree(filled)
    first = filled.count_tags()[0]
    assert replace(filled.count_tags(lang="de")[0], label=first.label) == first
    assert filled.count(tags=names("ja")[first.concept][0]) >= first.count
    assert concepts()[first.concept].name == first.label


def test_the_tag_cache_survives_damage_growth_and_new_rules(filled, photos, monkeypatch):
    monkeypatch.setattr(tag_cache, "_MOST_UNSAVED", 2)
    monkeypatch.setattr(stored, "BLOCK", 2)

    def check():
        with Library(filled.path) as reopened:
            assert_counts_and_filters_agree(reopened)

    check()
    (file,) = filled.path.glob("index/*/*/*.tags")
    whole, written = file.read_bytes(), file.stat().st_ino
    check()
    assert file.stat().st_ino == written
    directory = whole.index(b"PK\1\2")
    for damaged in (b"", whole[:200], whole[: directory + 10] + b"\x63" + whole[directory + 11 :]):
        file.write_bytes(damaged)
        check()
        (file,) = filled.path.glob("index/*/*/*.tags")
        assert len(file.read_bytes()) == len(whole)
    write_picture(photos / "new.png", 10)
    (photos / "a.jpg").unlink()
    filled.index(photos)
    check()
    monkeypatch.setattr(tagger, "_SAME_THING", 100)
    check()
