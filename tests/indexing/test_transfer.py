import json
import os
import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import postgres
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from babelens import Library
from babelens.errors import BadInput, ModelMismatch, NotFound
from babelens.indexing import parquet
from babelens.models.model import Model
from babelens.vectors import unit

VECTORS = unit(np.random.default_rng(0).normal(size=(30, 64)))
PATHS = [f"/elsewhere/{number % 3}/{number}.jpg" for number in range(30)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(parquet, "BATCH", 4)


@pytest.fixture
def written(tmp_path, tiny_model):
    def write(model=tiny_model, **columns):
        table = pa.table({"path": PATHS, "vector": VECTORS.tolist()} | columns)
        about = model and {"babelens.space": Model(str(model)).identity.space}
        pq.write_table(table.replace_schema_metadata(about), file := tmp_path / "given.parquet")
        return file

    return write


@pytest.fixture
def other(tmp_path, tiny_model):
    with Library(tmp_path / "other", tiny_model) as opened:
        yield opened


@pytest.fixture
def filled(library, photos):
    shutil.copy(photos / "a.jpg", photos / os.fsdecode(b"copy \xff.jpg"))
    library.index(photos)
    library.catalogue.put("shoe", [photos / "c.webp", photos / "b.png"], {"size": [41, 42], "màu": "đỏ"})
    library.catalogue.put("bare", (photos / "trip/e.png").read_bytes())
    return library


def counts(report):
    return report.added, report.updated, report.unchanged, len(report.skipped)


def everything(library, **filters):
    return library.search(vector=VECTORS[0], limit=100, cutoff=False, **filters)


@postgres.on_both
def test_a_library_survives_the_trip(filled, other, tmp_path):
    assert filled.export(file := tmp_path / "all.parquet") == len(filled) == 9
    assert counts(other.import_(file)) == (9, 0, 0, 0)
    for filters in [{}, {"since": "2022"}, {"where": "size=42"}, {"types": "png"}]:
        assert everything(other, **filters) == everything(filled, **filters) != []
    for library in (filled, other):
        assert counts(library.import_(file)) == (0, 0, 9, 0)
    other.export(tmp_path / "again.parquet")
    assert pq.read_table(tmp_path / "again.parquet").equals(pq.read_table(file), check_metadata=True)


def test_other_tools_read_an_export(filled, photos, tmp_path):
    assert filled.export(tmp_path / "trip.parquet", folder=photos / "trip") == 2
    table = pq.read_table(tmp_path / "trip.parquet").to_pydict()
    assert table["path"] == [str(photos / "trip/d.jpg"), str(photos / "trip/e.png")]
    assert table["taken"] == [datetime(2023, 12, 31, 23, 59, 59), None]
    assert np.allclose(table["vector"], filled.embed(images=table["path"]), atol=0.01)


def test_an_export_replaces_only_an_export(filled, photos, tmp_path):
    before = (photos / "a.jpg").read_bytes()
    with pytest.raises(BadInput, match="is an image"):
        filled.export(photos / "a.jpg")
    assert (photos / "a.jpg").read_bytes() == before
    assert filled.export(tmp_path / "x.parquet") == filled.export(tmp_path / "x.parquet")
    pq.write_table(pq.read_table(tmp_path / "x.parquet").slice(0, 1), tmp_path / "mine.parquet")
    with pytest.raises(BadInput, match="--force"):
        filled.export(tmp_path / "mine.parquet")
    assert pq.read_table(tmp_path / "mine.parquet").num_rows == 1
    assert filled.export(tmp_path / "mine.parquet", force=True) > 1


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 64), pa.large_list(pa.float32())]
)
def test_paths_and_vectors_are_enough(library, written, kind):
    file = written(vector=pa.array((3 * VECTORS).tolist(), kind))
    assert counts(library.import_(file)) == (30, 0, 0, 0)
    hits = everything(library)
    assert [hit.score for hit in hits] == pytest.approx(np.sort(VECTORS @ VECTORS[0])[::-1], abs=0.004)
    assert hits[0].path == Path(PATHS[0])
    assert counts(library.import_(file)) == (0, 0, 30, 0)
    assert everything(library) == hits


def test_libraries_merge_and_a_path_takes_its_newest_vector(filled, written, photos):
    filled.import_(written())
    paths = [PATHS[5], PATHS[1], "/new.jpg", "/new.jpg", str(photos / "b.png")]
    file = written(path=paths, vector=[*(-VECTORS[:1]), *VECTORS[1:5]])
    assert counts(filled.import_(file)) == (1, 2, 1, 1)
    assert len(filled) == 9 + 31
    hits = everything(filled)
    assert (hits[-1].path, hits[-1].score) == (Path(PATHS[5]), pytest.approx(-1, abs=0.001))
    filled.import_(file)
    assert everything(filled) == hits


@postgres.on_both
def test_other_columns_become_attributes(library, written):
    ids = [number % 15 for number in range(30)]
    library.import_(written(ID=ids, price=[id / 2 for id in ids], taken=[date(2020, 1, 2)] * 30))
    (hit,) = everything(library, where="price=3.5", since="2020")
    assert (hit.id, hit.paths) == ("7", (Path(PATHS[7]), Path(PATHS[22])))
    assert counts(library.import_(written(id=ids, taken=["2021-03-04"] * 30))) == (0, 30, 0, 0)
    assert library.item("7", since="2021").attributes == {"price": 3.5}


