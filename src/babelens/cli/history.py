"""`babelens history`."""

from typing import Annotated

from typer import Argument, Option

from babelens.cli.options import AsJson, LibraryPath, opened
from babelens.cli.output import show, show_json


def history(
    profile: Annotated[str, Argument(help="Whose history. Any name will do.")],
    like: Annotated[list[str] | None, Option(help="Note that the hit with this id was chosen.")] = None,
    unlike: Annotated[list[str] | None, Option(help="Note that it was turned down.")] = None,
    erase: Annotated[bool, Option("--erase", help="Delete all that the profile has chosen.")] = False,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show, add to or erase the choices by which `search --profile` reorders hits.

    \b
    babelens history anna --like photo:0c1f…
    babelens history anna --erase
    """
    with opened(library, create=False) as source:
        past = source.history(profile)
        if erase:
            past.erase()
        past.record({source.item(id).id: id in (like or ()) for id in [*(like or ()), *(unlike or ())]})
        for id, liked in past.choices().items():
            show_json({"id": id, "liked": liked}) if as_json else show(f"{'+' if liked else '-'} {id}")
