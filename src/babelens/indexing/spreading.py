"""Reading images on a cluster. Its workers open the files themselves, and never see the library."""

import socket
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from babelens.cluster import Cluster, ClusterError, Worker
from babelens.errors import BadImage
from babelens.images.source import opened
from babelens.indexing.reading import CHANGED, Reader, Reading, version_of
from babelens.models.model import Model
from babelens.work import batched

T = TypeVar("T")

_MOST = 32
"""Images in a task: about two seconds of a core, which is all that a killed worker loses."""


class KeySet:
    """Content keys as one sorted array, which all workers on a machine share without a copy."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = np.fromiter((key.encode() for key in keys), "S32")
        self._keys.sort()

    def __contains__(self, key: str) -> bool:
        at = self._keys.searchsorted(wanted := key.encode())
        return bool(at < len(self._keys) and self._keys[at] == wanted)


class _Job(NamedTuple):
    number: int
    source: Path | bytes
    size: int | None
    """On the driver. One path may name different files on two machines."""


def read_on(
    cluster: Cluster,
    model: Model,
    jobs: Sequence[T],
    source: Callable[[T], Path | bytes],
    known: KeySet,
    done: Callable[[T, Reading], None],
) -> None:
    """What a `Reader` does, spread over the cluster."""
    sent = (_Job(number, file, _size(file)) for number, file in enumerate(map(source, jobs)))
    size = min(max(len(jobs) // (4 * cluster.cores), 1), _MOST)
    for machine, readings in cluster.map(_read, model, batched(sent, size), len(jobs), known):
        for (number, _, sent_size), reading in readings:
            file = source(jobs[number])
            # Skipping it would drop a sound file from the library, and likely every other one too.
            if isinstance(file, Path) and not reading.key and _opens(file) and _size(file) == sent_size:
                raise ClusterError(
                    f"A worker on {machine} cannot read {file} as this machine does. Every node needs the "
                    "folder at the same path, or credentials for the store."
                )
            done(jobs[number], reading)


def _read(worker: Worker, jobs: list[_Job]) -> tuple[str, list[tuple[_Job, Reading]]]:
    readings: list[tuple[_Job, Reading]] = []

    def done(job: _Job, reading: Reading) -> None:
        if _size(job.source) != job.size:
            reading = Reading("", BadImage(CHANGED))
        readings.append((job._replace(source=b""), reading))

    Reader(worker.model, lambda job: job.source, worker.shared.__contains__, done).run(jobs, worker.expected)
    return socket.gethostname(), sorted(readings, key=lambda pair: pair[0].number)


def _size(source: Path | bytes) -> int | None:
    return version[0] if (version := version_of(source)) else None


def _opens(source: Path) -> bool:
    try:
        with opened(source) as file:
            while file.read(1 << 20):
                pass
    except BadImage:
        return False
    return True
