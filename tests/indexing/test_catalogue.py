import threading
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from postgres import on_both

from babelens import Entry, Library, Stopped
from babelens.errors import BadInput, NotFound
from babelens.indexing.item_writer import ItemWriter

TABLE = "sku;image;colour;price\n007;a.jpg|b.png;Blue;1.299,50\nB;a.jpg;red;9,5\nC;c.webp;BLUE;129\n"


@pytest.fixture
def table(library, photos):
    (path := photos / "feed.csv").write_text(TABLE)
    assert library.index(path).added == 3
    return path


def found(library, **filters):
    ids = {hit.id for hit in library.search("x", cutoff=False, **filters)}
    assert ids == {item.id for item in library.browse(**filters)} and len(ids) == library.count(**filters)
    return ids


def test_filters(library, table):
    assert found(library, where={"colour": "blue", "price": {"lt": 200}}) == {"C"}
    assert found(library, where="Colour~LU") == {"007", "C"}
    assert found(library, where=["price=9.5", "price=129", "colour!=red"]) == {"C"}
    library.catalogue.update("B", {"code": "007"})
    assert found(library, where="code=007") == {"B"} and not found(library, where="code=7")
    assert found(library, where={"code": None}) == {"007", "C"}
    with pytest.raises(BadInput, match="Try colour"):
        library.count(where="color=red")


def test_a_filter_on_true_is_not_taken_for_one_on_1(library, table):
    library.catalogue.update_many({"B": {"sale": True}, "C": {"sale": 1}})
    assert (found(library, where={"sale": True}), found(library, where={"sale": 1})) == ({"B"}, {"C"})


def test_a_bad_or_cut_feed_harms_nothing(library, table):
    table.write_text(TABLE[:-2].replace("a.jpg;red", "gone.jpg;red"))
    report = library.catalogue.load(table, sync=True)
    assert (report.unchanged, len(report.skipped), report.removed, report.embedded) == (1, 2, 0, 0)
    assert library.item("C").attributes == {"colour": "BLUE", "price": 129}
    table.write_text("sku,image\nB,a.jpg\n")
    with pytest.raises(BadInput, match="allow-mass-delete"):
        library.catalogue.load(table, sync=True)
    assert library.catalogue.load(table, sync=True, allow_mass_delete=True).removed == 2


def test_ambiguous_numbers_are_asked_about(library, table):
    table.write_text("id;price\nB;1,299\n")
    with pytest.raises(BadInput, match=r"line 2.*--decimal"):
        library.catalogue.update_from(table)
    library.catalogue.update_from(table, decimal=".")
    assert library.item("B").attributes == {"colour": "red", "price": 1299}


def test_an_upload_lasts_until_it_is_deleted_and_pruned(library, photos, other_model):
    data = (photos / "b.png").read_bytes()
    library.catalogue.put("up", data)
    assert len(library.catalogue.put_many([Entry("up", b"junk"), Entry("photo:1", data)]).skipped) == 2
    with Library(library.path, other_model) as changed:
        assert changed.index().embedded == 1
        assert changed.search(image=data)[0].id == "up"
    assert max(Image.open(BytesIO(library.thumbnail("up", 32))).size) == 32
    library.catalogue.delete("up")
    library.prune()
    assert data[100:200] not in (library.path / "record.sqlite").read_bytes()


def test_writes_need_no_lock_and_survive_a_prune(library, photos, monkeypatch):
    with library._database.exclusive():
        library.catalogue.put("one", photos / "a.jpg")
    embed, prunes = ItemWriter._embed, [library.prune]
    monkeypatch.setattr(ItemWriter, "_embed", lambda *args: (embed(*args), prunes and prunes.pop()())[0])
    library.catalogue.put("two", photos / "b.png")
    assert found(library) == {"one", "two"}


def test_folders_cover_catalogue_images(library, table, photos):
    library.relocate(photos, moved := photos.rename(photos.with_name("moved")))
    assert len(found(library, folder=moved)) == 3
    assert library.forget(moved) == 4
    with pytest.raises(NotFound):
        library.item("B")


def test_folded_pages_keep_products_apart(library, table, photos):
    library.index(photos)
    options = {"image": photos / "a.jpg", "cutoff": False, "fold": True}
    hits = library.search(**options)
    assert [hit.id for hit in hits[:2]] == ["007", "B"] and hits[0].copies
    assert hits == [hit for n in range(9) for hit in library.search(limit=1, offset=n, **options)]


def test_a_run_can_be_stopped(library, photos):
    (stop := threading.Event()).set()
    with pytest.raises(Stopped):
        library.index(photos, stop=stop)


