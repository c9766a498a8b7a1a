"""`babelens train`: from a recipe and a data set to a model's folder."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from babelens.errors import ModelError
from babelens.machine import clear_partial, replacing
from babelens.models.encoders.trained import MANIFEST, UNFINISHED
from babelens.outputs import OutputFolder
from babelens.training.gradient.data.catalogues import open_captioned
from babelens.training.gradient.data.corpus import Corpus
from babelens.training.gradient.loop import Loop, Record, TrainingHistory
from babelens.training.gradient.objectives.dual_encoder import DualEncoder
from babelens.training.gradient.objectives.reranking import RerankerObjective
from babelens.training.gradient.release.reports import TrainingOutcome, warnings_of, write_reports
from babelens.training.gradient.release.writing import ADAPTER_FOLDER, rehearse, write_model
from babelens.training.gradient.runtime import Runtime
from babelens.training.recipes import Recipe, RerankRecipe, as_toml
from babelens.work import Progress, quiet

_SKIPS_TOLD = 5
_MODEL_FILES = [
    MANIFEST,
    "config.json",
    "model.safetensors",
    "reranker.safetensors",
    f"{'?' * 16}-{'?' * 16}.safetensors",  # The bundle.
    *(f"{side}/{name}" for side in ("image", "text") for name in ("*.safetensors", "*.onnx", "*.json")),
    f"{ADAPTER_FOLDER}/*.safetensors",
    "tokenizer*",
    "*processor_config.json",
    "special_tokens_map.json",
    "README.md",
    "report.html",
    "history.json",
]


def train(
    recipe: Recipe | RerankRecipe,
    data: Path,
    out: Path,
    progress: Progress = quiet,
    tell: Callable[[str], None] = lambda line: None,
    *,
    force: bool = False,
) -> TrainingOutcome | None:
    """Starts the run, or goes on with it. Of several processes, the first returns the outcome.

    `force` starts anew in a folder that holds another run, or other files.
    """
    folder = OutputFolder(out, "run.json", _MODEL_FILES, [data, *recipe.inputs], force=force)
    settings = recipe.model_dump(exclude={"description", "save_seconds"})
    folder.earlier_run(recipe=settings)
    runtime = Runtime(recipe)
    if runtime.rank:
        progress, tell = quiet, lambda line: None
    dataset, notes = open_captioned(data, recipe.data.captions)
    folder.require_apart_from([dataset.root / "images", *dataset.files])
    corpus = Corpus(dataset, recipe.data, progress)
    corpus.notes = notes + corpus.notes
    if force:  # The folder may be a curated one, whose images this data set names.
        folder.require_apart_from(corpus.image_files())
    parts = {"recipe": settings, "data": corpus.digest}
    if done := folder.earlier_run(**parts).get("outcome"):
        _drop_state(folder)  # The run may have been killed just before it did.
        tell(f"{folder.path} already holds this run's model. Nothing was changed.")
        return None if runtime.rank else TrainingOutcome(**done | {"model": str(folder.path)})
    run = _TrainingRun(recipe, corpus, folder, parts, progress, tell)
    try:
        return run.on(runtime)
    except (RuntimeError, ModelError) as error:
        failure = error.__cause__ if isinstance(error, ModelError) else error
        if not (runtime.may_fall_back and isinstance(failure, RuntimeError)):
            raise
        tell(
            f"The GPU failed, so the CPU takes over: {failure!s:.200} "
            "If it ran out of memory, --set chunk_size=16 may keep a new run on it."
        )
    return run.on(Runtime(recipe, on_cpu=True))


@dataclass
class _TrainingRun:
    recipe: Recipe | RerankRecipe
    corpus: Corpus
    folder: OutputFolder
    parts: dict[str, Any]
    """What must be the same in a run that is resumed."""
    progress: Progress
    tell: Callable[[str], None]

    def on(self, runtime: Runtime) -> TrainingOutcome | None:
        """From the last saved step, if there is one."""
        objective = prepare(self.recipe, self.corpus, runtime, self.progress)
        if isinstance(objective, DualEncoder):
            rehearse(objective)
        self.parts["models"] = objective.sources
        skips = [f"Skipped {skip}" for skip in self.corpus.skipped[:_SKIPS_TOLD]]
        for line in (*skips, *self.corpus.notes, *objective.notes):
            self.tell(line)
        state = self.folder.path / UNFINISHED / "state.pt"
        loop = Loop(objective, self.recipe, self.corpus, runtime, state, self.progress)
        if runtime.rank:
            runtime.meet()
            loop.run()
            return None
        self.folder.earlier_run(**self.parts)
        with (
            self.folder.locked(),
            closing(_Observer(self.folder.path / "tensorboard", self.tell)) as observer,
        ):
            self._begin()
            loop.observe = observer
            runtime.meet()
            return self._finish(objective, loop.run())

    def _begin(self) -> None:
        resuming = self.folder.earlier_run(**self.parts)
        self.folder.replaceable()
        if not resuming:
            _drop_state(self.folder)
            self.folder.mark(**self.parts)
        (self.folder.path / UNFINISHED).mkdir(exist_ok=True)
        recipe_file = self.folder.path / "recipe.toml"
        if not (resuming and recipe_file.exists()):
            with replacing(recipe_file) as draft:
                draft.write_text(as_toml(self.recipe), "utf-8")

    def _finish(
        self, objective: DualEncoder | RerankerObjective, history: TrainingHistory
    ) -> TrainingOutcome:
        told = len(objective.notes)
        objective.notes += warnings_of(history)
        draft = self.folder.path / UNFINISHED / "model"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        if isinstance(objective, DualEncoder):
            write_model(objective, draft, self.progress)
        else:
            if history.gain < 0:
                objective.switch_off()
            objective.write(draft)
        notes = [*self.corpus.notes, *objective.notes]
        outcome = TrainingOutcome.of(self.folder.path, self.recipe, self.corpus, history, notes)
        write_reports(draft, outcome, self.recipe, list(objective.sources), history)
        self._deliver(draft)
        self.folder.mark(**self.parts, outcome=vars(outcome))
        _drop_state(self.folder)
        for line in objective.notes[told:]:
            self.tell(line)
        return outcome

    def _deliver(self, draft: Path) -> None:
        """The files that make the folder a model move in last."""
        names = [file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file()]
        self.folder.clear()
        for name in sorted(names, key=lambda name: (name == "config.json", name == MANIFEST)):
            self.folder.take(draft / name, name)
        shutil.rmtree(draft)


def _drop_state(folder: OutputFolder) -> None:
    unfinished = folder.path / UNFINISHED
    (unfinished / "state.pt").unlink(missing_ok=True)
    clear_partial(unfinished)
    with suppress(OSError):  # It is gone, or holds something of the user's.
        unfinished.rmdir()


def prepare(
    recipe: Recipe | RerankRecipe, corpus: Corpus, runtime: Runtime, progress: Progress = quiet
) -> DualEncoder | RerankerObjective:
    """Loads and tries every model that the recipe names."""
    torch.manual_seed(recipe.seed)
    if isinstance(recipe, RerankRecipe):
        return RerankerObjective(recipe, corpus, runtime, progress)
    return DualEncoder(recipe, corpus, runtime, progress)


class _Observer:
    """Tells the user, and TensorBoard, how the loop is doing."""

    _board: SummaryWriter

    def __init__(self, folder: Path, tell: Callable[[str], None]) -> None:
        self.folder, self.tell = folder, tell

    def close(self) -> None:
        if hasattr(self, "_board"):
            self._board.close()

    def __call__(self, record: Record) -> None:
        if "resumed" in record or not record["step"]:
            # TensorBoard hides what a killed run logged past its last checkpoint.
            first = record.get("resumed", -1) + 1
            self._board = SummaryWriter(self.folder, purge_step=first, flush_secs=10)
        if "resumed" in record:
            self.tell(f"Resuming after step {record['resumed']:,}.")
        elif "losses" in record:
            self._log(record["step"], "loss", record["losses"])
            self._log(record["step"], "schedule", {"rate": record["rate"]})
        else:
            recalls = {lang: figures["mean_recall"] for lang, figures in record["languages"].items()}
            self._log(record["step"], "mean_recall", recalls)
            listed = ", ".join(f"{lang} {recall:.1%}" for lang, recall in recalls.items())
            self.tell(f"Held-out mean recall after {record['step']:,} steps: {listed}")

    def _log(self, step: int, group: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._board.add_scalar(f"{group}/{name}", value, step)
