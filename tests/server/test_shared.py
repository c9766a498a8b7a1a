from postgres import on_postgres


@on_postgres
def test_a_server_follows_a_shared_library_through_an_outage(
    serve, library, location, photos, postgres_server
):
    client = serve(address=location)
    library.index(photos)

    def search():
        return client.get("/api/search", params={"q": "dog"})

    found = search().json()
    assert len(found["hits"]) == 5
    postgres_server.stop()
    try:
        failed = search()
    finally:
        postgres_server.start()
    assert (failed.status_code, search().json()["hits"]) == (503, found["hits"])
    shown = [failed.text, client.log.read_text(), client.get("/metrics").text, client.get("/api/status").text]
    assert "Cannot connect" in shown[1] and "hunter2" not in "".join(shown)
