"""Waiting for folders to change."""

import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

_RESCAN_SECONDS = 120
"""Network shares and drives that come back send no events."""


def changes(folders: Sequence[Path], library: Path, stop: threading.Event) -> Iterator[None]:
    """Yields whenever the folders should be indexed, starting as soon as no change can be missed."""
    import watchfiles

    while not stop.is_set():
        present = [folder for folder in folders if folder.is_dir()]
        if not present:
            yield
            stop.wait(5)
            continue
        deadline = None
        for events in watchfiles.watch(
            *present,
            watch_filter=lambda _, path: not Path(path).is_relative_to(library),
            stop_event=stop,
            rust_timeout=300,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if events or deadline is None:
                yield
                deadline = time.monotonic() + _RESCAN_SECONDS
            if time.monotonic() > deadline:
                break
