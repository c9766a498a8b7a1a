import base64
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from io import BytesIO

import numpy as np
import pictures
import pytest
import tiny
from PIL import Image


def png(seed):
    return pictures.encode(tiny.picture(seed), "PNG")


def product(seed, **attributes):
    return {"images": [base64.b64encode(png(seed)).decode()], "attributes": attributes}


def search(server, **params):
    return server.get("/api/search", params={"cutoff": False} | params).raise_for_status().json()["hits"]


def test_search_gives_the_librarys_hits(server):
    hits = server.library.search("ein Hund", limit=5, offset=2, cutoff=False)
    found = search(server, q="ein Hund", limit=5, offset=2)
    assert [(hit["path"], hit["score"]) for hit in found] == [(str(hit.path), hit.score) for hit in hits]


def test_terms_carry_weights(server):
    a, b = (item.id for item in server.library.browse(2))
    hits = server.library.search({"x^2": 1, "sea": 0.5}, like={a: 2, b: -1}, without="cat", cutoff=False)
    found = search(server, q="x^2", also="sea^0.5", like=f"{a}^2", unlike=b, without="cat")
    assert [hit["score"] for hit in found] == pytest.approx([hit.score for hit in hits])


def test_an_upload_is_searched_tagged_and_embedded(server):
    assert server.post("/api/search", content=png(3)).json()["hits"][0]["path"].endswith("3.png")
    tags = server.post("/api/tags?label=Hund&label=猫&top=2", content=png(3)).json()["tags"]
    assert {tag["label"] for tag in tags} == {"Hund", "猫"}
    vectors = server.post("/api/embeddings/image", content=png(3)).json()["vectors"]
    assert np.allclose(vectors, server.library.embed(images=png(3)), atol=1e-5)
    vectors = server.post("/api/embeddings/texts", json={"texts": ["a", "b"]}).json()["vectors"]
    assert np.allclose(vectors, server.library.embed(["a", "b"]), atol=1e-5)


def test_facets_count_the_best_hits_and_leave_the_page_alone(server):
    asked = {"q": "dog", "limit": 3, "offset": 4, "cutoff": False}
    found = server.get("/api/search", params=asked | {"facets": 5, "tag_lang": "de"}).json()
    assert found["hits"] == search(server, **asked)
    counts = server.library.count_tags(lang="de")[:5]
    assert [facet["count"] for facet in found["facets"]] == [count.count for count in counts]


def test_the_life_of_a_catalogue_item(server):
    url = "/api/items/A%2F17%20%C3%A9"
    assert server.put(url, json=product(100, price=60, new=True)).json()["added"] == 1
    assert search(server, q="shoe", where="price<50") == []
    report = server.patch(url, json={"attributes": {"price": 40}}).json()
    assert (report["updated"], report["embedded"]) == (1, 0)
    [hit] = search(server, q="shoe", where="price<50")
    assert (hit["id"], hit["attributes"]) == ("A/17 é", {"price": 40, "new": True})
    assert server.get("/api/thumbnail", params={"id": hit["id"]}).is_success
    assert server.delete(url).json()["removed"] == 1
    assert server.get("/api/thumbnail", params={"id": hit["id"]}).status_code == 404
    assert server.get(url).status_code == server.delete(url).status_code == 404


def test_bulk_writes_account_for_every_item(server):
    items = [{"id": "a"} | product(101), {"id": "b"} | product(102), {"id": "c", "images": ["AAAA"]}]
    report = server.post("/api/items", json={"items": items}).json()
    assert (report["added"], [skip["id"] for skip in report["skipped"]]) == (2, ["c"])
    changes = [{"id": id, "attributes": {"stock": 0}} for id in "abc"]
    report = server.patch("/api/items", json={"items": changes}).json()
    assert (report["updated"], len(report["skipped"])) == (2, 1)
    assert server.post("/api/deletions", json={"ids": ["a", "b"]}).json()["removed"] == 2


def test_a_catalogue_image_is_never_a_path(server):
    for name in (str(server.photos / "1.png"), f"{server.base_url}healthz"):
        for image in (name, base64.b64encode(name.encode()).decode()):
            assert server.put("/api/items/x", json={"images": [image]}).status_code in (400, 422)


