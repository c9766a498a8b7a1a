import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import write_picture

from babelens.demo import sample_folder

COMMAND = [sys.executable, "-m", "babelens"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def indexed(library, photos, monkeypatch):
    library.index(photos)
    monkeypatch.setenv("BABELENS_LIBRARY", str(library.path))
    return library


def test_index_reports_as_json_and_fills_the_default_library(babelens, photos, tiny_model, home):
    (photos / "bad.jpg").write_bytes(b"no picture")
    result = babelens("index", photos, "--model", tiny_model, "--exclude", "*.webp", "--json")
    (summary,) = result.records
    counts = {"added": 4, "updated": 0, "moved": 0, "removed": 0, "unchanged": 0, "embedded": 4}
    assert counts.items() <= summary.items()
    assert [skip["path"] for skip in summary["skipped"] if skip["reason"]] == [str(photos / "bad.jpg")]
    assert "bad.jpg" in result.stderr
    status = babelens("status").stdout
    assert all(text in status for text in (str(home), "4 images", "*.webp", "bad.jpg"))


def test_a_pipe_gets_only_paths_from_the_folder_just_indexed(babelens, indexed, photos):
    write_picture(photos / "trip/two\nlines.png", 10)
    result = babelens("search", "dog", photos / "trip")
    names = ["d.jpg", "e.png", "two\\nlines.png"]
    assert sorted(result.stdout.splitlines()) == [f"{photos}/trip/{name}" for name in names]
    assert "1 added" in result.stderr
    nearest = babelens("search", "--image", photos / "trip/two\nlines.png", "-n", 1, "-0")
    assert nearest.stdout == f"{photos}/trip/two\nlines.png\0"


def test_a_terminal_gets_relevance_dates_and_copies(indexed, photos):
    pty = pytest.importorskip("pty")
    shutil.copy(photos / "a.jpg", photos / "copy\x1b.jpg")
    screen, terminal = pty.openpty()
    subprocess.run(
        [*COMMAND, "search", "--image", photos / "a.jpg", photos, "-n1"], stdout=terminal, check=True
    )
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as output:
        shown = output.read(4096).decode()
    assert re.fullmatch(r" *\d+%  \S+/a\.jpg  \(2021-06-15\)\s+=  \S+/copy\\x1b\.jpg\s+", shown)


def test_terms_weights_and_filters_reach_the_search(babelens, indexed):
    options = ["--and", "sky^0.5", "--not", "cat", "--type", "jpg", "--since", "2022", "--json"]
    (record,) = babelens("search", "dog^2", *options).records
    (hit,) = indexed.search({"dog": 2, "sky": 0.5}, without="cat", since="2022")
    assert record["score"] == pytest.approx(hit.score, abs=1e-5)
    assert (record["id"], record["paths"], record["taken"]) == (
        hit.id,
        [str(hit.path)],
        "2023-12-31T23:59:59",
    )


def test_a_hit_counts_against_and_pages_follow_each_other(babelens, indexed):
    best = indexed.search("dog")[0].id
    records = babelens("search", "dog", "--unlike", f"{best}^2", "--offset", 2, "--json").records
    hits = indexed.search("dog", like={best: -2})[2:]
    assert [record["score"] for record in records] == pytest.approx([hit.score for hit in hits], abs=1e-5)


def test_a_precise_index_covers_the_named_folders_alone(babelens, indexed, photos):
    babelens("index", photos / "trip", "--precise")
    assert indexed.index_regions() == 3


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, ASCII_LOCALE])
def test_the_locale_changes_nothing(babelens, indexed, tmp_path, locale):
    folder = tmp_path / "写真"
    for seed, name in enumerate(["chó.png", os.fsdecode(b"\xff.png")]):
        write_picture(folder / name, 10 + seed)
    records = babelens("search", "Schöne 雪", folder, "--json", env=locale).records
    hits = indexed.search("Schöne 雪", folder=folder)
    assert [record["path"] for record in records] == [str(hit.path) for hit in hits]
    assert [record["score"] for record in records] == pytest.approx([hit.score for hit in hits], abs=1e-5)


def test_the_demo_keeps_out_of_the_users_library(babelens, indexed, tiny_model):
    assert babelens("demo", "dog", "--model", tiny_model, "--json").records
    assert len(indexed) == 5


def test_upkeep(babelens, indexed, photos, tmp_path):
    moved = photos.rename(tmp_path / "moved")
    assert "offline" in babelens("index").stderr
    assert babelens("relocate", photos, moved, "--json").records == [{"relocated": 1}]
    babelens("backup", tmp_path / "backup")
    assert babelens("forget", moved / "trip").stdout == "Forgot 2 images.\n"
    assert babelens("prune", "--json").records == [{"pruned": 0}]
    assert babelens("status", "--library", tmp_path / "backup", "--json").records[0]["images"] == 5


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["search"], 2, "Nothing to search for"),
        (["search", "dog", "--since", "May"], 2, "'May' is not a date"),
        (["index", "typo"], 2, "typo does not exist"),
        (["forget", "typo"], 1, "typo is not in the library"),
        (["search", "dog"], 0, "The library is empty"),
    ],
)
def test_mistakes_are_explained_before_any_model_is_fetched(babelens, tmp_path, arguments, code, message):
    nothing_cached = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "BABELENS_CACHE": str(tmp_path)}
    result = babelens(*arguments, code=code, env=nothing_cached)
    assert message in result.stderr
    assert not result.stdout


def test_a_closed_pipe_is_no_error_message(indexed, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, "search", "dog"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""


def test_watch_reports_to_a_pipe_at_once_and_ends_on_ctrl_c(indexed, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with subprocess.Popen(
        [*COMMAND, "index", "--watch"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        reported = select.select([run.stdout], [], [], 15)[0]
        run.send_signal(signal.SIGINT)
        output, errors = run.communicate()
    assert reported
    assert (output, errors, run.returncode) == (b"5 unchanged; 0 embedded.\n", b"", 130)


def test_the_default_path_never_imports_pytorch(babelens, photos, tiny_model, tmp_path):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "BABELENS_CACHE": str(tmp_path / "cache")}
    log = babelens("search", "dog", photos, "--model", tiny_model, env=env).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "onnxruntime" in imported
    assert not imported & {"torch", "transformers"}


@pytest.mark.real
def test_the_real_model_searches_in_three_languages(babelens):
    queries = {"a cat": "chelsea", "eine Tasse Kaffee": "coffee", "宇宙飛行士": "astronaut"}
    for query, photo in queries.items():
        hit = babelens("search", query, sample_folder(), "--json").records[0]
        assert Path(hit["path"]).stem == photo


@pytest.mark.real
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_touches_the_network_once_the_model_is_cached(babelens, photos, tmp_path):
    babelens("search", "犬", photos, "--library", tmp_path / "first")
    # Without the settings that would hide a connection.
    env = {name: value for name, value in os.environ.items() if not re.search("OFFLINE|TELEMETRY", name)}
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=%network,execve", "-o", tmp_path / "calls"]
    command = [*trace, *COMMAND, "search", "犬", photos, "--all", "--json"]
    result = subprocess.run(command, env=env, capture_output=True, check=True)
    assert json.loads(result.stdout.splitlines()[0])["path"]
    calls = (tmp_path / "calls").read_text()
    assert "execve" in calls
    assert "AF_INET" not in calls
