"""Options that several commands share."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from babelens.cli.output import as_utf8
from babelens.cli.progress import showing_progress
from babelens.cluster import LOCAL, looks_like_address
from babelens.errors import BadInput
from babelens.library import Library
from babelens.store.record.engines.locations import SCHEME
from babelens.store.record.queries.filters import Filter, Filters

Command = Callable[..., None]

LibraryPath = Annotated[
    str | None,
    Option(
        "--library",
        envvar="BABELENS_LIBRARY",
        metavar="PATH|URL",
        help="The library's folder or postgresql:// address, if not the default one.",
    ),
]
_MODEL = Option(
    "--model", metavar="MODEL", help="A CLIP or SigLIP checkpoint (a hub id or a folder), or a trained model."
)
ModelName = Annotated[str, _MODEL]
LibraryModel = Annotated[str | None, _MODEL]
"""Left out, it is the model that filled the library."""
AsJson = Annotated[bool, Option("--json", help="Print JSON Lines.")]
Force = Annotated[bool, Option("--force", help="Replace an output that is there, even one that you edited.")]
Lang = Annotated[
    str | None, Option("--lang", metavar="LANG", help="A language, such as de, pt-BR or German.")
]
Precise = Annotated[bool, Option("--precise", help="Look at parts of each picture too. Slow the first time.")]
RayAddress = Annotated[
    str | None,
    Option(
        "--ray",
        metavar="[ADDRESS]",
        help="Run on the Ray cluster at HOST:PORT, or at `auto`. Without an address, start a local one.",
    ),
]


def with_options(name: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """In place of the command's parameter `name`, offer those of `build`, and pass what it makes of them."""
    group = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            built = build(**{key: given.pop(key) for key in group})
            command(**given, **{name: built})

        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for parameter in (group.values() if own.name == name else [own])
        ]
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def read_filters(
    inside: Annotated[
        Path | None, Option("--in", metavar="FOLDER", help="Only this folder, as it was last indexed.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="DATE", help="Only photos taken from 2024, 2024-05 or 2024-05-17 on.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="DATE", help="Only photos taken up to the end of this date.")
    ] = None,
    types: Annotated[
        list[str] | None, Option("--type", metavar="TYPES", help="Only these file types, such as jpeg,raw.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="CONDITION", help='Only items such as colour=Blue or "price<50".')
    ] = None,
    tags: Annotated[
        list[str] | None,
        Option("--tag", metavar="NAME", help="Only images with this built-in tag, in any language."),
    ] = None,
    rating: Annotated[int | None, Option(metavar="STARS", help="Only photos with at least so many.")] = None,
    place: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this town, region or country, in any language.")
    ] = None,
    person: Annotated[list[str] | None, Option(metavar="NAME", help="Only photos of this person.")] = None,
    keyword: Annotated[list[str] | None, Option(metavar="WORD", help="Only files with this keyword.")] = None,
    ids: Annotated[list[str] | None, Option("--id", metavar="ID", help="Only this item.")] = None,
) -> Filters:
    filters = Filters(
        folder=inside,
        since=since,
        until=until,
        types=types,
        where=texts_in(where),
        tags=texts_in(tags),
        rating=rating,
        place=texts_in(place),
        person=texts_in(person),
        keyword=texts_in(keyword),
        ids=texts_in(ids) or None,
    )
    Filter.of(**filters)  # A command may index first, which takes long. A mistake is reported before that.
    return filters


filtered = with_options("filters", read_filters)


def within(folder: Path | None, filters: Filters) -> Filters:
    """A command's own folder narrows it too, unless --in names another."""
    return filters | Filters(folder=filters["folder"] or folder)


def texts_in(entries: Sequence[str] | None) -> list[str]:
    return [as_utf8(entry) for entry in entries or ()]


def names_in(entries: Sequence[str] | None) -> tuple[str, ...]:
    """Those of an option that may be repeated, or list several."""
    return tuple(name for entry in entries or () for name in entry.replace(",", " ").split())


def refuse_stray_addresses(arguments: Sequence[str]) -> None:
    """Anywhere but after --library, a usage error or a new file's name would show the password."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if SCHEME.search(argument) and before != "--library" and not argument.startswith("--library="):
            raise BadInput("A postgresql:// address is in the wrong place. Put --library right before it.")


@contextmanager
def opened(path: str | Path | None, model: str | None = None, *, create: bool = True) -> Iterator[Library]:
    """Without `create`, a path that holds no library is a mistake. The default one is always there."""
    with (
        showing_progress() as progress,
        Library(path, model, progress=progress, create=create or path is None) as library,
    ):
        yield library


def with_ray_address(arguments: Sequence[str]) -> list[str]:
    """Typer has no option whose value may be left out, so that of `--ray` is filled in beforehand.

    What follows it is its address only if it looks like one, and no file has that name.
    """
    filled = list(arguments)
    for at, (argument, following) in enumerate(zip(arguments, [*arguments[1:], ""], strict=False)):
        if argument == "--":
            break
        if argument == "--ray" and (not looks_like_address(following) or os.path.lexists(following)):
            filled[at] = f"--ray={LOCAL}"
    return filled
