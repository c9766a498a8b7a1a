"""All on one real local cluster, whose start is most of the time that these take."""

import ipaddress
import os
import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import psutil
import pyarrow.parquet
import pytest
from pools import sentence, write_pool
from tiny import write_picture
from videos import write_video

from babelens import Library, machine
from babelens.cli.options import with_ray_address
from babelens.cluster import ClusterError, mapping, on_ray
from babelens.cluster.worker import ModelSpec, _load
from babelens.curation import Curation, curate
from babelens.errors import BadInput, MissingExtra, ModelMismatch
from babelens.indexing import extractors
from babelens.indexing.extractors.names import NAMES
from babelens.indexing.indexer import Stopped
from babelens.indexing.pipeline import backfill
from babelens.indexing.pipeline.reading import FileJob
from babelens.indexing.pipeline.spreading import KeySet, read_on
from babelens.models.model import Model
from babelens.models.packs import pack_store
from babelens.models.packs.pack import Pack

COUNT = 80


@pytest.fixture(scope="module")
def cluster(store):
    pytest.importorskip("ray")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BABELENS_THREADS", "2")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())  # Or Ray writes one into the user's home.
        with on_ray(True) as started:
            assert started.cores == 2
            yield started


@pytest.fixture
def many(tmp_path):
    folder = tmp_path.resolve() / "many"
    for seed in range(COUNT):
        write_picture(folder / f"{seed:03}.png", seed)
    shutil.copy(folder / "000.png", folder / "copy.png")
    (folder / "bad.jpg").write_text("no picture")
    return folder


class Near(list):
    def __eq__(self, other):
        return list(self) == pytest.approx(list(other), abs=2e-6)


def record(library, file):
    library.export(file)
    rows = pyarrow.parquet.read_table(file).sort_by("path").to_pylist()
    # Decoding for the export rounds a row by its place. One level of a stored code is a thousand times this.
    return [row | {"vector": Near(row["vector"])} for row in rows]


