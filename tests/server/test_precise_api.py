"""Precise search and histories, over HTTP."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from postgres import on_both

from babelens import Library


def hits(server, **params):
    asked = {"q": "a red car", "cutoff": False} | params
    return server.get("/api/search", params=asked).raise_for_status().json()["hits"]


def history(server, method, profile, **choices):
    return server.request(method, "/api/history", params={"profile": profile}, json=choices or None)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """That of the servers which `serve` starts."""
    monkeypatch.setenv("BABELENS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@on_both
def test_precise_hits_and_histories_are_the_librarys(serve, library, location, photos, home):
    library.index(photos)
    server = serve(address=location)
    assert {(hit["region"], len(hit["why"])) for hit in hits(server)} == {(None, 0)}
    first, *_, last = (hit["id"] for hit in hits(server, profile="anna"))
    hits(server, profile="anna", like=first)
    assert not (home / "history").exists()

    chosen = history(server, "POST", "anna", like=[last], unlike=[first]).json()
    assert chosen == {"choices": [{"id": first, "liked": False}, {"id": last, "liked": True}]}
    assert history(server, "GET", "anna").json() == chosen
    found = hits(server, precise=True, profile="anna")
    own = library.search("a red car", cutoff=False, precise=True, profile="anna")
    assert [hit["id"] for hit in found] == [hit.id for hit in own]
    assert [hit["why"] for hit in found] == [pytest.approx(hit.why, abs=1e-5) for hit in own]
    assert [hit["region"] for hit in found] == [hit.region and hit.region._asdict() for hit in own]
    assert any(hit["region"] for hit in found) and {"regions", "history"} <= found[0]["why"].keys()
    assert history(server, "DELETE", "anna").status_code == 204
    assert library.history("anna").choices() == {}

    reply = server.post(
        "/api/search?q=a red car&explain=true", content=(photos / "a.jpg").read_bytes()
    ).json()
    assert reply["explanation"]["attributes"] == [{"concept": "red", "of": "car"}]
    assert "regions" in reply["hits"][0]["why"]
    [tagged] = library.tag(["a", "b"], top=2, precise=True, items=[first])
    tags = server.get(f"/api/tags?id={first}&label=a&label=b&top=2&precise=true").json()["tags"]
    assert [tag["confidence"] for tag in tags] == pytest.approx([tag.confidence for tag in tagged.tags])


def test_restricted_readers_have_few_profiles_and_none_of_the_owners(serve, library, photos):
    library.index(photos)
    outside = library.browse(until="2021")[0].id
    library.history("anna").record({outside: True})
    server = serve(
        photos / "trip",
        prelude="from babelens.server import profiles; profiles.MAX_PROFILES = 2",
        BABELENS_READ_TOKEN="reading-token",
        BABELENS_WRITE_TOKEN="writing-token",
    )
    assert history(server, "GET", "anna").status_code == history(server, "DELETE", "anna").status_code == 401
    server.headers["Authorization"] = "Bearer reading-token"
    found = hits(server, precise=True, profile="anna")
    assert len(found) == 2 and "history" not in found[0]["why"]
    assert history(server, "GET", "anna").json() == {"choices": []}
    assert history(server, "POST", "anna", like=[outside]).status_code == 404
    assert server.get(f"/api/tags?id={outside}&precise=true").status_code == 404

    def add(*profiles):
        return [history(server, "POST", name, like=[found[0]["id"]]).status_code for name in profiles]

    assert add("anna", "ben", "cem", "anna", " ") == [200, 200, 409, 200, 422]
    assert "history" in hits(server, profile="anna")[0]["why"]
    for method in ("POST", "DELETE"):
        sent = server.request(method, "/api/history?profile=ben", headers={"Origin": "http://other.example"})
        assert sent.status_code == 403
    history(server, "DELETE", "anna")
    assert add("cem", "dana") == [200, 409]
    assert server.delete("/api/profiles").status_code == 403
    assert server.delete("/api/profiles", headers={"Authorization": "Bearer writing-token"}).is_success
    assert history(server, "GET", "ben").json() == {"choices": []}
    assert add("dana") == [200]
    assert library.history("anna").choices() == {outside: True}
    assert library.index_regions() == 3


def test_a_first_look_holds_up_nothing_else_and_withdrawn_ones_are_dropped(looking_closer):
    server = looking_closer

    def waiting(count):
        return lambda: f'babelens_jobs{{lane="precise"}} {count}.0' in server.get("/metrics").text

    with ThreadPoolExecutor(2) as pool:
        held = [pool.submit(hits, server, precise=True) for _ in range(2)]
        try:
            server.until(waiting(2))
            with socket.create_connection((server.base_url.host, server.base_url.port)) as leaving:
                leaving.sendall(b"GET /api/search?q=a&precise=true HTTP/1.1\r\nHost: localhost\r\n\r\n")
                server.until(waiting(3))
            server.until(waiting(2))
            assert len(hits(server, facets=3)) == len(hits(server, profile="anna")) == 5
            assert server.get("/healthz").is_success and not any(search.done() for search in held)
        finally:
            server.gate.touch()
    assert held[0].result() == held[1].result()


def test_imported_items_without_files_are_searched_precisely(serve, library, photos, tmp_path, tiny_model):
    with Library(tmp_path / "elsewhere", tiny_model) as elsewhere:
        elsewhere.index(photos)
        elsewhere.export(tmp_path / "all.parquet")
    photos.rename(tmp_path / "gone")
    library.import_(tmp_path / "all.parquet")
    server = serve()
    found = hits(server, precise=True, fold=True, facets=3)
    assert [hit["region"] for hit in found] == [None] * 5
    id = found[0]["id"]
    urls = ("items/", "tags?precise=true&id=", "search?explain=true&like=", "thumbnail?id=")
    assert [server.get(f"/api/{url}{id}").status_code for url in urls] == [200, 200, 200, 404]
