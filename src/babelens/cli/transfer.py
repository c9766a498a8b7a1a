"""`babelens export` and `babelens import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from babelens.cli.indexing import summary
from babelens.cli.options import (
    AsJson,
    HavingTags,
    InFolder,
    LibraryPath,
    ModelName,
    Since,
    Types,
    Until,
    Where,
    opened,
)
from babelens.cli.output import counted, show, show_json, tell


def export(
    file: Annotated[Path, Argument(help="The Parquet file to write.")],
    folder: InFolder = None,
    since: Since = None,
    until: Until = None,
    types: Types = None,
    tags: HavingTags = None,
    where: Where = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Write paths, vectors, ids and attributes to a Parquet file.

    \b
    babelens export library.parquet
    babelens export shoes.parquet --where category=Shoes
    """
    with opened(library, create=False) as source:
        count = source.export(
            file, folder=folder, since=since, until=until, types=types, tags=tags, where=where
        )
    if as_json:
        show_json({"exported": count, "file": file})
    else:
        show(f"Exported {counted(count, 'image')} to {file}.")


def import_(
    file: Annotated[Path, Argument(help="A Parquet file with the columns path and vector.")],
    model: ModelName = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Add the images that a Parquet file lists, with their vectors. Their files need not be here.

    \b
    babelens import laptop.parquet
    babelens import shoes.parquet --library shop.library
    """
    with opened(library, model) as target:
        report = target.import_(file)
    show_json(report) if as_json else show(summary(report))
    if report.skipped:
        path, reason = report.skipped[0]
        tell(f"Skipped {counted(len(report.skipped), 'row')}, such as {path}: {reason}. --json lists them.")