def test_a_run_stopped_midway_keeps_its_work(library, photos, tiny_model):
    stop = threading.Event()

    def progress(stage, done, total):
        if (stage, done) == ("Indexing", 2):
            stop.set()

    with Library(library.path, tiny_model, progress=progress) as stopped, pytest.raises(Stopped):
        stopped.index(photos, stop=stop)
    assert 2 <= (kept := len(library)) < 5
    assert library.index(photos).embedded == 5 - kept


def test_embed_gives_the_vectors_that_search_uses(library, photos):
    library.index(photos)
    texts, images = library.embed(["dog", "猫"]), library.embed(images=[photos / "a.jpg", photos / "b.png"])
    assert np.allclose(np.linalg.norm([*texts, *images], axis=1), 1, atol=1e-4)
    assert np.allclose(library.embed("猫"), texts[1:], atol=1e-4)
    assert library.search(vector=images[1])[0].path.name == "b.png"
    with pytest.raises(BadInput):
        library.embed("dog", images=photos / "a.jpg")


def test_warm_compiles_all_that_later_work_needs(library, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("BABELENS_CACHE", str(cache := tmp_path / "cache"))
    library.warm()
    assert (compiled := set(cache.rglob("*.onnx")))
    library.index(photos)
    library.search("dog")
    assert set(cache.rglob("*.onnx")) == compiled


@pytest.mark.parametrize("rows", [850, 900, 949])
def test_a_large_feed_cut_at_a_line_break_deletes_nothing(library, photos, rows):
    lines = ["sku,image\n", *(f"{n},a.jpg\n" for n in range(1000))]
    (path := photos / "feed.csv").write_text("".join(lines))
    library.catalogue.load(path)
    path.write_text("".join(lines[: 1 + rows]))
    with pytest.raises(BadInput, match="at most 50"):
        library.catalogue.load(path, sync=True)
    path.write_text("".join(lines[:951]))
    assert library.catalogue.load(path, sync=True).removed == 50


def test_a_change_of_model_waits_for_edited_files_and_takes_writes(
    babelens, library, table, photos, other_model
):
    (photos / "c.webp").write_bytes((photos / "trip/d.jpg").read_bytes())
    (photos / "b.png").unlink()
    warning = babelens("index", "--library", library.path, "--model", other_model).stderr
    assert "2 pictures" in warning and "load its table again or delete its item" in warning
    with Library(library.path) as changing:
        assert changing.catalogue.put("new", photos / "trip/e.png").embedded == 2
        assert changing.search(image=photos / "trip/e.png")[0].id == "new"
        changing.catalogue.load(table)
        changing.catalogue.delete("007")
        report = changing.index()
        assert (report.embedded, report.unconverted, changing.status().model) == (0, 0, str(other_model))
        assert changing.search(image=photos / "trip/e.png")[0].id == "new"


def test_commands(babelens, library, table, tmp_path):
    assert (
        babelens("catalogue", "delete", "B", "--library", library.path, "--json").records[0]["removed"] == 1
    )
    babelens("status", "--library", tmp_path / "typo", code=1)
    assert not (tmp_path / "typo").exists()


@on_both
def test_an_item_may_have_no_picture(library, table, photos, tiny_model, tmp_path):
    table.write_text(f"{TABLE}D;;blue;5\n")
    assert library.catalogue.load(table, sync=True).added == 1
    library.catalogue.put_many([Entry("E", attributes={"colour": "red"}), Entry("F")])
    library.prune()
    item = library.item("D")
    assert (item.path, item.paths, item.attributes) == (None, (), {"colour": "blue", "price": 5})
    assert (library.count(), library.count(where="colour=blue"), library.count(folder=photos)) == (6, 3, 3)
    assert [item.id for item in library.browse(where="price<9")] == ["D"]
    assert not library.count(where="price<9", types="jpg")
    pages = [library.browse(2)]
    while pages[-1].cursor:
        pages.append(library.browse(2, after=pages[-1].cursor))
    assert [item for page in pages for item in page] == library.browse()
    assert [item.id for item in library.browse(offset=3)] == ["F", "E", "D"]
    with pytest.raises(NotFound, match="no picture"):
        library.thumbnail("D")

    assert library.export(tmp_path / "all.parquet") == 7
    with Library(tmp_path / "copy", tiny_model) as copy:
        assert copy.import_(tmp_path / "all.parquet").added == 7
        assert (copy.item("D"), copy.count()) == (item, 6)
        assert copy.import_(tmp_path / "all.parquet").unchanged == 7

    library.catalogue.put("D", photos / "a.jpg")
    library.catalogue.put("B", [])
    assert (library.item("D").path.name, library.item("B").path) == ("a.jpg", None)
    assert library.catalogue.delete("E", "B").removed == 2 and library.count() == 4