def last_is(value, others):
    return [*others[:-1], value]


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"vector": last_is([1.0] * 63, VECTORS.tolist())}, "63 numbers"),
        ({"vector": last_is(None, VECTORS.tolist())}, "0 numbers"),
        ({"vector": last_is([0.0] * 64, VECTORS.tolist())}, "all zeros"),
        ({"vector": last_is([None] + [1.0] * 63, VECTORS.tolist())}, "a null"),
        ({"vector": last_is([np.nan] * 64, VECTORS.tolist())}, "NaN"),
        ({"path": last_is(None, PATHS)}, "no path"),
        ({"id": last_is("a\nb", PATHS)}, "no id"),
        ({"attributes": last_is("{", ["{}"] * 30)}, "no attributes"),
        ({"taken": last_is("1/2/2020", [None] * 30)}, "no time"),
        ({"width": last_is(1e30, [None] * 30)}, "no width"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_added(library, written, columns, problem):
    with pytest.raises((BadInput, ModelMismatch), match=f"row 30: .*{problem}"):
        library.import_(written(**columns))
    assert (library.status().vectors, library.status().model) == (0, None)


def test_files_that_are_not_this_models_are_refused(library, written, other_model, tmp_path):
    with pytest.raises(ModelMismatch, match="holds vectors of"):
        library.import_(written(other_model))
    with pytest.raises(ModelMismatch, match="does not name its model"):
        library.import_(written(None))
    with pytest.raises(BadInput, match="lists of floats"):
        library.import_(written(vector=PATHS))
    (cut := tmp_path / "cut.parquet").write_bytes(written().read_bytes()[:-50])
    for file in (cut, tmp_path / "missing.parquet", tmp_path):
        with pytest.raises(BadInput, match="Cannot read"):
            library.import_(file)
    assert len(library) == 0


@pytest.mark.real
def test_the_default_model_recognises_its_own_vectors(demo_library, tmp_path):
    count = demo_library.export(file := tmp_path / "bare.parquet")
    table = pq.read_table(file, columns=["path", "vector"]).replace_schema_metadata(None)
    foreign = np.array(table["vector"].to_pylist())[:, ::-1].tolist()
    with Library(tmp_path / "library") as library:
        pq.write_table(table.set_column(1, "vector", [foreign]), file)
        with pytest.raises(ModelMismatch, match="cannot be recognised"):
            library.import_(file)
        pq.write_table(table, file)
        assert library.import_(file).added == count


def test_an_interrupted_import_is_completed_by_the_next(tmp_path, tiny_model, written, other):
    def interrupt(stage, done, total):
        if stage == "Importing" and done > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Library(tmp_path / "library", tiny_model, progress=interrupt).import_(written())
    with Library(tmp_path / "library") as library:
        assert counts(library.import_(written())) == (18, 0, 12, 0)
        other.import_(written())
        assert everything(library) == everything(other)


@postgres.on_both
def test_forget_erases_the_imported_vectors_that_a_folder_replaced(library, written, photos):
    library.import_(written(path=[str(photos / "a.jpg"), *PATHS[1:]]))
    library.index(photos)
    library.forget(photos)
    assert library.status().vectors == len(library) == len(PATHS) - 1


def test_imported_images_live_without_their_files(library, written, photos):
    library.import_(written())
    assert library.index().removed == library.index(photos).removed == library.prune() == 0
    assert len(everything(library, folder="/elsewhere/1")) == 10
    assert len(list(library.tag(["dog", "cat"], top=1))) == 35
    with pytest.raises(NotFound, match="None of the item's files"):
        library.thumbnail(everything(library)[0].id)
    assert library.forget("/elsewhere/1") == 10
    assert len(everything(library)) == 25


def test_an_indexed_folder_takes_over_its_imported_photos(library, other, photos, tmp_path):
    library.index(photos)
    library.export(file := tmp_path / "photos.parquet")
    other.import_(file)
    tiny.write_picture(photos / "b.png", 99)
    assert other.index(photos).embedded == library.index(photos).embedded == 1
    assert (len(other), everything(other)) == (5, everything(library))


def test_a_new_model_waits_for_the_vectors_of_imported_images(library, written, other_model, photos):
    library.index(photos)
    library.import_(written())
    before = everything(library)
    with Library(library.path, other_model) as changing:
        assert changing.index().unconverted == 30
        assert everything(library) == before
        assert changing.import_(written(other_model, vector=VECTORS[::-1].tolist())).updated == 30
        assert changing.index().unconverted == 0
        assert (len(changing), everything(changing)[0].path) == (35, Path(PATHS[-1]))


def test_the_commands(filled, babelens, tmp_path, tiny_model):
    file, target = tmp_path / "all.parquet", tmp_path / "new"
    exported = babelens("export", file, "--where", "size=41", "--library", filled.path, "--json")
    imported = babelens("import", file, "--library", target, "--model", tiny_model, "--json")
    assert exported.records[0]["exported"] == imported.records[0]["added"] == 2


def test_a_row_with_only_an_id_leaves_the_items_attributes(library, tmp_path):
    library.catalogue.put("gift card", attributes={"price": 20})
    library.export(file := tmp_path / "ids.parquet")
    pq.write_table(pq.read_table(file).drop_columns("attributes"), file)
    assert library.import_(file).unchanged == 1
    assert library.item("gift card").attributes == {"price": 20}


@postgres.on_both
def test_importing_a_file_again_keeps_what_indexing_derived_from_it(library, written):
    def facts(position):
        return [json.dumps({"metadata": [{"kind": "position", "value": position, "source": "exif"}]})] * 30

    library.import_(kyoto := written(file_facts=facts("35.01,135.77")))
    library.index()
    assert counts(library.import_(kyoto)) == (0, 0, 30, 0)
    assert library.count(place="Japan") == 30
    assert counts(library.import_(written(file_facts=facts("48.86,2.29")))) == (0, 30, 0, 0)
    assert library.count(place="Japan") == 0
    library.index()
    assert library.count(place="France") == 30
