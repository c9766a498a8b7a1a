import asyncio
import threading

import pytest
import tiny
from starlette.exceptions import HTTPException

from babelens.errors import BadInput
from babelens.server.settings import ServerSettings, secret
from babelens.server.workers import WorkerPool


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_other_sites_and_unannounced_proxies_are_refused(server, headers):
    assert server.post("/api/deletions", json={"ids": []}, headers=headers).status_code == 403
    assert server.get("/api/thumbnail?id=x", headers=headers).status_code == 403


def test_a_link_from_another_site_opens_the_page(server):
    reply = server.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert reply.is_success
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_files_are_not_served_by_path(server):
    path = server.photos / "1.png"
    for url in (f"/api/thumbnail?id={path}", f"/api/items/{path}", "/page/%2e%2e/app.py"):
        assert server.get(url).status_code == 404


def test_tokens_behind_a_proxy(serve, library, photos, tmp_path, tiny_model):
    library.index(photos)
    server = serve("--allow-host", "photos.example", BABELENS_READ_TOKEN="reading-token")
    server.headers.update({"Host": "photos.example", "X-Forwarded-For": "192.0.2.1"})
    read, write = bearer("reading-token"), bearer(server.announced["write_token"])

    def codes(headers):
        writing = server.post("/api/deletions", json={"ids": []}, headers=headers)
        return server.get("/metrics", headers=headers).status_code, writing.status_code

    assert codes({}) == codes(bearer("wrong")) == codes({"Authorization": b"Bearer \xff"}) == (401, 401)
    assert (codes(read), codes(write)) == ((200, 403), (200, 200))
    cookie = server.post("/api/session", headers=write).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert codes({"Cookie": cookie.partition(";")[0]}) == (200, 403)
    for url in ("/api/status", "/api/items", "/api/search?q=a&cutoff=0&fold=1"):
        text = server.get(url, headers=read).raise_for_status().text
        assert str(tmp_path) not in text
        assert str(tiny_model) not in text
    assert "reading-token" not in f"{server.announced}{server.log.read_text()}{cookie}"


def test_a_folder_confines_every_endpoint(serve, library, photos, tmp_path):
    private = tiny.write_picture(tmp_path / "private" / "secret.png", 9)
    (private.parent / "copy.jpg").write_bytes((photos / "trip/d.jpg").read_bytes())
    (private.parent / "broken.jpg").write_bytes(b"no")
    library.index(private.parent)
    library.catalogue.put("sku", private.read_bytes(), {"margin": 1})
    outside = [item.id for item in library.browse() if item.path.name != "copy.jpg"]
    server = serve(photos, BABELENS_READ_TOKEN="reading-token", BABELENS_WRITE_TOKEN="writing-token")
    server.headers.update(bearer("writing-token"))
    server.until(lambda: not server.get("/api/status").json()["indexing"])

    status = server.get("/api/status").json()
    assert (status["items"], status["skipped"], status["folder"]) == (5, 0, "photos")
    found = server.get("/api/search?q=a&cutoff=0&facets=100").json()
    paths = sorted(path for hit in found["hits"] for path in hit["paths"])
    assert paths == ["a.jpg", "b.png", "c.webp", "trip/d.jpg", "trip/e.png"]
    assert all(facet["count"] <= 5 for facet in found["facets"])
    assert len(server.get("/api/items").json()["items"]) == 5
    for id in outside:
        for url in (
            "items/",
            "thumbnail?id=",
            "tags?id=",
            "facts?id=",
            "original?id=",
            "search?like=",
            "search?q=a&unlike=",
        ):
            assert server.get(f"/api/{url}{id}").status_code == 404
    assert "margin" not in server.get("/api/items?where=marg=1").text
    assert server.delete("/api/items/sku").status_code == 403
    assert server.patch("/api/items/sku", json={"attributes": {}}).status_code == 403


def test_attributes_outside_the_folder_look_like_none_at_all(serve, library, photos, tmp_path):
    private = tiny.write_picture(tmp_path / "private" / "secret.png", 9)
    library.catalogue.put("shown", [private, photos / "a.jpg"], {"colour": "red", "size": "XL"})
    server = serve(photos)
    tests = ("margin=1", "margin!=1", "margin=", "margin<5", "marg=1", "size<50", "color=red")

    def replies():
        asked = [server.get("/api/items", params={"where": test}) for test in tests]
        return [(reply.status_code, reply.text) for reply in asked]

    before = replies()
    library.catalogue.put("hidden", private, {"margin": 1, "size": 42})
    assert replies() == before
    assert "Try colour" in before[-1][1]
    [item] = server.get("/api/items?where=colour=red").json()["items"]
    assert item["paths"] == [str(photos / "a.jpg")]


def test_errors_about_lost_files_show_no_paths(serve, library, photos, tmp_path):
    library.index(photos)
    library.catalogue.put("sku", photos / "a.jpg")
    (photos / "a.jpg").unlink()
    (photos / "b.png").write_bytes(b"no")
    server = serve(BABELENS_READ_TOKEN="reading-token")
    server.headers.update(bearer("reading-token"))
    for item in library.browse():
        for url in ("items/", "thumbnail?id=", "tags?label=a&id=", "search?like="):
            assert str(tmp_path) not in server.get(f"/api/{url}{item.id}").text


def test_any_address_but_loopback_gets_two_tokens():
    assert ServerSettings("::1").with_tokens().read_token is None
    for settings in (
        ServerSettings("0.0.0.0"),
        ServerSettings(""),
        ServerSettings(allowed_hosts=("photos.example",)),
    ):
        made = settings.with_tokens()
        assert len({made.read_token, made.write_token, None}) == 3
        assert made.read_token not in repr(made)
    with pytest.raises(BadInput, match="the same"):
        ServerSettings(read_token="one-token", write_token="one-token")


def test_a_token_file_may_have_a_byte_order_mark_but_not_be_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN_FILE", str(file := tmp_path / "token"))
    file.write_text("reading-token\r\n", "utf-8-sig")
    assert secret("TOKEN") == "reading-token"
    file.write_text("\n")
    with pytest.raises(BadInput, match="is empty"):
        secret("TOKEN")


def test_a_full_pool_refuses_and_recovers(awaited):
    async def overload():
        pool, gate = WorkerPool(workers=1, waiting=1), threading.Event()
        held = asyncio.gather(pool.run(gate.wait), pool.run(gate.wait))
        await asyncio.sleep(0)
        try:
            with pytest.raises(HTTPException, match="503"):
                await pool.run(int)
        finally:
            gate.set()
        await held
        return await pool.run(int)

    assert awaited(overload()) == 0
