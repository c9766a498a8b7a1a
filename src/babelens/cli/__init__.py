"""The `babelens` command: parse, call, show."""

import io
import sys
import warnings
from typing import Annotated

import typer

from babelens.cli import (
    catalogue,
    curating,
    evaluating,
    fitting,
    history,
    indexing,
    languages,
    searching,
    serving,
    tagging,
    training,
    transfer,
    upkeep,
)
from babelens.cli.cluster import with_ray_address
from babelens.cli.options import refuse_stray_addresses
from babelens.cli.output import tell
from babelens.errors import BabelensError, BadInput

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    searching.search,
    indexing.index,
    serving.serve,
    serving.prepare,
    tagging.tag,
    tagging.describe,
    curating.duplicates,
    curating.curate,
    curating.augment,
    searching.demo,
    history.history,
    evaluating.eval,
    languages.learn,
    fitting.fit,
    training.train,
    upkeep.status,
    upkeep.relocate,
    upkeep.forget,
    upkeep.prune,
    upkeep.backup,
    transfer.export,
):
    app.command()(command)
app.command("import")(transfer.import_)
app.add_typer(catalogue.app, name="catalogue")
app.add_typer(languages.app, name="packs")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"babelens {version('babelens')}")
        raise typer.Exit


@app.callback()
def _babelens(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find and tag images in any language, on your own machine."""


def main() -> None:
    # A damaged file is reported once, with its name, when it is skipped.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        refuse_stray_addresses(sys.argv[1:])
        sys.argv[1:] = with_ray_address(sys.argv[1:])
        app(prog_name="babelens")
    except (BabelensError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, BadInput) else 1)
