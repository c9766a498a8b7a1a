import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import tiny

from babelens import Library


def until(check):
    for _ in range(1200):
        if result := check():
            return result
        time.sleep(0.05)
    pytest.fail("It never came true.")


@contextmanager
def serving(library, model, *args, **env):
    """A client of a real `babelens serve`, with its `process` and what it `announced`."""
    command = ["serve", *args, "--port", 0, "--library", library, "--model", model, "--json"]
    log = library.with_suffix(".log")
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [sys.executable, "-m", "babelens", *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | {"BABELENS_HOME": str(library.with_name("home"))} | env,
        ) as process,
    ):
        try:
            announced = json.loads(process.stdout.readline() or pytest.fail(log.read_text()))
            with httpx2.Client(base_url=announced["url"], timeout=60, trust_env=False) as client:
                client.process, client.announced, client.log, client.until = process, announced, log, until
                until(lambda: client.get("/readyz").is_success)
                yield client
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture
def serve(tmp_path, tiny_model):
    """Starts a server on the library of the `library` fixture."""
    with ExitStack() as stack:
        yield lambda *args, **env: stack.enter_context(
            serving(tmp_path / "library", tiny_model, *args, **env)
        )


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny_model):
    """A local server with 70 photos, which a module's tests share."""
    base = tmp_path_factory.mktemp("served").resolve()
    for seed in range(70):
        tiny.write_picture(base / "photos" / f"{seed}.png", seed)
    with Library(base / "library", tiny_model) as library:
        library.index(base / "photos")
        with serving(library.path, tiny_model, "--max-upload", 1) as client:
            client.library, client.photos = library, base / "photos"
            yield client
