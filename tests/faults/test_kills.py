"""A few of the benchmark's kills, and the moments at which earlier ones did harm."""

import tempfile

import postgres
import pytest
from faults import jobs, killing

from babelens import Library
from babelens.models import packs


def ctrl_c_at(stage, step):
    def progress(now, done, total):
        if now == stage and done >= step:
            raise KeyboardInterrupt

    return progress


def test_a_killed_lesson_leaves_the_earlier_pack(forks, tiny_model, home, tmp_path):
    (file := tmp_path / "jargon.tsv").write_text("term\tmeaning\nxk9\tshoe\n")
    jobs.learn_jargon(file, tiny_model)
    earlier = packs.listed()[0].file.read_bytes()
    file.write_text("term\tmeaning\nxk9\tboot\n")
    for event in ("open", "os.rename"):
        step = killing.Step(f"packs.put: {event}")
        assert not killing.run(forks, jobs.learn_jargon, file, tiny_model, kill_at=step)
        assert [entry.file.read_bytes() for entry in packs.listed()] == [earlier]
    killing.run(forks, jobs.learn_jargon, file, tiny_model)
    (pack,) = (home / "packs").iterdir()
    assert pack.read_bytes() != earlier


@postgres.on_both
def test_an_imported_photo_is_never_listed_beside_its_file(library, photos, tmp_path):
    library.index(photos)
    library.export(file := tmp_path / "export.parquet")
    library.forget(photos)
    library.import_(file)
    with (
        Library(library.path, progress=ctrl_c_at("Indexing", 3)) as stopped,
        pytest.raises(KeyboardInterrupt),
    ):
        stopped.index(photos)
    assert (library.status().folders[0].images, len(library)) == (3, 5)


def test_a_second_run_clears_the_state_of_one_killed_at_its_very_end(tiny_model, tmp_path, monkeypatch):
    for setting in [*jobs.FEW_CONCEPTS, (tempfile, "tempdir", None)]:
        monkeypatch.setattr(*setting)  # The job sets these for good.
    (job := jobs.Train(tmp_path, tiny_model)).prepare()
    job.run()
    (state := job.state / "out/unfinished").mkdir()
    (state / "state.pt").touch()
    job.run()
    assert job.look() and not state.exists()
