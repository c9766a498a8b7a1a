"""Mapping a function over a stream of work, with Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

from babelens.cluster import worker
from babelens.cluster.session import LOCAL, ClusterError, is_connected, reach, session
from babelens.cluster.worker import Failure, ModelSpec, Worker
from babelens.errors import BadInput
from babelens.machine import require
from babelens.models.encoders import asked_device
from babelens.models.model import Model
from babelens.work import Progress, quiet

T = TypeVar("T")
R = TypeVar("R")

_TASKS_PER_CORE = 64
_ROUND_BYTES = 256 << 20
_RETRIES = 8
"""Ray Data's own are endless, so an image that crashes its decoder would hang the run."""


class Cluster:
    """Its address is tried at once, and Ray starts with the first work."""

    def __init__(self, address: str, closing: ExitStack, progress: Progress) -> None:
        require("scale", "Ray")
        if is_connected() and address not in (LOCAL, "auto"):
            raise BadInput(f"This process already runs Ray, so it cannot join {address}. Give ray=True.")
        self._place = None if is_connected() else reach(address)
        self._closing, self._progress = closing, progress

    @property
    def cores(self) -> int:
        """At least 1, since a cluster that scales up may have none until it is asked."""
        return max(int(sum(node.get("CPU", 0) for node in self._nodes())), 1)

    def map(
        self,
        function: Callable[[Worker, T], R],
        model: Model,
        pieces: Iterable[T],
        expected: int,
        shared: object = None,
        texts: bool = False,
    ) -> Iterator[R]:
        """`function` of each piece, in order. A piece whose worker dies goes to another.

        `expected` is how many images there are, and `texts` whether the model's text side is used.
        """
        remaining = iter(pieces)
        if not (first := list(islice(remaining, 1))):
            return
        gpus, threads = task_size(self._nodes(), asked_device())
        import ray

        common = [ray.put((ModelSpec.of(model, texts), expected if gpus else 1, shared))]
        options = {
            "fn": worker.work,
            "fn_args": (function, common, _RETRIES),
            "num_cpus": threads,
            "num_gpus": gpus,
            "max_calls": 0,  # Or a worker with a GPU would load the model anew for each task.
            "runtime_env": {"env_vars": worker.environment(threads)},
        }
        for rows in self._rounds(chain(first, remaining)):
            for result in _run(rows, options):
                if isinstance(result, Failure):
                    raise ClusterError(result.message)
                yield result

    def _rounds(self, pieces: Iterable[object]) -> Iterator[list[dict[str, bytes]]]:
        """Ray Data takes no generator as its source, so the stream is cut into data sets of bounded size."""
        rows, size, most = [], 0, _TASKS_PER_CORE * self.cores
        for data in map(pickle.dumps, pieces):
            rows.append({"work": data})
            size += len(data)
            if size >= _ROUND_BYTES or len(rows) >= most:
                yield rows
                rows, size, most = [], 0, _TASKS_PER_CORE * self.cores
        if rows:
            yield rows

    def _nodes(self) -> list[Mapping[str, float]]:
        if place := self._place:
            self._progress("Starting Ray", 0, 1)
            self._closing.enter_context(session(*place))
            self._place = None
            self._progress("Starting Ray", 1, 1)
        import ray

        return [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


Ray = bool | str | Cluster | None
"""Whether to use Ray, or a cluster's address."""


@contextmanager
def on_ray(ray: Ray, progress: Progress = quiet) -> Iterator[Cluster | None]:
    """Ends a session that it started, and leaves the caller's own running."""
    if isinstance(ray, Cluster) or ray is None or ray is False:
        yield ray or None
        return
    with ExitStack() as closing:
        yield Cluster(LOCAL if ray is True else ray, closing, progress)


def task_size(nodes: Sequence[Mapping[str, float]], device: str | None) -> tuple[int, int]:
    """The GPUs and cores of one task: a GPU with its share of cores to decode for it, or else one core."""
    shares = [int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU")]
    if (device or "").startswith("cuda") or (shares and device is None):
        return 1, max(min(shares, default=1), 1)
    return 0, 1


def _run(rows: list[dict[str, bytes]], options: dict[str, Any]) -> Iterator[Any]:
    import ray.data
    from ray.exceptions import RayError

    def never(record: logging.LogRecord) -> bool:
        return False

    # Its log files stay as they are.
    consoles = [handler for handler in logging.getLogger("ray.data").handlers if handler.name == "console"]
    for console in consoles:
        console.addFilter(never)
    try:
        source = ray.data.from_items(rows, override_num_blocks=len(rows))
        source.context.enable_progress_bars = False
        source.context.execution_options.preserve_order = True
        for row in source.map(**options).iter_rows():
            yield pickle.loads(row["result"])
    except RayError as error:
        reason = str(getattr(error, "cause", None) or error).strip().splitlines()[-1]
        raise ClusterError(
            f"The cluster gave up: {reason} What was done is saved. Check that every node has this version "
            "of Babelens and enough memory, and run the command again."
        ) from error
    finally:
        for console in consoles:
            console.removeFilter(never)
