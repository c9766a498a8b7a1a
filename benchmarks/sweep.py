"""Milliseconds for each library call, command and endpoint, on a small library and on one 100 times as large.

python benchmarks/sweep.py PHOTOS SCRATCH [setup] [calls] [commands] [endpoints] [inputs]

It looks for what is slow or grows badly; the other benchmarks compare with peers. `inputs` are of kinds and
sizes that nothing was tuned on.
"""

import http.client
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pillow_heif
import pyarrow as pa
import pyarrow.parquet as pq
import stock
from indexing import enlarge
from libraries import blends, path_of
from PIL import Image
from serving import running

from babelens import Library
from babelens.text import corpus

PHOTOS, SCRATCH = (Path(name).resolve() for name in sys.argv[1:3])
SIZES = (1000, 100_000)
FOLDER, SAMPLES = SCRATCH / "photos", sorted(PHOTOS.iterdir())[:60]
FORMATS = {"heic": "HEIF", "png": "PNG", "webp": "WEBP", "avif": "AVIF", "tif": "TIFF"}
QUERIES = itertools.cycle(corpus.lines("queries"))


def setup():
    """Each library has a folder of real photos, and imported rows of which half are catalogue items."""
    FOLDER.mkdir(parents=True)
    for file in SAMPLES:
        shutil.copy(file, FOLDER)
    with Library(SCRATCH / "seed") as seed:
        seed.index(FOLDER)
        seed.index_regions()
        seed.export(SCRATCH / "seed.parquet")
        real = pq.read_table(SCRATCH / "seed.parquet")
        for size in SIZES:
            rows = {
                "path": [*map(path_of, range(size))],
                "vector": pa.FixedSizeListArray.from_arrays(
                    blends(np.stack(real["vector"].to_numpy()), size).ravel(), 768
                ),
                "id": [f"sku{n}" if n % 2 else None for n in range(size)],
                "attributes": [
                    json.dumps({"colour": n % 7, "price": n % 100}) if n % 2 else None for n in range(size)
                ],
            }
            pq.write_table(pa.table(rows, metadata=real.schema.metadata), SCRATCH / f"{size}.parquet")
            seed.backup(SCRATCH / str(size))
            with Library(SCRATCH / str(size)) as library:
                library.import_(SCRATCH / f"{size}.parquet")
                library.count_tags()
    pillow_heif.register_heif_opener()
    (camera,) = enlarge(SAMPLES, SCRATCH / "camera", (4000, 3000), 1)
    quick = {
        "heic": {"enc_params": {"preset": "ultrafast"}},
        "avif": {"speed": 10},
        "png": {"compress_level": 1},
    }
    for suffix, name in FORMATS.items():
        Image.open(camera).save(camera.with_suffix(f".{suffix}"), name, **quick.get(suffix, {}))
    for number in range(2000):
        (deep := SCRATCH.joinpath("deep", str(number % 20), *"d" * (number // 20))).mkdir(parents=True)
        shutil.copy(SAMPLES[0], deep)


def timed(action):
    """The best of up to three turns."""
    times = []
    while len(times) < 3 and sum(times) < 0.6:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def table(cases):
    """`cases` gives the actions for a library's folder."""
    times = [{name: timed(action) for name, action in cases(SCRATCH / str(size))} for size in SIZES]
    for name in times[0]:
        stock.report(name, **{str(size): found[name] for size, found in zip(SIZES, times, strict=True)})


def calls(folder):
    with Library(folder) as library, tempfile.TemporaryDirectory() as out:
        library.warm()
        photo, fresh = library.browse(1, folder=FOLDER)[0].id, (f"{out}/{n}" for n in itertools.count())
        vector = library.embed("dog")
        library.history("sweep").record({photo: True})
        yield from {
            "open": lambda: Library(folder).close(),
            "len": lambda: len(library),
            "search": lambda: library.search(next(QUERIES)),
            "search vector": lambda: library.search(vector=vector),
            "search image": lambda: library.search(image=SAMPLES[0]),
            "search like": lambda: library.search(like=photo),
            "search where": lambda: library.search(vector=vector, where="price<3", cutoff=False),
            "search folder": lambda: library.search(vector=vector, folder=FOLDER, cutoff=False),
            "search tags": lambda: library.search(vector=vector, tags="animal", cutoff=False),
            "search fold": lambda: library.search(vector=vector, fold=True, cutoff=False),
            "search 1000": lambda: library.search(vector=vector, limit=1000, cutoff=False),
            "search precise": lambda: library.search(next(QUERIES), precise=True),
            "search profile": lambda: library.search(vector=vector, profile="sweep", cutoff=False),
            "search_many 50": lambda: library.search_many(itertools.islice(QUERIES, 50)),
            "explain": lambda: library.explain(next(QUERIES)),
            "embed": lambda: library.embed(next(QUERIES)),
            "tag": lambda: list(library.tag()),
            "tag labels": lambda: list(library.tag(["dog", "cat"])),
            "tag one": lambda: list(library.tag(items=[photo])),
            "tag_image": lambda: library.tag_image(SAMPLES[0]),
            "count_tags": library.count_tags,
            "translate_tags": lambda: list(library.translate_tags("de", folder=FOLDER)),
            "describe": lambda: library.describe(SAMPLES[0], ["a dog", "a fish"]),
            "duplicates": library.duplicates,
            "item": lambda: library.item(photo),
            "browse": library.browse,
            "browse where": lambda: library.browse(where="price=3"),
            "count": library.count,
            "thumbnail": lambda: library.thumbnail(photo),
            "catalogue update": lambda: library.catalogue.update("sku1", {"stock": time.time()}),
            "status": library.status,
            "index unchanged": lambda: library.index(FOLDER),
            "index_regions unchanged": library.index_regions,
            "export": lambda: library.export(f"{next(fresh)}.parquet"),
            "import unchanged": lambda: library.import_(folder.with_suffix(".parquet")),
            "backup": lambda: library.backup(next(fresh)),
        }.items()
        library.history("sweep").erase()


def commands(folder):
    lines = [
        ["search", "dog"],
        ["search", "雪の中の犬"],
        ["search", "dog", "--precise"],
        ["search", "--image", SAMPLES[0]],
    ]
    lines += [
        ["index", FOLDER],
        ["tag", FOLDER],
        ["tag", "--count"],
        ["status"],
        ["history", "sweep"],
        ["packs", "list"],
    ]
    for line in lines:
        command = [sys.executable, "-m", "babelens", *line, "--library", folder]
        name = " ".join(word for word in line if isinstance(word, str))
        yield (
            f"babelens {name}",
            lambda command=command: subprocess.run(command, check=True, capture_output=True),
        )


def endpoints(folder):
    image = SAMPLES[0].read_bytes()
    with Library(folder) as library:
        photo = quote(library.browse(1, folder=FOLDER)[0].id)
    with running("-m", "babelens", "serve", "--library", folder, "--port") as (port, _):
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def ask(method, target, body=None):
            kind = "application/json" if isinstance(body, dict) else "image/jpeg"
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(
                method, target.format(q=quote(next(QUERIES)), id=photo), data, {"Content-Type": kind}
            )
            reply = connection.getresponse()
            assert (reply.read(), reply.status < 300)[1], (target, reply.status)

        targets = [
            "/",
            "/healthz",
            "/metrics",
            "/api/status",
            "/api/items",
            "/api/items?facets=12",
            "/api/items/sku1",
        ]
        targets += [
            f"/api/search?q={{q}}{more}"
            for more in ("", "&facets=12&cutoff=false", "&precise=true", "&tag=animal")
        ]
        targets += ["/api/thumbnail?id={id}", "/api/tags?id={id}", "/api/history?profile=sweep"]
        requests = [("GET", target) for target in targets]
        requests += [("POST", f"/api/{path}", image) for path in ("search", "tags", "embeddings/image")]
        requests += [("POST", "/api/embeddings/texts", {"texts": ["a dog"]})]
        for request in requests:
            yield " ".join(request[:2]), lambda request=request: ask(*request)


def inputs():
    pillow_heif.register_heif_opener()
    with Library(SCRATCH / str(SIZES[0])) as library, tempfile.TemporaryDirectory() as out:
        library.warm()
        stock.embed_image(SAMPLES[0])
        for file in sorted((SCRATCH / "camera").iterdir()):
            ours, plain = (
                timed(lambda f=f, file=file: f(file))
                for f in (lambda x: library.embed(images=x), stock.embed_image)
            )
            stock.report(f"12 MP {file.suffix}", stock=plain, babelens=ours)
        for lang in ("en", "ja"):
            text = " ".join(corpus.lines(f"sentences/{lang}"))[:2000]
            stock.report(f"2,000 characters, {lang}", search=timed(lambda text=text: library.search(text)))
        for count in (50, 500):
            labels = list(itertools.islice(QUERIES, count))
            turns = {
                turn: timed(lambda labels=labels: list(library.tag(labels))) for turn in ("first", "again")
            }
            stock.report(f"{count} labels", **turns)
        with Library(f"{out}/deep") as deep:
            turns = {turn: timed(lambda: deep.index(SCRATCH / "deep")) for turn in ("first", "again")}
            stock.report("2,000 folders, up to 100 deep", **turns)


if __name__ == "__main__":
    for part in sys.argv[3:] or ["setup", "calls", "commands", "endpoints", "inputs"]:
        globals()[part]() if part in ("setup", "inputs") else table(globals()[part])
