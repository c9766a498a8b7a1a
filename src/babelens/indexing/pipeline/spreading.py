"""Reading images on a cluster. Its workers open the files themselves, and never see the library."""

import socket
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from babelens.cluster import Cluster, ClusterError, Worker
from babelens.errors import BadImage
from babelens.images.content import library_key
from babelens.indexing.pipeline.reading import CHANGED, FileJob, FileReader, FileResult, version_of
from babelens.models.model import Model
from babelens.work import batched

T = TypeVar("T")

_MOST = 32
"""Images in a task: about two seconds of a core, which is all that a killed worker loses."""


class KeySet:
    """Content keys as one sorted array, which all workers on a machine share without a copy."""

    def __init__(self, keys: Iterable[str]) -> None:
        # An imported key may be longer. Cut short, a whole SHA-256 would pass for its file's own key.
        self._keys = np.fromiter((key.encode() for key in keys if len(key) <= 32), "S32")
        self._keys.sort()

    def __contains__(self, key: str) -> bool:
        at = self._keys.searchsorted(wanted := key.encode())
        return bool(at < len(self._keys) and self._keys[at] == wanted)


class _Sent(NamedTuple):
    number: int
    job: FileJob
    size: int | None
    """On the driver. One path may name different files on two machines."""


def read_on(
    cluster: Cluster,
    model: Model,
    tags: Sequence[T],
    job_of: Callable[[T], FileJob],
    known: KeySet,
    done: Callable[[T, FileResult], None],
) -> None:
    """What a `FileReader` does, spread over the cluster."""
    sent = (_Sent(number, job, _size(job.source)) for number, job in enumerate(map(job_of, tags)))
    size = min(max(len(tags) // (4 * cluster.cores), 1), _MOST)
    for machine, results in cluster.map(_read, model, batched(sent, size), len(tags), known):
        for number, sent_size, result in results:
            file = job_of(tags[number]).source
            # Skipping it would drop a sound file from the library, and likely every other one too.
            if isinstance(file, Path) and not result.key and _opens(file) and _size(file) == sent_size:
                raise ClusterError(
                    f"A worker on {machine} cannot read {file} as this machine does. Every node needs the "
                    "folder at the same path, or credentials for the store."
                )
            done(tags[number], result)


def _read(worker: Worker, batch: list[_Sent]) -> tuple[str, list[tuple[int, int | None, FileResult]]]:
    results: list[tuple[int, int | None, FileResult]] = []

    def done(sent: _Sent, result: FileResult) -> None:
        if _size(sent.job.source) != sent.size:
            result = FileResult(failure=CHANGED)
        results.append((sent.number, sent.size, result))

    reader = FileReader(worker.model, lambda sent: sent.job, worker.shared.__contains__, done)
    reader.run(batch, worker.expected)
    return socket.gethostname(), results


def _size(source: Path | bytes) -> int | None:
    return version[0] if (version := version_of(source)) else None


def _opens(source: Path) -> bool:
    try:
        library_key(source)
    except BadImage:
        return False
    return True
