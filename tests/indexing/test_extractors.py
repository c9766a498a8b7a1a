"""New, changed and slow extractors, and what a refresh does not do again."""

import errno
import os
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pictures
import pytest
from PIL.TiffImagePlugin import AppendingTiffWriter
from postgres import on_both

from babelens.errors import BadImage
from babelens.images import decoding
from babelens.images.content import library_key
from babelens.indexing import extractors, refresh
from babelens.indexing.extractors.extractor import Extractor
from babelens.metadata.facts import Fact
from babelens.store.record import spaces


@pytest.fixture
def decoded(monkeypatch):
    """The files that have been decoded."""
    seen, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda source, side: seen.append(source) or decode(source, side))
    return seen


@pytest.fixture
def install(monkeypatch):
    shipped = extractors.EXTRACTORS
    return lambda *added: monkeypatch.setattr(extractors, "EXTRACTORS", [*shipped, *added])


def counts(library, kind):
    return Counter(
        fact.value for item in library.browse(99) for fact in library.facts(item.id) if fact.kind == kind
    )


def width(subject):
    yield Fact("width", str(subject.photo(8).width), "pixels")


def year(subject):
    return [Fact("year", f.value[:4], f.source) for f in subject.facts["metadata"] if f.kind == "taken"]


YEAR = Extractor("year", 1, year, reads_file=False, uses=("metadata",))


@on_both
def test_a_new_extractor_fills_in_without_embedding_and_decodes_only_if_it_must(
    library, photos, install, decoded
):
    library.index(photos)
    library.catalogue.put("upload", pictures.encode(pictures.quadrants(), "PNG"))
    decoded.clear()
    install(YEAR)
    report = library.index()
    assert (report.unchanged, report.embedded, decoded) == (5, 0, [])
    assert counts(library, "year") == {"2021": 1, "2023": 1}

    install(YEAR, Extractor("width", 1, width))
    assert library.index().embedded == library.index().embedded == 0
    assert len(decoded) == sum(counts(library, "width").values()) == 6

    install(replace(YEAR, version=2, extract=lambda _: [Fact("year", "unknown", "none")]))
    library.index()
    assert counts(library, "year") == {"unknown": 6}


def test_a_new_file_is_decoded_once_for_its_vector_and_all_extractors(library, photos, install, decoded):
    install(Extractor("width", 1, width), Extractor("again", 1, width))
    library.index(photos)
    assert sorted(file for file in decoded if file.is_relative_to(photos)) == sorted(photos.rglob("*.*"))


def test_an_extractor_follows_the_one_that_it_uses(library, photos, install):
    install(YEAR)
    library.index(photos)
    (photos / "b.png.json").write_text('{"photoTakenTime": {"timestamp": "1720000000"}}')
    library.index(photos)
    assert counts(library, "year") == {"2021": 1, "2023": 1, "2024": 1}


@on_both
def test_offline_files_wait_for_what_needs_them(library, photos, install):
    library.index(photos)
    away = photos.rename(photos.with_name("away"))
    install(YEAR, Extractor("width", 1, width))
    library.index()
    assert (len(counts(library, "year")), counts(library, "width")) == (2, {})
    away.rename(photos)
    library.index()
    assert sum(counts(library, "width").values()) == 5


@on_both
def test_a_slow_extractor_runs_last_sees_the_vector_and_keeps_its_facts_through_a_move(
    library, photos, install
):
    calls = []

    def printed(subject):
        calls.append(subject.name)
        if library.search(vector=subject.vector)[0].path.name == subject.name == "a.jpg":
            yield Fact("text", "Total 9.50", "pixels", "[1, 2, 3, 4]")

    install(Extractor("printed", 1, printed, slow=True))
    library.index(photos / "trip")
    assert len(calls) == 2
    library.index(photos)
    (photos / "a.jpg").rename(photos / "trip/receipt.jpg")
    os.utime(photos / "b.png", (1, 1))
    assert library.index().moved == 1
    assert len(calls) == 5
    id = library.search(image=photos / "trip/receipt.jpg")[0].id
    assert Fact("text", "Total 9.50", "pixels", "[1, 2, 3, 4]") in library.facts(id)


