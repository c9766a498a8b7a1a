"""Temporary folders go when their process is dead, and never before."""

import os
import subprocess
import sys
import time

from babelens.machine import replacing

WRITER = """
import sys
from pathlib import Path
from babelens.machine import replacing

with replacing(Path(sys.argv[1])) as draft:
    draft.write_text("whole")
    print(flush=True)
    sys.stdin.read()
"""


def writer(file):
    """A process that has written its draft, and waits."""
    child = subprocess.Popen(
        [sys.executable, "-c", WRITER, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert child.stdout.readline()
    return child


def test_a_dead_writers_draft_goes_and_a_living_ones_stays(tmp_path):
    with writer(tmp_path / "living"):
        with writer(tmp_path / "dead") as dead:
            dead.kill()
        assert len(list(tmp_path.glob(".partial-*"))) == 2
        with replacing(tmp_path / "own") as draft:
            draft.touch()
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["living", "own"]


def test_another_machines_draft_goes_after_a_day_and_nothing_else_does(tmp_path):
    stale, busy, link = (tmp_path / f".partial-00000000-7-{name}" for name in ("stale", "busy", "link"))
    users = tmp_path / ".partial-notes"
    long_ago = (time.time() - 25 * 3600,) * 2
    for folder in (stale, busy, users):
        folder.mkdir()
        (folder / "file").touch()
        os.utime(folder, long_ago)
        os.utime(folder / "file", None if folder == busy else long_ago)
    link.symlink_to(users)
    os.utime(link, long_ago, follow_symlinks=False)
    with replacing(tmp_path / "own") as draft:
        draft.touch()
    assert not stale.exists() and (busy / "file").exists() and (users / "file").exists()
