"""What runs in a cluster's worker: the driver's model, loaded once for each process."""

import os
import pickle
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from babelens.digests import short_digest
from babelens.errors import BabelensError, ModelMismatch
from babelens.machine import cache
from babelens.models.model import Model
from babelens.models.packs import pack_store

_MODEL_SETTINGS = ("BABELENS_DEVICE", "BABELENS_PACE")
"""Named one by one, since other variables hold secrets or this machine's paths."""


class Worker(NamedTuple):
    """What a task is given beside its own piece of the work."""

    model: Model
    expected: int
    """Images in the whole run, as far as that may decide for a GPU."""
    shared: Any


class Failure(NamedTuple):
    message: str


@dataclass(frozen=True)
class ModelSpec:
    """All that a worker needs to load the driver's model, and to be sure that it has."""

    name: str
    plain: bool
    digests: tuple[str, ...]
    packs: tuple[tuple[str, bytes], ...] | None
    """None where only images are embedded."""

    @classmethod
    def of(cls, model: Model, texts: bool) -> "ModelSpec":
        installed = pack_store.listed(model.identity.text_side, model.pack_store) if texts else []
        files = tuple((entry.file.name, entry.file.read_bytes()) for entry in installed)
        return cls(model.name, model.plain, _digests(model, texts), files if texts else None)


def environment(threads: int) -> dict[str, str]:
    """A setting that the driver lacks is sent empty, so that no node's own takes its place."""
    return {name: os.environ.get(name, "") for name in _MODEL_SETTINGS} | {"BABELENS_THREADS": str(threads)}


def work(
    row: dict[str, bytes], function: Callable[[Worker, Any], Any], common: list[Any], retries: int
) -> dict[str, bytes]:
    """One task. `common` holds a reference, in a list so that Ray does not copy it into every task."""
    import ray

    spec, expected, shared = _received(common[0])
    deaths = ray.get_runtime_context().worker.core_worker.get_current_task_attempt_number()
    try:
        if deaths > retries:
            raise BabelensError(
                f"One task has ended {deaths} workers. Give the nodes more memory for each core, or run "
                "without --ray to find the image that does it."
            )
        result = function(Worker(_load(spec), expected, shared), pickle.loads(row["work"]))
    except BabelensError as error:
        result = Failure(f"A worker on {socket.gethostname()} failed. {error}")
    return {"result": pickle.dumps(result)}


@lru_cache(maxsize=1)
def _received(reference: Any) -> Any:
    """Once, since a task that waits gives up its core, and Ray then starts one more worker."""
    import ray

    return ray.get(reference)


@lru_cache(maxsize=1)
def _load(spec: ModelSpec) -> Model:
    model = Model(spec.name, plain=spec.plain, store=_stored(spec.packs or ()))
    if _digests(model, spec.packs is not None) != spec.digests:
        raise ModelMismatch(f"Its {model.name} is not the driver's. Put the same model on every node.")
    return model


def _stored(packs: tuple[tuple[str, bytes], ...]) -> pack_store.PackStore:
    """The driver's packs, in a folder of this machine's cache that holds no others."""
    folder = cache() / "cluster" / short_digest(b"".join(name.encode() + data for name, data in packs))
    store = pack_store.FolderPackStore(lambda: folder)
    for name, data in packs:
        if not (folder / name).exists():
            store.put(name, data)
    return store


def _digests(model: Model, texts: bool) -> tuple[str, ...]:
    return (model.identity.space, *([model.identity.text_side, model.correction] if texts else []))
