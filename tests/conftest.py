import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import pictures
import postgres
import pytest
import tiny

from babelens import Library
from babelens.demo import sample_folder


@pytest.fixture(scope="session")
def tiny_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session", autouse=True)
def user_cache(tiny_cache):
    """Keeps tiny models out of the user's cache, also in fixtures of wide scope. Gives the user's setting."""
    setting = os.environ.get("BABELENS_CACHE", "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BABELENS_CACHE", str(tiny_cache))
        patch.setenv("BABELENS_READ_TEXT", "none")  # To a tiny model, any picture may look like text.
        for name in ("BABELENS_LIBRARY", "BABELENS_DEVICE", "BABELENS_PACE"):
            patch.delenv(name, raising=False)
        yield setting


@pytest.fixture(autouse=True)
def home(request, user_cache, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("BABELENS_HOME", str(folder))
    if request.node.get_closest_marker("real"):
        monkeypatch.setenv("BABELENS_CACHE", user_cache)
    return folder


@pytest.fixture(scope="session")
def built(request, tmp_path_factory):
    """Model folders, kept between runs because importing transformers is slow. Copy one to change it."""
    recipe = hashlib.sha256(Path(tiny.__file__).read_bytes() + version("transformers").encode()).hexdigest()
    cache = getattr(request.config, "cache", None)
    kept = cache.mkdir(f"tiny-{recipe[:12]}") if cache else tmp_path_factory.mktemp("models")

    def build(name, write, seed):
        from filelock import FileLock

        from babelens.machine import replacing

        with FileLock(kept / "lock"):
            if not (kept / name).exists():
                with replacing(kept / name) as draft:
                    write(draft, seed)
        return (kept / name).resolve()

    return build


@pytest.fixture(scope="session")
def tiny_model(built):
    return built("siglip", tiny.write_siglip, 0)


@pytest.fixture(scope="session")
def other_model(built):
    return built("other-siglip", tiny.write_siglip, 1)


@pytest.fixture(scope="session")
def tiny_clip(built):
    return built("clip", tiny.write_clip, 0)


@pytest.fixture
def photos(tmp_path):
    """Distinct pictures: a.jpg (taken 2021-06-15), b.png, c.webp, trip/d.jpg (2023-12-31), trip/e.png."""
    folder = tmp_path.resolve() / "photos"
    dates = {"a.jpg": datetime(2021, 6, 15, 12), "trip/d.jpg": datetime(2023, 12, 31, 23, 59, 59)}
    for seed, name in enumerate(["a.jpg", "b.png", "c.webp", "trip/d.jpg", "trip/e.png"]):
        tiny.write_picture(folder / name, seed, exif=pictures.exif(taken=dates.get(name)))
    return folder


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        give_up = pytest.fail if os.environ.get("BABELENS_TEST_POSTGRES") else pytest.skip
        give_up("PostgreSQL with pgvector is not on the PATH.")
    pytest.importorskip("psycopg")
    server = postgres.Server()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def location(request, tmp_path, tiny_cache, monkeypatch):
    """Where `library` is: a folder, or under `postgres.on_both` also an empty database."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return tmp_path / "library"
    server = request.getfixturevalue("postgres_server")
    server.sql("DROP SCHEMA IF EXISTS babelens_library CASCADE")
    shutil.rmtree(tiny_cache / "libraries", ignore_errors=True)
    monkeypatch.setenv("PGPASSWORD", postgres.PASSWORD)  # So that `library.path` opens it too.
    return server.url()


@pytest.fixture
def library(location, tiny_model):
    """An empty library that uses the tiny model."""
    with Library(location, tiny_model) as opened:
        yield opened


@pytest.fixture(scope="session")
def demo_library(user_cache, tmp_path_factory):
    """The sample photos under the real model, for tests marked `real`. Do not change it."""
    folder = tmp_path_factory.mktemp("demo")
    with Library(folder / "library") as opened:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BABELENS_CACHE", user_cache)
            patch.setenv("BABELENS_HOME", str(folder))
            opened.index(sample_folder())
        yield opened


@pytest.fixture
def babelens():
    """Runs the real command, and checks its exit code unless `code` is None.

    The result has `stdout` and `stderr` as text, and with --json `records`. `env` adds to the environment.
    """

    def run(*args, code=0, env=None, **options):
        result = subprocess.run(
            [sys.executable, "-m", "babelens", *map(str, args)],
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env=os.environ | (env or {}),
            **options,
        )
        assert code in (None, result.returncode), result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        if "--json" in args:
            result.records = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


@pytest.fixture
def awaited():
    """`asyncio.run` on a thread of its own, since Playwright leaves a loop running on the main one."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda coroutine: thread.submit(asyncio.run, coroutine).result()
