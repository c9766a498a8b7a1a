"""The cache of compiled towers: built once, under a lock, and whole or absent."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache as once
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from babelens.errors import ModelError
from babelens.machine import cache, clear_partial, replacing
from babelens.models.encoders.checkpoints import Checkpoint
from babelens.vectors import Array
from babelens.work import Progress

if TYPE_CHECKING:
    from babelens.models.encoders.compiler import Build
    from babelens.models.encoders.compiler.graph import Graph

_COMPILER_VERSION = 4
"""Raise it when the graphs change, so that cached ones are built again."""


class CompiledTower(ABC):
    """One half of a model on ONNX Runtime. It takes one input a call, so no vector depends on a batch."""

    name: ClassVar[str]
    smooth: ClassVar[bool] = False
    shortcut: "Build | None" = None
    """What runs in place of `build`'s graph. Each has its own `variant`."""

    def __init__(self, checkpoint: Checkpoint, threads: int, progress: Progress, variant: str = "") -> None:
        from babelens.models.encoders.sessions import Runner

        self.checkpoint = checkpoint
        folder = self.folder_for(checkpoint, variant)
        build_once(folder, lambda draft: self._compile(draft, progress, variant))
        try:
            self.open(folder)
            self._run = Runner(folder / "graph" / "graph.onnx", threads)
            self.precision: str = json.loads((folder / "check.json").read_bytes())["precision"]
        except Exception as error:  # The runtime's errors share no base class.
            raise ModelError(f"Cannot load {folder}: {error}. Delete that folder to rebuild it.") from error

    @classmethod
    def folder_for(cls, checkpoint: Checkpoint, variant: str = "") -> Path:
        return cache() / checkpoint.key / f"{cls.name}{variant}-{runtime_name()}"

    def run(self, x: Array, alone: bool = True) -> Array:
        return self._run(x, alone)[0]

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Save what the tower needs besides its graph, so that it runs without the checkpoint."""

    @abstractmethod
    def open(self, folder: Path) -> None:
        """Load what `write` saved."""

    @abstractmethod
    def build(self, graph: "Graph") -> str:
        """Add the architecture to the graph, and return its output."""

    @abstractmethod
    def probes(self) -> Sequence[Array]:
        """Real inputs, on which the fast graph must agree with float32."""

    def _compile(self, folder: Path, progress: Progress, variant: str) -> None:
        from babelens.models.encoders.compiler import compile_graph

        self.checkpoint.folder  # noqa: B018  (a download shows its own progress, so it goes first)
        stage = f"Compiling the {self.name} model"
        progress(stage, 0, 2)
        self._delete_outdated()
        folder.mkdir()
        self.write(folder)
        self.open(folder)
        progress(stage, 1, 2)
        precision, agreement = compile_graph(
            self.build,
            self.probes(),
            folder / "graph",
            saturates=_saturates(),
            smooth=self.smooth,
            shortcut=self.shortcut,
        )
        (folder / "check.json").write_text(json.dumps({"precision": precision, "cosine": agreement}), "ascii")
        progress(stage, 2, 2)

    def _delete_outdated(self) -> None:
        """What earlier compilers built takes up to a gigabyte, and is never read again."""
        for version in range(_COMPILER_VERSION):
            for folder in (cache() / self.checkpoint.key).glob(f"{self.name}*-{version}-*"):
                shutil.rmtree(folder, ignore_errors=True)


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    if folder.is_dir():
        return
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache() / "compiling.lock"):
            if not folder.is_dir():
                clear_partial(folder.parent)
                with replacing(folder) as draft:
                    build(draft)
    except OSError as error:
        raise ModelError(
            f"Cannot write the compiled model to {folder}: {error.strerror or error}. "
            "Free some space, or set BABELENS_CACHE to another folder."
        ) from error


def runtime_name() -> str:
    """Names all that a compiled tower's output depends on besides its weights, for the keys of caches."""
    return f"{_COMPILER_VERSION}-{'saturating' if _saturates() else 'exact'}"


@once
def _saturates() -> bool:
    """Whether sums of 8-bit products overflow here, as on x86 without VNNI.

    It is tried rather than read from CPU flags, and on every start: a cache may be copied to another machine.
    """
    from babelens.models.encoders.sessions import Runner

    def write(draft: Path) -> None:
        from babelens.models.encoders.compiler import write_arithmetic_check

        write_arithmetic_check(draft)

    folder = cache() / "checks" / "arithmetic"
    build_once(folder, write)
    (products,) = Runner(folder / "graph.onnx")(np.full((16, 64), 255, np.uint8))
    return bool((products != 64 * 255 * 127).any())
