import os
import threading

import pytest
from tiny import write_picture


@pytest.fixture
def until(library, photos):
    """Watches the photos, and waits for a report that meets a condition."""
    stop = threading.Event()
    timer = threading.Timer(20, stop.set)
    timer.start()
    reports = library.watch(photos, exclude="*.bmp", stop=stop)
    assert next(reports).added == 5
    yield lambda condition: next(filter(condition, reports))
    timer.cancel()
    stop.set()
    list(reports)


def test_changes_are_followed(library, photos, until):
    write_picture(photos / "excluded.bmp", 11)
    write_picture(photos / "new/x.png", 10)
    until(lambda report: report.added)
    (photos / "a.jpg").unlink()
    until(lambda report: report.removed)
    assert len(library) == 5


def test_a_name_that_is_not_utf8_does_not_end_it(photos, until):
    write_picture(photos / os.fsdecode(b"\xff.png"), 10)
    until(lambda report: report.added)
    (photos / "a.jpg").unlink()
    until(lambda report: report.removed)


def test_a_folder_that_goes_and_returns(photos, tmp_path, until):
    photos.rename(tmp_path / "away")
    until(lambda report: report.offline)
    write_picture(photos / "x.png", 10)
    until(lambda report: report.added)
