"""`--ray [ADDRESS]`. Typer has no option whose value may be left out, so it is filled in beforehand."""

import os
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from babelens.cluster import LOCAL, looks_like_address

RayAddress = Annotated[
    str | None,
    Option(
        "--ray",
        metavar="[ADDRESS]",
        help="Run on the Ray cluster at HOST:PORT, or at `auto`. Without an address, start a local one.",
    ),
]


def with_ray_address(arguments: Sequence[str]) -> list[str]:
    """What follows `--ray` is its address only if it looks like one, and no file has that name."""
    filled = list(arguments)
    for at, (argument, following) in enumerate(zip(arguments, [*arguments[1:], ""], strict=False)):
        if argument == "--":
            break
        if argument == "--ray" and (not looks_like_address(following) or os.path.lexists(following)):
            filled[at] = f"--ray={LOCAL}"
    return filled
