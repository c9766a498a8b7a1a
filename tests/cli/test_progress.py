import sys
from itertools import count
from types import SimpleNamespace

import pytest

from babelens.cli import progress


@pytest.fixture(autouse=True)
def a_second_a_report(monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count().__next__))


def test_nested_stages_do_not_silence_the_log(capsys):
    with progress.showing_progress() as report:
        for done in range(1, 31):
            report("Inner", 256, 256)
            report("Outer", done, 30)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 5 and all(line.startswith("Outer") for line in lines)
    assert "25 of 30, 0.5 a second" in lines[-1]


def test_many_short_stages_show_in_the_log(capsys):
    with progress.showing_progress() as report:
        for stage in range(10):
            for done in (1, 2, 3):
                report(f"Stage {stage}", done, 3)
    assert 2 <= len(capsys.readouterr().err.splitlines()) <= 3


def test_a_quick_job_logs_nothing_and_a_slow_stage_is_announced(capsys):
    with progress.showing_progress() as report:
        report("Quick", 1, 2)
        report("Quick", 2, 2)
        report("Compiling", 0, 2)
    assert capsys.readouterr().err == "Compiling: 0 of 2\n"


def test_the_bar_outlasts_a_nested_stage(monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.showing_progress() as report:
        report("Outer", 0, 2)
        report("Inner", 1, 1)
        assert report._bar.tasks[0].description == "Outer"
        report("Outer", 2, 2)
        assert report._bar is None