def test_an_extractor_that_meets_a_passing_failure_is_tried_again(library, photos, install):
    def fails(subject):
        raise BadImage("input/output error") from OSError(errno.EIO, "Input/output error")

    install(Extractor("width", 1, fails))
    assert library.index(photos).added == 5
    install(Extractor("width", 1, width))
    library.index(photos)
    assert sum(counts(library, "width").values()) == 5


@on_both
def test_an_unreadable_file_is_decoded_again_only_when_it_or_a_decoder_changes(
    library, photos, decoded, monkeypatch
):
    (bad := photos / "bad.jpg").write_bytes(b"no picture")
    first = library.index(photos).skipped
    assert [path for path, _ in first] == [bad]
    assert library.index(photos).skipped == library.status().skipped == first
    assert decoded.count(bad) == 1
    bad.write_bytes(b"still none")
    library.index(photos)
    assert decoded.count(bad) == 2
    monkeypatch.setattr(refresh, "_decoders", lambda: 7)
    library.index(photos)
    assert decoded.count(bad) == 3
    bad.unlink()
    assert library.index(photos).skipped == []


@pytest.mark.parametrize("cause", [OSError(errno.EIO, ""), PermissionError(errno.EACCES, ""), MemoryError()])
def test_a_passing_failure_is_tried_again(library, photos, monkeypatch, cause):
    def fails(source, side):
        raise BadImage("not now") from cause

    library.index(photos / "trip")
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode", fails)
        assert len(library.index(photos).skipped) == 3
    assert library.index(photos).added == 3


@on_both
def test_raw_files_that_differ_only_between_the_samples_are_told_apart(library, tmp_path):
    (folder := tmp_path / "raw").mkdir()
    first = pictures.write_dng(folder / "a.dng", pictures.quadrants(), pad_to=3 << 20)
    data = bytearray(first.read_bytes())
    data[300_000] ^= 1
    library.index(folder)
    (original,) = library.browse()
    (other := folder / "b.dng").write_bytes(data)
    shutil.copy(first, copy := folder / "c.dng")
    assert library_key(other) == library_key(first)

    def items():
        library.index(folder)
        return {item.paths: item.id for item in library.browse()}

    apart = items()
    assert (apart.keys(), apart[first, copy]) == ({(first, copy), (other,)}, original.id)
    os.utime(other, (1, 1))
    assert items() == apart
    first.unlink()
    copy.unlink()
    moved = other.rename(folder / "moved.dng")
    assert items() == {(moved,): apart[other,]}


@on_both
def test_only_what_format_1_decoded_wrongly_is_embedded_again(library, photos):
    with AppendingTiffWriter(scan := photos / "scan.tif", new=True) as pages:
        pictures.noise((160, 120)).save(pages, "TIFF")
        pages.newFrame()
        pictures.quadrants((900, 600)).save(pages, "TIFF")
    library.index(photos)
    id = library.search(image=scan)[0].id
    with library._database.writing() as db:
        space, key = spaces.space_in(db, "active"), library_key(scan)
        spaces.renew_contents(db, space, [spaces.Content(key, 160, 120)])
        spaces.add_vectors(db, space, [key], np.eye(1, 64, dtype=np.float32))
        db.execute("UPDATE contents SET pixels = NULL")
        db.execute("""UPDATE images SET extracted = '{"old decoder":1}'""")
    away = photos.rename(photos.with_name("away"))
    assert library.index().embedded == 0
    away.rename(photos)
    assert [library.index().embedded for _ in range(2)] == [1, 0]
    hit = library.search(image=scan)[0]
    assert (hit.id, hit.score) == (id, pytest.approx(1, abs=0.001))


def test_a_file_that_catalogue_items_share_is_read_once(library, photos, install):
    read = []
    install(Extractor("noted", 1, lambda subject: read.append(subject.name) or []))
    library.catalogue.put_many([("S", photos / "a.jpg"), ("M", photos / "a.jpg"), ("hat", photos / "b.png")])
    assert read == ["a.jpg", "b.png"]
    assert library.facts("S") == library.facts("M") != library.facts("hat")
    assert library.item("M").taken.year == 2021