def workers():
    """The processes of this test's own cluster that have loaded a model."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            if title.startswith("ray::") and any("onnxruntime" in m.path for m in process.memory_maps()):
                found.append(process)
    return found


def test_the_result_is_the_single_process_one_even_if_workers_are_killed(
    cluster, many, library, tiny_model, tmp_path, monkeypatch, capsys
):
    killed = []

    def kill(stage, done, total):
        if stage == "Indexing" and not killed:
            killed.extend(workers())
            for worker in killed:
                worker.kill()

    monkeypatch.setattr(mapping, "_TASKS_PER_CORE", 4)  # More than one round.
    with Library(tmp_path / "spread", tiny_model, progress=kill) as spread:
        assert spread.index(many, ray=True) == library.index(many)
        assert killed
        assert record(spread, tmp_path / "a.parquet") == record(library, tmp_path / "b.parquet")
        (many / "001.png").rename(many / "moved.png")
        write_picture(many / "002.png", 999)
        assert spread.index(ray=True) == (report := library.index())
        assert (report.moved, report.updated, report.embedded) == (1, 1, 1)
    assert not capsys.readouterr().out


def test_a_stopped_run_keeps_its_results_and_resumes(cluster, many, tiny_model, tmp_path):
    stop = threading.Event()
    with Library(
        tmp_path / "new", tiny_model, progress=lambda *at: at[:2] == ("Indexing", 30) and stop.set()
    ) as new:
        with pytest.raises(Stopped):
            new.index(many, ray=True, stop=stop)
        assert 30 <= (saved := len(new)) < COUNT
        assert new.index(many, ray=True).embedded == COUNT - saved


def test_a_catalogue_table_is_loaded_on_the_cluster(cluster, photos, library, monkeypatch):
    (table := photos / "items.csv").write_text("id,image\none,a.jpg\ntwo,b.png\n")
    monkeypatch.setattr(Model, "embed_images", None)  # In this process only.
    assert library.index(table, ray=True).embedded == library.count() == 2


def test_a_slow_extractor_runs_on_the_cluster(cluster, photos, library, monkeypatch):
    monkeypatch.setattr(extractors, "EXTRACTORS", [replace(NAMES, slow=True)])
    monkeypatch.setattr(backfill, "extract", None)  # In this process only.
    library.index(photos, ray=True)
    facts = [fact for item in library.browse() for fact in library.facts(item.id)]
    assert [fact.value for fact in facts if fact.kind == "folder"] == ["trip"] * 2


def test_a_second_driver_joins_by_address_and_workers_do_the_downloading(
    cluster, babelens, store, photos, tiny_model, tmp_path
):
    import ray

    url, address = store.upload(photos), ray.get_runtime_context().gcs_address
    store.downloads.clear()
    options = ["--library", tmp_path / "new", "--model", tiny_model, "--json"]
    (report,) = babelens("index", "--ray", address, url, *options).records
    assert (report["added"], report["embedded"]) == (5, 5)
    assert sorted(store.downloads) == ["a.jpg", "b.png", "c.webp", "d.jpg", "e.png"]
    assert {job["Entrypoint"] for job in ray._private.state.jobs()} == {"babelens"}


def test_curation_equals_the_single_process_one(cluster, tiny_model, tmp_path):
    rows = [(f"{n % 20}.jpg", sentence("en", n % 70), "en") for n in range(140)]
    pool = write_pool(tmp_path / "pool", [*rows, ("bad.jpg", "a dog", "en")], ["image", "caption", "lang"])
    (pool / "images" / "bad.jpg").write_text("no picture")
    results = []
    for ray in (False, True):
        summary = curate(pool, out := tmp_path / str(ray), Curation(0.5), Model(str(tiny_model)), ray=ray)
        results.append(
            [summary, *((out / name).read_bytes() for name in ("captions.tsv", "decisions.parquet"))]
        )
    assert results[0] == results[1]


def test_workers_have_the_drivers_settings_and_a_dying_task_is_retried_but_not_forever(
    cluster, tiny_model, tmp_path, monkeypatch
):
    def task(worker, marker):
        if not marker.exists():
            with suppress(OSError):
                marker.touch()
            os._exit(1)
        return worker.model.name, os.environ["BABELENS_PACE"]

    model = Model(str(tiny_model))
    monkeypatch.setenv("BABELENS_PACE", "exact")
    assert list(cluster.map(task, model, [tmp_path / "once"], 1)) == [(model.name, "exact")]
    monkeypatch.setattr(mapping, "_RETRIES", 0)
    with pytest.raises(ClusterError, match="One task has ended"):
        list(cluster.map(task, model, [tmp_path / "never" / "there"], 1))


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that differs between processes")
def test_workers_that_lack_the_folder_end_the_run(cluster, photos, tiny_model, monkeypatch):
    monkeypatch.chdir(photos)
    with pytest.raises(ClusterError, match="same path"):
        read_on(cluster, Model(str(tiny_model)), [Path("/proc/self/cwd/a.jpg")], FileJob, KeySet([]), print)


def test_the_local_cluster_keeps_to_loopback_and_runs_no_api_server(cluster):
    addresses, commands = [], []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            commands.append(command := " ".join(process.cmdline()))
            if "ray" in command:
                addresses += [
                    end.ip for line in process.net_connections() for end in (line.laddr, line.raddr) if end
                ]
    assert len(addresses) > 10
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    assert not any("dashboard.py" in command for command in commands)


def test_workers_get_the_drivers_language_packs(cluster, tiny_model):
    model, old = Model(str(tiny_model)), Pack.load(Path(__file__).parents[1] / "learning" / "format-1.pack")
    pack_store.install(replace(old, about=replace(old.about, text_side=model.identity.text_side)))
    (there,) = cluster.map(lambda worker, _: worker.model.packs_in_use, model, [None], 1, texts=True)
    assert there == model.packs_in_use != {}


def test_another_model_under_the_same_name_is_refused(tiny_model, other_model):
    digests = ModelSpec.of(Model(str(tiny_model)), False).digests
    with pytest.raises(ModelMismatch, match="not the driver's"):
        _load(ModelSpec(str(other_model), False, digests, None))


def test_a_wrong_address_is_refused_at_once(babelens, store, photos, closed_port, monkeypatch):
    assert (
        "No Ray cluster answers"
        in babelens("index", photos, "--ray", f"127.0.0.1:{closed_port}", code=1).stderr
    )
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{closed_port}")
    with pytest.raises(ClusterError, match=f"{closed_port} .connection refused"):
        mapping.reach("auto")
    with pytest.raises(ClusterError, match="something else"):
        mapping.reach(f"127.0.0.1:{store.http.port}")
    with pytest.raises(BadInput, match="HOST:PORT"):
        mapping.reach(f"ray://127.0.0.1:{closed_port}")


def test_the_missing_extra_is_named(library, photos, monkeypatch):
    monkeypatch.setattr(machine, "installed_extras", list)
    with pytest.raises(MissingExtra, match="scale"):
        library.index(photos, ray=True)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("index --ray photos", "index --ray=local photos"),
        ("index photos --ray", "index photos --ray=local"),
        ("index --ray --json s3://b/p", "index --ray=local --json s3://b/p"),
        ("index --ray s3://b/p", "index --ray=local s3://b/p"),
        ("index --ray auto", "index --ray=local auto"),  # A folder has this name.
        ("index --ray head:6379 photos", None),
        ("index --ray [::1]:6379", None),
        ("index -- --ray", None),
    ],
)
def test_what_follows_the_option_is_an_address_only_if_it_looks_like_one(typed, meant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "auto").mkdir()
    assert with_ray_address(typed.split()) == (meant or typed).split()


def test_a_task_takes_a_gpu_with_its_share_of_cores():
    nodes = [{"CPU": 64}, {"CPU": 32, "GPU": 4}, {"CPU": 6, "GPU": 1}]
    assert mapping.task_size(nodes, None) == (1, 6)
    assert mapping.task_size(nodes, "onnx") == mapping.task_size(nodes[:1], None) == (0, 1)


def test_a_key_set_agrees_with_a_set():
    keys = [Random(seed).randbytes(16).hex() for seed in range(200)]
    known = KeySet([*keys[:100], "imported", keys[100] + "0" * 32])
    assert [key in known for key in keys] == [True] * 100 + [False] * 100
    assert keys[0] not in KeySet([])


def test_workers_find_a_videos_moments(cluster, photos, library):
    film = write_video(photos / "film.mp4", [20, 21, 22])
    assert library.index(photos, ray=True).added == 6
    (hit,) = library.search(image=write_picture(photos / "frame.png", 22), cutoff=False, types="video")
    assert (hit.path, hit.time // 4) == (film, 2)
