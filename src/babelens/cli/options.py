"""Options that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from babelens.cli.progress import showing_progress
from babelens.errors import BadInput
from babelens.library import Library
from babelens.store.locations import SCHEME

LibraryPath = Annotated[
    str | None,
    Option(
        "--library",
        envvar="BABELENS_LIBRARY",
        metavar="PATH|URL",
        help="The library's folder or postgresql:// address, if not the default one.",
    ),
]
ModelName = Annotated[
    str | None,
    Option("--model", help="A CLIP or SigLIP checkpoint, as a hub id or a folder, or a trained model."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON Lines.")]
Lang = Annotated[str | None, Option("--lang", help="A language tag, such as de or pt-BR.")]
Precise = Annotated[bool, Option("--precise", help="Look at parts of each picture too. Slow the first time.")]

InFolder = Annotated[Path | None, Option("--in", help="Only this folder, as it was last indexed.")]
Since = Annotated[
    str | None, Option("--since", help="Only photos taken from 2024, 2024-05 or 2024-05-17 on.")
]
Until = Annotated[str | None, Option("--until", help="Only photos taken up to the end of this date.")]
Types = Annotated[list[str] | None, Option("--type", help="Only these file types, such as jpeg,raw.")]
HavingTags = Annotated[
    list[str] | None, Option("--tag", help="Only images with this built-in tag, in any language.")
]
Where = Annotated[
    list[str] | None, Option("--where", help='Only items such as colour=Blue or "price<50". May be repeated.')
]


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
