"""Synthetic images: a text-to-image model draws captions, and those that fit them are kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from babelens.curation.devices import OnDevice
from babelens.curation.pool import Pool, PoolRow
from babelens.curation.scoring.measuring import Measurements
from babelens.datasets import ImageRef
from babelens.digests import short_digest
from babelens.errors import ModelError
from babelens.machine import require
from babelens.models.memo import Memo
from babelens.models.model import Model
from babelens.work import Progress, batched, tracked

_USUAL_FIT = 0.1
"""A drawing must fit its caption as well as all but this share of the real images fit theirs."""


@dataclass(frozen=True)
class Drawer:
    """A diffusers pipeline, by its hub id or its folder."""

    name: str
    steps: int | None = None
    least_cosine: float | None = None

    def __post_init__(self) -> None:
        require("train", "Drawing images")

    def draw(self, caption: str, seed: int, memo: Memo) -> bytes:
        """A JPEG."""
        folder = Path(self.name).expanduser()
        state = [file.stat().st_mtime_ns for file in sorted(folder.glob("*/*.safetensors"))]
        drawings = memo.of_kind(f"drawing {max(state, default=0)}")
        key = short_digest(json.dumps([self.name, self.steps, caption, seed]), 64)
        if drawings.missing([key]):
            image = self._pipeline.run(lambda pipeline: self._generate(pipeline, caption, int(key[:15], 16)))
            file = BytesIO()
            image.convert("RGB").save(file, "JPEG", quality=92)
            drawings.put([(key, file.getvalue())])
        return drawings[key]

    def _generate(self, pipeline: Any, caption: str, seed: int) -> Any:
        import torch

        options = {"num_inference_steps": self.steps} if self.steps else {}
        return pipeline(prompt=caption, generator=torch.Generator().manual_seed(seed), **options).images[0]

    @cached_property
    def _pipeline(self) -> OnDevice:
        return OnDevice(self._load)

    def _load(self, dtype: Any) -> Any:
        import diffusers
        import transformers

        loader: Any = diffusers.DiffusionPipeline
        folder = Path(self.name).expanduser()
        for library in (diffusers, transformers):
            library.logging.disable_progress_bar()
        load = partial(
            loader.from_pretrained,
            str(folder) if folder.is_dir() else self.name,
            use_safetensors=True,
            dtype=dtype,
        )
        try:
            try:  # diffusers would ask the hub on every run, even with all its files here.
                pipeline = load(local_files_only=True)
            except (OSError, ValueError):
                pipeline = load()
        except Exception as error:  # The hub client lets its HTTP library's own errors through.
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise ModelError(
                f"diffusers cannot load {self.name}: {reason} "
                "Name a text-to-image pipeline with safetensors weights."
            ) from error
        pipeline.set_progress_bar_config(disable=True)
        return pipeline


def fitting_drawings(
    drawer: Drawer,
    rows: Sequence[PoolRow],
    seed: int,
    pool: Pool,
    memo: Memo,
    model: Model,
    progress: Progress,
) -> list[PoolRow]:
    """The rows whose drawing fits the caption, with that for their picture."""
    drawn = []
    for row in tracked(rows, "Drawing", len(rows), progress):
        image = ImageRef("drawing.jpg", Path(), data=drawer.draw(row.caption, seed, memo))
        drawn.append(replace(row, path=None, picture=pool.add_picture(image)))
    measurements = Measurements(pool, memo, model)

    def cosines(pairs: Sequence[PoolRow]) -> list[float]:
        measurements.take(pairs, [], len(pairs), progress)
        readable = (row for row in pairs if pool.key(row.picture) not in measurements.unreadable)
        groups = np.arange(pool.pictures)
        found = []
        for batch in batched(readable, 1024):
            found += measurements.pairs(batch, groups).cosines.tolist()
        return found

    least = drawer.least_cosine
    if least is None:
        least = float(np.quantile(cosines(rows[:: len(rows) // 256 + 1]) or [1], _USUAL_FIT))
    return [row for row, cosine in zip(drawn, cosines(drawn), strict=True) if cosine >= least]
