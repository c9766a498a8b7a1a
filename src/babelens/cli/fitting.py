"""`babelens fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from babelens.cli.options import AsJson, ModelName
from babelens.cli.output import show, show_json
from babelens.cli.progress import showing_progress
from babelens.models.bundle import installed_bundles
from babelens.models.checkpoints import DEFAULT_MODEL
from babelens.models.model import Model


def fit(
    model: ModelName = None,
    captions: Annotated[Path | None, Option(help="A table of further English captions.")] = None,
    wordnet: Annotated[Path | None, Option(help="WordNet 3.0's folder, for further words.")] = None,
    dataset: Annotated[Path | None, Option(help="Captioned photos, to calibrate relevance on.")] = None,
    judged: Annotated[list[Path] | None, Option(help="A further folder that holds judged photos.")] = None,
    glossary: Annotated[bool, Option("--glossary", help="First refit the package's own glossary.")] = False,
    out: Annotated[
        Path | None, Option(help="A folder to write to, in place of installing the result.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit the multilingual bridge to another model. No library needs indexing again.

    \b
    babelens fit --model google/siglip2-large-patch16-256 --captions coco.tsv
    """
    from babelens.training import fitting

    with showing_progress() as progress:
        file = fitting.fit(
            Model(model or DEFAULT_MODEL, progress, plain=True, remember=True),
            out or installed_bundles(),
            progress,
            captions=captions,
            wordnet=wordnet,
            dataset=dataset,
            judged=judged or (),
            glossary=glossary,
        )
    show_json({"file": file}) if as_json else show(f"Wrote {file}")
