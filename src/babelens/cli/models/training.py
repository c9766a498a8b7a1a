"""`babelens train` and `babelens fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from babelens.cli.options import AsJson, Force, ModelName
from babelens.cli.output import answer, show, show_json, tell
from babelens.cli.progress import showing_progress
from babelens.errors import BadInput
from babelens.machine import require
from babelens.models.encoders.checkpoints import DEFAULT_MODEL
from babelens.models.model import Model
from babelens.outputs import OutputFolder


def train(
    recipe: Annotated[str | None, Argument(help="A shipped recipe's name, or a TOML file.")] = None,
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="A data set's folder or table, or a catalogue.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="A new folder, or that of a run to go on with.")
    ] = None,
    small: Annotated[bool, Option("--small", help="Towers and a teacher that a CPU can train.")] = False,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Steps in each stage, in place of its epochs.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="Name the shipped recipes.")] = False,
    showing: Annotated[bool, Option("--show", help="Print the recipe with every key, and stop.")] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train or tune a model. Its folder works as --model. The same command resumes a stopped run.

    Without a validation split, a tenth of the images is held out, 500 at most. The checkpoint with the best
    mean recall is kept. A loss that the data cannot feed is left out, with a note.

    The module babelens.training.recipes.schema explains each key of a recipe.

    \b
    babelens train adapt --data catalogue.csv --out shop-model
    babelens train clip-sigrot --small --data czech-photos --out czech --set seed=1
    babelens train three-stage --show > my-recipe.toml
    """
    from babelens.training import recipes

    if listing:
        for name in recipes.shipped():
            answer(as_json, {"name": name, "description": recipes.read_recipe(name).description}, name)
        return
    if recipe is None:
        raise BadInput(f"Name a recipe: a TOML file, or one of {', '.join(recipes.shipped())}.")
    chosen = recipes.read_recipe(recipe, settings or (), small=small, steps=steps)
    require("train", "Training")
    if showing:
        if as_json:
            show_json(chosen.model_dump())
        else:
            print(recipes.as_toml(chosen), end="")
        return
    if data is None or out is None:
        raise BadInput("Training needs both --data, a data set, and --out, a new folder for the model.")
    if force and Path(recipe).is_file():  # A new run writes its own recipe.toml.
        OutputFolder(out, "run.json", [], [recipe])

    from babelens.training.gradient import run
    from babelens.training.gradient.release.writing import ADAPTER_FOLDER

    with showing_progress() as progress:
        outcome = run.train(chosen, data, out, progress, tell, force=force)
    if outcome and as_json:
        show_json(outcome)
    elif outcome:
        show(outcome.summary())
        show(f"Use it with --model {outcome.model}. Its report.html has the curves.")
        if (adapter := Path(outcome.model, ADAPTER_FOLDER)).is_dir():
            show(f"To share it, copy {adapter} alone, which works as --model too.")


def fit(
    captions: Annotated[
        Path | None, Option(metavar="FILE", help="A table of further English captions.")
    ] = None,
    wordnet: Annotated[
        Path | None, Option(metavar="FOLDER", help="WordNet 3.0's folder, for further words.")
    ] = None,
    dataset: Annotated[
        Path | None, Option(metavar="DATA", help="Captioned photos, to calibrate relevance on.")
    ] = None,
    judged: Annotated[
        list[Path] | None, Option(metavar="FOLDER", help="A further folder that holds judged photos.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Read an eighth as much. Tags and the cut-off come out rougher.")
    ] = False,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Keep the model's bridge and tags, and only calibrate them again.")
    ] = False,
    glossary: Annotated[bool, Option("--glossary", help="Fit the glossary instead, into --out.")] = False,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write the result there, in place of installing it.")
    ] = None,
    force: Force = False,
    model: ModelName = DEFAULT_MODEL,
    as_json: AsJson = False,
) -> None:
    """Fit the multilingual bridge to another model. No library needs indexing again.

    \b
    babelens fit --model google/siglip2-so400m-patch14-384 --quick
    """
    from babelens.training.fitting import bundles

    with showing_progress() as progress:
        file = bundles.fit(
            Model(model, progress, plain=True, remember=True),
            out,
            progress,
            captions=captions,
            wordnet=wordnet,
            dataset=dataset,
            judged=judged or (),
            effort=bundles.QUICK if quick else bundles.FULL,
            recalibrate=recalibrate,
            glossary=glossary,
            force=force,
        )
    answer(as_json, {"file": file}, f"Wrote {file}")
