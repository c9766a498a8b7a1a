"""What `sweep.py` times. Each part gives names and actions for one library's folder."""

import base64
import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import httpx2
import stock
from indexing import enlarge
from serving import running

import babelens
from babelens import Library
from babelens.cli import SECTIONS
from babelens.text import corpus

QUERIES = itertools.cycle(corpus.lines("queries"))
FOREIGN = itertools.cycle(itertools.chain(*zip(*corpus.parallel_sentences().values(), strict=True)))
NUMBERS = itertools.count()

CALLS_LEFT_OUT = {"close", "model", "watch", "trash_copies"}
"""The last two never return, and fill the system's trash."""
COMMANDS_LEFT_OUT = {"serve", "demo", "learn", "train", "fit", "eval", "curate", "augment"}
"""`endpoints` starts the first. The others do not work on a library, and most have their own benchmark."""


def tell_missing(known, timed):
    """So that what is added to the product does not go untimed for long."""
    if missing := sorted(set(known) - set(timed)):
        stock.report("not timed", names=missing)


def photos_of(library):
    """The folder of real photos, and the id and the file of one."""
    folder = library.path.parent / "photos"
    item = library.browse(1, folder=folder, types="jpeg")[0]
    return folder, item.id, item.path


def write_table(file, image):
    """A thousand catalogue items, whose stock differs from that of the last such table."""
    stock_count = next(NUMBERS)
    file.write_text("id,image,stock\n" + "".join(f"new{n},{image},{stock_count}\n" for n in range(1000)))
    return file


def drain(results):
    deque(results, 0)


def calls(folder):
    with Library(folder) as library, tempfile.TemporaryDirectory() as out:
        library.warm()
        photos, photo, file = photos_of(library)
        fresh = (Path(out, str(number)) for number in NUMBERS)
        catalogue, model = library.catalogue, babelens.load_model()
        nearest = partial(library.search, vector=library.embed("dog"), cutoff=False)
        table = partial(write_table, Path(out, "table.csv"), file)
        library.history("sweep").record({photo: True})
        cases = {
            "open": lambda: Library(folder).close(),
            "len": lambda: len(library),
            "revision": lambda: library.revision,
            "folders": lambda: library.folders,
            "warm": library.warm,
            "search": lambda: library.search(next(QUERIES)),
            "search foreign": lambda: library.search(next(FOREIGN)),
            "search place and year": lambda: library.search(f"{next(QUERIES)} in Kyoto 2021"),
            "search place alone": lambda: library.search("Japan"),
            "search person": lambda: library.search("Ada 3 at the beach"),
            "search keyword": lambda: library.search("dog"),
            "search negated": lambda: library.search("street without people"),
            "search sorted": lambda: library.search("a dog running", sort="newest"),
            "search sorted by price": lambda: library.search("a dog running", sort="-price"),
            "search all hits": lambda: library.search("a dog running", limit=0),
            "search facets": lambda: library.search("a dog running").facets(),
            "search filter alone": lambda: library.search(rating=4),
            "search vector": nearest,
            "search image": lambda: library.search(image=file),
            "search like": lambda: library.search(like=photo),
            "search where": lambda: nearest(where="price<3"),
            "search folder": lambda: nearest(folder=photos),
            "search tags": lambda: nearest(tags="animal"),
            "search since": lambda: nearest(since=f"{2006 + next(NUMBERS) % 15}"),
            "search fold": lambda: nearest(fold=True),
            "search 1000": lambda: nearest(limit=1000),
            "search precise": lambda: library.search(next(QUERIES), precise=True),
            "search profile": lambda: nearest(profile="sweep"),
            "search_many 10": lambda: library.search_many(itertools.islice(QUERIES, 10)),
            "suggest": lambda: library.suggest("a"),
            "explain": lambda: library.explain(next(QUERIES)),
            "embed": lambda: library.embed(next(QUERIES)),
            "load_model texts": lambda: model.embed_texts([next(QUERIES)]),
            "load_model images": lambda: model.embed_images([file]),
            "history": lambda: library.history("sweep").choices(),
            "tag all": lambda: drain(library.tag()),
            "tag labels": lambda: drain(library.tag(["dog", "cat"])),
            "tag one": lambda: drain(library.tag(items=[photo])),
            "tag_image": lambda: library.tag_image(file),
            "count_tags": library.count_tags,
            "translate_tags": lambda: drain(library.translate_tags("de", folder=photos)),
            "describe": lambda: library.describe(file, ["a dog", "a fish"]),
            "duplicates": library.duplicates,
            "make_album": lambda: library.make_album(library.browse(folder=photos), next(fresh)),
            "item": lambda: library.item(photo),
            "facts": lambda: library.facts(photo),
            "dimensions": lambda: library.dimensions(photo),
            "original": lambda: library.original(photo),
            "thumbnail": lambda: library.thumbnail(photo),
            "browse": library.browse,
            "browse where": lambda: library.browse(where="price=3"),
            "browse place": lambda: library.browse(place="Japan"),
            "ids": library.ids,
            "count": library.count,
            "catalogue load 1000": lambda: catalogue.load(table()),
            "catalogue update_from 1000": lambda: catalogue.update_from(table()),
            "catalogue put": lambda: catalogue.put("new0", file, {"stock": next(NUMBERS)}),
            "catalogue get": lambda: catalogue.get("sku1"),
            "catalogue update": lambda: catalogue.update("sku1", {"stock": next(NUMBERS)}),
            "catalogue delete": lambda: catalogue.delete(f"new{next(NUMBERS) % 1000}"),
            "status": library.status,
            "index unchanged": lambda: library.index(photos),
            "index_regions unchanged": library.index_regions,
            "export": lambda: library.export(f"{next(fresh)}.parquet"),
            "import_ unchanged": lambda: library.import_(folder.with_suffix(".parquet")),
            "backup": lambda: library.backup(next(fresh)),
            "relocate and back": lambda: there_and_back(library.relocate, photos),
            "prune": library.prune,
            "forget a small folder": lambda: library.forget(indexed_copy(library, file, next(fresh))),
        }
        public = {name for name in vars(Library) if not name.startswith("_")}
        tell_missing(public - CALLS_LEFT_OUT, [name.split()[0] for name in cases])
        yield from cases.items()
        library.history("sweep").erase()


