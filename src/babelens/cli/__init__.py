"""The `babelens` command: parse, call, show."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from babelens.cli.finding import duplicates, searching, serving, tagging
from babelens.cli.libraries import cataloguing, indexing, upkeep
from babelens.cli.models import curating, evaluating, languages, training
from babelens.cli.options import refuse_stray_addresses, with_ray_address
from babelens.cli.output import tell
from babelens.errors import BabelensError, BadInput
from babelens.machine import require_cpp_runtime

SECTIONS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Find and tag": {
        "search": searching.search,
        "tag": tagging.tag,
        "describe": tagging.describe,
        "duplicates": duplicates.duplicates,
        "history": searching.history,
        "serve": serving.serve,
        "demo": searching.demo,
    },
    "Fill a library": {
        "index": indexing.index,
        "catalogue": cataloguing.app,
        "import": upkeep.import_,
    },
    "Look after a library": {
        "status": upkeep.status,
        "export": upkeep.export,
        "backup": upkeep.backup,
        "relocate": upkeep.relocate,
        "forget": upkeep.forget,
        "prune": upkeep.prune,
    },
    "Languages and models": {
        "languages": languages.languages,
        "learn": languages.learn,
        "packs": languages.app,
        "train": training.train,
        "fit": training.fit,
        "eval": evaluating.evaluate,
        "prepare": serving.prepare,
    },
    "Training data": {"curate": curating.curate, "augment": curating.augment},
}


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names]
                )


app = typer.Typer(
    cls=_InSections,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for section in SECTIONS.values():
    for name, command in section.items():
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)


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


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # A damaged file is reported once, with its name, when it is skipped.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a pipe a legacy code page, which lacks most scripts. Its file names are UTF-8.
            if not stream.isatty() and sys.getfilesystemencoding() == "utf-8":
                stream.reconfigure(encoding="utf-8")
            stream.reconfigure(errors="backslashreplace")
    try:
        require_cpp_runtime()
        refuse_stray_addresses(arguments)
        app(with_ray_address(arguments), prog_name="babelens")
    except (BabelensError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, BadInput) else 1)
