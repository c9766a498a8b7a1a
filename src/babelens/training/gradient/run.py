"""`babelens train`: from a recipe and a data set to a model's folder."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch.utils.tensorboard import SummaryWriter

from babelens.training.gradient.catalogues import open_captioned
from babelens.training.gradient.corpus import Corpus
from babelens.training.gradient.dual_encoder import DualEncoder
from babelens.training.gradient.folder import RunFolder
from babelens.training.gradient.loop import History, Loop, Record
from babelens.training.gradient.objective import Objective
from babelens.training.gradient.reranking import Reranking
from babelens.training.gradient.runtime import Runtime
from babelens.training.recipes import Recipe, RerankRecipe, as_toml
from babelens.training.release.reports import Outcome, write_reports
from babelens.work import Progress, quiet

_SKIPS_TOLD = 5


def train(
    recipe: Recipe | RerankRecipe,
    data: Path,
    out: Path,
    progress: Progress = quiet,
    tell: Callable[[str], None] = lambda line: None,
) -> Outcome | None:
    """Starts the run, or goes on with it. Of several processes, the first returns the outcome."""
    folder, settings = RunFolder(out), recipe.model_dump(exclude={"description", "save_seconds"})
    folder.check(recipe=settings)
    runtime = Runtime(recipe)
    if runtime.rank:
        progress, tell = quiet, lambda line: None
    dataset, notes = open_captioned(data, recipe.data.captions)
    corpus = Corpus(dataset, recipe.data, progress)
    if done := folder.check(data=corpus.digest).get("outcome"):
        folder.drop_state()  # The run may have been killed just before it did.
        tell(f"{folder.path} already holds this run's model. Nothing was changed.")
        return None if runtime.rank else Outcome(**done | {"model": str(folder.path)})
    objective = prepare(recipe, corpus, runtime, progress)
    objective.rehearse(progress)
    skips = [f"Skipped {skip}" for skip in corpus.skipped[:_SKIPS_TOLD]]
    for line in (*skips, *notes, *corpus.notes, *objective.notes):
        tell(line)

    with ExitStack() as stack:
        loop = Loop(objective, recipe, corpus, runtime, folder.state, progress)
        if not runtime.rank:
            stack.enter_context(folder.claimed(recipe=settings, data=corpus.digest, models=objective.sources))
            (folder.path / "recipe.toml").write_text(as_toml(recipe), "utf-8")
            loop.observe = _Observer(folder.path / "tensorboard", tell, stack)
        runtime.meet()
        history = loop.run()
        if runtime.rank:
            return None
        told = len(objective.notes)
        objective.notes += _misgivings(history)
        with folder.delivering() as draft:
            objective.write(draft, progress)
            outcome = Outcome.of(
                folder.path, recipe, corpus, history, [*notes, *corpus.notes, *objective.notes]
            )
            write_reports(draft, outcome, recipe, list(objective.sources), history)
        folder.finish(vars(outcome))
    for line in objective.notes[told:]:
        tell(line)
    return outcome


def prepare(
    recipe: Recipe | RerankRecipe, corpus: Corpus, runtime: Runtime, progress: Progress = quiet
) -> Objective:
    """Loads and tries every model that the recipe names."""
    torch.manual_seed(recipe.seed)
    if isinstance(recipe, RerankRecipe):
        return Reranking(recipe, corpus, runtime, progress)
    return DualEncoder(recipe, corpus, runtime, progress)


def _misgivings(history: History) -> list[str]:
    before, after = history.validations[0]["score"], history.best["score"]
    worse = f"Training lowered the held-out mean recall from {before:.1%} to {after:.1%}."
    return [f"{worse} Try more data, more steps or lower rates."] * (after < before)


@dataclass
class _Observer:
    folder: Path
    tell: Callable[[str], None]
    stack: ExitStack
    _board: SummaryWriter = field(init=False)

    def __call__(self, record: Record) -> None:
        if "resumed" in record or not record["step"]:
            # TensorBoard hides what a killed run logged past its last checkpoint.
            first = record.get("resumed", -1) + 1
            self._board = self.stack.enter_context(
                SummaryWriter(self.folder, purge_step=first, flush_secs=10)
            )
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