def there_and_back(relocate, folder):
    moved = folder.rename(folder.with_name("moved"))
    relocate(folder, moved)
    relocate(moved, moved.rename(folder))


def indexed_copy(library, file, folder):
    folder.mkdir()
    shutil.copy(file, folder)
    library.index(folder)
    return folder


def commands(folder):
    def run(*words):
        command = [sys.executable, "-m", "babelens", *words, "--library", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    with Library(folder) as library, tempfile.TemporaryDirectory() as out:
        photos, _, file = photos_of(library)
        fresh = (Path(out, str(number)) for number in NUMBERS)
        table = partial(write_table, Path(out, "table.csv"), file)
        cases = {
            "search": lambda: run("search", next(QUERIES)),
            "search foreign": lambda: run("search", next(FOREIGN)),
            "search place and year": lambda: run("search", "pizza in Kyoto 2021 without people"),
            "search --facets": lambda: run("search", "dog", "--facets"),
            "search --precise": lambda: run("search", "dog", "--precise"),
            "search --image": lambda: run("search", "--image", file),
            "tag all": lambda: run("tag"),
            "tag folder": lambda: run("tag", photos),
            "tag --count": lambda: run("tag", "--count"),
            "describe": lambda: run("describe", file, "--caption", "a dog"),
            "duplicates": lambda: run("duplicates"),
            "history": lambda: run("history", "sweep"),
            "index unchanged": lambda: run("index", photos),
            "catalogue load 1000": lambda: run("catalogue", "load", table()),
            "import unchanged": lambda: run("import", folder.with_suffix(".parquet")),
            "status": lambda: run("status"),
            "export": lambda: run("export", f"{next(fresh)}.parquet"),
            "backup": lambda: run("backup", next(fresh)),
            "relocate and back": lambda: there_and_back(partial(run, "relocate"), photos),
            "forget a small folder": lambda: run("forget", indexed_copy(library, file, next(fresh))),
            "prune": lambda: run("prune"),
            "languages": lambda: run("languages"),
            "packs list": lambda: run("packs", "list"),
            "prepare": lambda: run("prepare"),
        }
        known = {name for section in SECTIONS.values() for name in section}
        tell_missing(known - COMMANDS_LEFT_OUT, [name.split()[0] for name in cases])
        yield from cases.items()


def endpoints(folder):
    with Library(folder) as library:
        _, photo, file = photos_of(library)
        vector = library.embed("dog").ravel().tolist()
    image = {"content": file.read_bytes(), "headers": {"Content-Type": "image/jpeg"}}
    item = {"images": [base64.b64encode(image["content"]).decode()], "attributes": {"stock": 1}}
    changes = [{"id": f"sku{n}", "attributes": {"stock": 1}} for n in range(1, 1000, 2)]
    searches = ("", "&facets=12", "&counts=8&total=true", "&sort=newest", "&precise=true", "&tag=animal")
    requests = {
        **{f"GET {path}": {} for path in ("/", "/healthz", "/readyz", "/metrics", "/api/status")},
        **{f"GET /api/search?q={{q}}{more}": {} for more in searches},
        **{f"GET /api/items{more}": {} for more in ("", "?facets=12", "?counts=8&total=true", "/sku1")},
        **{f"GET /api/{path}?id={photo}": {} for path in ("thumbnail", "tags", "facts", "original")},
        **{f"GET /api/{path}": {} for path in ("suggestions?q=a", "skipped", "duplicates")},
        **{f"POST /api/{path}": image for path in ("search", "tags", "embeddings/image")},
        "POST /api/search/vector": {"json": {"vector": vector}},
        "POST /api/embeddings/texts": {"json": {"texts": ["a dog"]}},
        "POST /v1/embeddings": {"json": {"model": "babelens", "input": "a dog"}},
        "POST /api/archive": {"data": {"id": photo}},
        "POST /api/history?profile=sweep": {"json": {"like": [photo]}},
        "GET /api/history?profile=sweep": {},
        "DELETE /api/history?profile=sweep": {},
        "DELETE /api/profiles": {},
        "PUT /api/items/put": {"json": item},
        "PATCH /api/items/sku1": {"json": {"attributes": {"stock": 2}}},
        "DELETE /api/items/{put}": {},
        "POST /api/items": {"json": {"items": [{"id": f"posted{n}", **item} for n in range(10)]}},
        "PATCH /api/items": {"json": {"items": changes}},
        "POST /api/deletions": {"json": {"ids": [f"posted{n}" for n in range(10)]}},
        "POST /api/session": {},
        "DELETE /api/session": {},
    }
    with serving("--library", folder) as client:

        def ask(request, **content):
            if "{put}" in request:
                ask("PUT /api/items/put", json={"images": []})
            client.request(
                *request.format(q=quote(next(QUERIES)), put="put").split(), **content
            ).raise_for_status()

        paths = client.get("/openapi.json").json()["paths"]
        known = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
        tell_missing(known, [re.sub(r"\?.*", "", re.sub("items/.+", "items/{id}", one)) for one in requests])
        for request, content in requests.items():
            yield request, partial(ask, request, **content)


@contextmanager
def serving(*options):
    os.environ["BABELENS_WRITE_TOKEN"] = token = secrets.token_hex()
    with (
        running("-m", "babelens", "serve", *options, "--port") as (port, _),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client,
    ):
        client.headers["Authorization"] = f"Bearer {token}"
        yield client


def inputs(folder):
    """Of kinds and sizes that nothing was tuned on, and the service for Immich, which has no library."""
    with Library(folder) as library, tempfile.TemporaryDirectory() as out:
        library.warm()
        _, _, file = photos_of(library)
        for suffix in ("jpg", "tif", "webp", "avif"):
            (camera,) = enlarge([file], Path(out, suffix), (4000, 3000), 1, suffix)
            yield f"12 MP {suffix}", partial(library.embed, images=camera)
        for lang in ("en", "ja", "th"):
            text = " ".join(corpus.lines(f"sentences/{lang}"))[:2000]
            yield f"2,000 characters of {lang}", partial(library.search, text)
        yield "50 labels", lambda: drain(library.tag(list(itertools.islice(QUERIES, 50))))
        linked = shutil.copyfile(file, Path(out, "photo.jpg"))
        for number in range(2000):
            (deep := Path(out, "deep", str(number % 20), *"d" * (number // 20))).mkdir(parents=True)
            (deep / "photo.jpg").hardlink_to(linked)
        with Library(Path(out, "library")) as nested:
            for turn in ("first", "again"):
                yield f"2,000 folders, up to 100 deep, {turn}", partial(nested.index, Path(out, "deep"))
    with serving("--immich") as client:

        def predict(part, **content):
            entries = json.dumps({"clip": {part: {"modelName": "ViT-B-16-SigLIP2__webli"}}})
            client.post("/predict", files={"entries": (None, entries), **content}).raise_for_status()

        yield "Immich's text", lambda: predict("textual", text=(None, next(QUERIES)))
        yield "Immich's image", lambda: predict("visual", image=file.read_bytes())
