"""Progress on stderr: a bar at a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from babelens.work import Progress

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.3
_LOG_SECONDS = 10.0


class _Display:
    """Stages may nest, or follow each other quickly. Neither puts off the next line."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._stage = ""
        self._started: dict[str, float] = {}
        self._due = time.monotonic() + _LOG_SECONDS
        self._bar: rich.progress.Progress | None = None

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if total and not done and stage not in self._started:
            self._due = now  # A stage that reports before its first step is a slow one.
        elif self._terminal and stage != self._stage and not self._started:
            self.close()
            self._due = now + _QUIET_SECONDS
        self._stage = stage
        started = self._started.setdefault(stage, now) if total else now
        if done == total:
            self._started.pop(stage, None)
            if not self._started:
                self.close()
        elif now >= self._due:
            self._due = now + (0.1 if self._terminal else _LOG_SECONDS)
            self._show(done, total, _pace(done, total, now - started))

    def _show(self, done: int, total: int | None, pace: str) -> None:
        if not self._terminal:
            print(f"{self._stage}: {pace}", file=sys.stderr)
            return
        if self._bar is None:
            from rich import console, progress

            columns = (
                progress.SpinnerColumn(),
                "{task.description}",
                progress.BarColumn(),
                "{task.fields[pace]}",
            )
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(self._stage, total=total, pace=pace)
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0], description=self._stage, pace=pace, completed=done, total=total
        )

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar, self._stage = None, ""


def _pace(done: int, total: int | None, seconds: float) -> str:
    if total is None:
        return f"{done:,}"
    if done < 3 or not seconds:
        return f"{done:,} of {total:,}"
    left = timedelta(seconds=round((total - done) * seconds / done))
    return f"{done:,} of {total:,}, {done / seconds:,.1f} a second, {left} left"


@contextmanager
def showing_progress() -> Iterator[Progress]:
    display = _Display()
    try:
        yield display
    finally:
        display.close()
