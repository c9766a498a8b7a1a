"""What is known about pictures, and their files, over HTTP."""

import io
import shutil
import zipfile

import pytest
import tiny
from family import write_family

from babelens.server.originals import download

READER = {"BABELENS_READ_TOKEN": "reading-token", "BABELENS_WRITE_TOKEN": "writing-token"}


@pytest.fixture
def family(library, tmp_path):
    folder = write_family(tmp_path.resolve() / "family")
    library.index(folder)
    return folder


def get(server, url, **params):
    return server.get(f"/api/{url}", params=params).raise_for_status().json()


def names(items):
    return [item["path"].rpartition("/")[2] for item in items]


def zipped(server, *ids):
    reply = server.post("/api/archive", data={"id": ids}).raise_for_status()
    with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_queries_are_read_sorted_counted_and_completed(serve, library, family):
    server = serve()
    found = get(server, "search", q="Anna beach 2019", total=True, counts=5)
    assert (names(found["hits"]), found["total"], found["more"]) == (["prague.jpg"], 1, False)
    assert [part["kind"] for part in found["query"]["parts"]] == ["person", "date"]
    assert ("person", "Anna Novák") in [
        (each["field"], each["value"]) for each in found["hits"][0]["matched"]
    ]
    assert found["counts"]["months"] == {"2019-12": 1}

    assert names(get(server, "search", rating=3, sort="oldest")["hits"]) == ["munich.jpg", "kyoto.jpg"]
    assert names(get(server, "items", place="München", keyword="hund")["items"]) == ["munich.jpg"]
    listed = get(server, "items", since="2019", sort="oldest", limit=1, total=True, counts=5)
    assert (names(listed["items"]), listed["more"], listed["total"], listed["undated"]) == (
        ["c.jpg"],
        True,
        4,
        1,
    )
    assert listed["counts"]["ratings"] == {"5": 1, "3": 1}

    ids = library.ids()
    rest = get(server, "items", after=get(server, "items", limit=3)["cursor"])
    assert ([item["id"] for item in rest["items"]], rest["cursor"]) == (ids[3:], None)
    for url, key, asked in (("items", "items", {}), ("search", "hits", {"q": "dog"})):
        last = get(server, url, **asked)[key][-1]["id"]
        moved = get(server, url, limit=2, around=["gone", last], **asked)
        assert (moved["offset"], moved[key][1]["id"]) == (6, last)

    assert get(server, "suggestions", q="beach anna n") == {
        "replaces": "anna n",
        "suggestions": [{"text": "Anna Novák", "kind": "person", "items": 2}],
    }
    image = (family / "b.jpg").read_bytes()
    [vector] = server.post("/api/embeddings/image", content=image).json()["vectors"]
    assert names(server.post("/api/search/vector", json={"vector": vector}).json()["hits"])[0] == "b.jpg"


def test_readers_learn_no_more_of_the_files_than_their_paths_show(serve, library, family):
    def everything(server):
        server.headers["Authorization"] = "Bearer reading-token"
        replies = [
            get(server, "search", q=q, counts=50) for q in ("Dublin", "beach Dublin", "Christmas 2008")
        ]
        replies += [get(server, "suggestions", q="Dub"), get(server, "duplicates")]
        replies += [get(server, "facts", id=item["id"]) for item in get(server, "items")["items"]]
        return str(replies), replies[1]["query"]["parts"]

    told, parts = everything(serve(**READER))
    assert not parts and "Kyoto" in told
    assert not [word for word in ("trip", "'folder'", "'name'", "35.01", str(family)) if word in told]
    told, parts = everything(serve(family, **READER))
    assert parts and "'folder'" in told and "35.01" not in told
    shutil.move(family / "Dublin trip", (inner := family / "Secret" / "shown").mkdir(parents=True) or inner)
    library.index(family)
    assert "Secret" not in everything(serve(inner, **READER))[0]


def test_originals_come_whole_in_ranges_and_in_a_zip(serve, library, photos, tmp_path):
    shutil.copy(photos / "b.png", photos / "trip/b copy.png")
    other = tiny.write_picture(photos / "trip/A.jpg", 9)
    (photos / "broken.jpg").write_bytes(b"no")
    library.index(photos)
    upload = tiny.write_picture(tmp_path / "upload.png", 10).read_bytes()
    library.catalogue.put("../sku", [tiny.write_picture(tmp_path / "front.png", 11), upload])
    id = {item.path.name: item.id for item in library.browse()}
    server = serve()

    whole = server.get("/api/original", params={"id": id["a.jpg"]})
    assert whole.content == (photos / "a.jpg").read_bytes()
    assert whole.headers["Content-Disposition"] == 'attachment; filename="a.jpg"'
    assert server.get(whole.url, headers={"Range": "bytes=2-5"}).content == whole.content[2:6]
    assert server.get("/api/original?id=../sku&picture=1").content == upload
    assert server.get("/api/original?id=../sku&picture=2").status_code == 404
    assert len({server.get(f"/api/thumbnail?id=../sku&picture={place}").content for place in (0, 1)}) == 2

    [group] = get(server, "duplicates")["groups"]
    assert {(file["bytes"], file["width"]) for file in group} == {((photos / "b.png").stat().st_size, 64)}
    assert names(get(server, "skipped")["files"]) == ["broken.jpg"]

    (photos / "c.webp").unlink()
    files = zipped(server, id["a.jpg"], id["A.jpg"], id["b.png"], id["c.webp"], "../sku", "nothing")
    assert list(files) == ["a.jpg", "A (2).jpg", "b.png", "front.png", ".._sku.png", "missing.txt"]
    assert (files["A (2).jpg"], files[".._sku.png"]) == (other.read_bytes(), upload)
    assert [b"c.webp" in line or b"nothing" in line for line in files["missing.txt"].splitlines()] == [
        True
    ] * 2

    assert get(server, "status")["offline"] == 0
    photos.rename(tmp_path / "unplugged")
    assert get(server, "status")["offline"] == 7


@pytest.mark.parametrize(("options", "status"), [((), 403), (("--originals",), 200)])
def test_readers_get_originals_only_if_allowed(serve, library, photos, options, status):
    library.index(photos)
    server, [id, *_] = serve(*options, **READER), library.ids()

    def statuses():
        replies = server.get(f"/api/original?id={id}"), server.post("/api/archive", data={"id": id})
        return {reply.status_code for reply in replies}

    server.post("/api/session", headers={"Authorization": "Bearer reading-token"})
    assert statuses() == {status}
    assert get(server, "status")["originals"] == (status == 200)
    server.delete("/api/session")
    assert statuses() == {401}
    server.headers["Authorization"] = "Bearer writing-token"
    assert statuses() == {200}


def test_an_original_that_is_no_local_file_is_sent_in_pieces(awaited):
    async def pieces():
        return [piece async for piece in download("A-1", picture).body_iterator]

    picture = b"\xff\xd8\xff" + bytes(3 << 20)
    sent = awaited(pieces())
    assert len(sent) > 1 and b"".join(sent) == picture