@pytest.mark.parametrize(
    ("method", "url", "body", "status"),
    [
        ("GET", "/api/search?q=", None, 400),
        ("GET", "/api/search?q=a&limit=1001", None, 422),
        ("GET", "/api/search?q=a&colour=red", None, 422),
        ("GET", "/api/search?q=a&since=May", None, 400),
        ("GET", "/api/search?like=nothing", None, 404),
        pytest.param("GET", f"/api/search?q={'a' * 2001}", None, 422, id="long"),
        pytest.param("GET", f"/api/search?{'also=a&' * 501}", None, 414, id="many"),
        ("POST", "/api/search", b"", 400),
        pytest.param("POST", "/api/search", png(1)[:60], 400, id="cut"),
        ("PATCH", "/api/items/x", b'{"attributes": {"price": NaN}}', 400),
        ("PATCH", "/api/items/x", b'{"attributes": NaN}', 422),
        ("POST", "/api/deletions", b'{"ids": ["a", "b"', 422),
        ("POST", "/api/deletions", b'{"ids": ["\\ud800"]}', 422),
    ],
)
def test_bad_requests_are_explained(server, method, url, body, status):
    reply = server.request(method, url, content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, list(reply.json())) == (status, ["error"])


@pytest.mark.parametrize("url", ["/api/search", "/api/items"])
def test_a_large_body_is_refused_whether_declared_or_chunked(server, url):
    assert server.post(url, content=bytes(2 << 20)).status_code == 413
    assert server.post(url, content=(bytes(1 << 16) for _ in range(32))).status_code == 413


def test_too_many_pixels_are_refused(server):
    reply = server.post("/api/search", content=pictures.encode(Image.new("1", (11_000, 11_000)), "PNG"))
    assert reply.status_code == 413


def test_32_clients_at_once_are_all_answered(server):
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(lambda n: search(server, q=f"dog {n}"), range(64)))


def test_metric_labels_do_not_come_from_requests(server):
    for url in ("/stray", "/api/items/stray", "/api/search?q=stray"):
        server.get(url)
    text = server.get("/metrics").text
    assert 'babelens_requests_total{operation="search",status="200"}' in text
    assert "stray" not in text


def test_it_follows_what_another_process_indexes(serve, library, photos):
    server = serve()
    assert search(server, q="dog") == []
    library.index(photos)
    assert len(search(server, q="dog")) == server.get("/api/status").json()["items"] == 5

    url = f"/api/thumbnail?id={server.get('/api/items?until=2021').json()['items'][0]['id']}"
    first = server.get(url)
    assert not Image.open(BytesIO(first.content)).getexif()
    again = {"If-None-Match": first.headers["ETag"]}
    assert server.get(url, headers=again).status_code == 304
    tiny.write_picture(photos / "a.jpg", 99)
    assert server.get(url, headers=again).content not in (b"", first.content)

    if sys.platform == "linux":
        odd = tiny.write_picture(photos / os.fsdecode(b"caf\xe9.png"), 50)
        library.index(photos)
        assert str(odd) in [hit["path"] for hit in search(server, q="dog")]
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait() == 0


def test_heic_and_raw_thumbnails_are_upright_and_bare(serve, library, tmp_path):
    (folder := tmp_path / "camera").mkdir()
    lying, taken = pictures.quadrants().transpose(Image.Transpose.ROTATE_90), datetime(2020, 1, 2)
    pictures.write_dng(folder / "a.dng", lying, orientation=6, taken=taken)
    (folder / "b.heic").write_bytes(pictures.encode(lying, "HEIF", exif=pictures.exif(6, taken)))
    assert library.index(folder).added == 2
    server = serve()
    for item in library.browse():
        jpeg = server.get("/api/thumbnail", params={"id": item.id}).content
        image = Image.open(BytesIO(jpeg))
        assert (image.format, item.taken) == ("JPEG", taken)
        assert b"Exif" not in jpeg and b"2020:01" not in jpeg
        corners = np.asarray(image.resize((2, 2), Image.Resampling.NEAREST)).reshape(4, 3)
        assert np.allclose(corners, pictures.COLOURS, atol=40), item.path


def test_prepare_leaves_a_compiled_model(babelens, tiny_model, tmp_path):
    babelens("prepare", "--model", tiny_model, env={"BABELENS_CACHE": str(tmp_path)})
    assert list(tmp_path.rglob("*.onnx"))
