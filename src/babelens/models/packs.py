"""The installed language packs. A running program notices when they change."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from babelens.errors import BabelensError, BadInput, ModelError, NotFound
from babelens.machine import home
from babelens.models.checkpoints import Identity
from babelens.models.pack import Pack
from babelens.text.languages import language_tag

SUFFIX = ".pack"


@dataclass(frozen=True)
class Installed:
    name: str
    file: Path
    pack: Pack | None
    problem: str | None = None
    """Why there is no pack, and how to be rid of the file."""


def listed(text_side: str = "") -> list[Installed]:
    """The files for this text tower, or all, readable or not."""
    found = []
    for file in _files():
        with suppress(FileNotFoundError):  # It was removed just now.
            if file.stem.endswith(text_side):
                stat = file.stat()
                found.append(_load(file, (stat.st_ino, stat.st_size, stat.st_mtime_ns)))
    return found


def installed(model: Identity) -> list[Pack]:
    """This model's. One that cannot be used is an error, since searches would silently get worse."""
    found = []
    for entry in listed(model.text_side):
        if not (entry.pack and entry.pack.fits(model)):
            raise ModelError(entry.problem or f"{entry.file} is another model's. {_removal(entry.name)}")
        found.append(entry.pack)
    return found


def install(pack: Pack) -> Path:
    """It replaces the pack of that name for the same text tower."""
    side = "".join(filter(str.isalnum, pack.about.text_side))
    pack.save(file := home() / "packs" / f"{pack.about.name}.{side}{SUFFIX}")
    return file


def files_named(name: str) -> list[Path]:
    """One for each model that has a pack of this name. They need not be readable."""
    language, jargon, _ = name.lower().partition("-jargon")
    names = {name}
    with suppress(BadInput):
        names.add(language_tag(language) + jargon)
    if found := [file for file in _files() if _name(file) in names]:
        return found
    raise NotFound(f"No pack is named {name!r}. `babelens packs list` shows those that are installed.")


def _name(file: Path) -> str:
    return file.name.partition(".")[0]


def _removal(name: str) -> str:
    return f"Remove it with `babelens packs remove {name}`."


def _files() -> list[Path]:
    with suppress(FileNotFoundError), os.scandir(home() / "packs") as entries:
        return sorted(
            Path(entry) for entry in entries if entry.name.endswith(SUFFIX) and entry.name[0] != "."
        )
    return []


@lru_cache(maxsize=64)
def _load(file: Path, version: object) -> Installed:
    try:
        return Installed(_name(file), file, Pack.load(file))
    except BabelensError as error:
        return Installed(_name(file), file, None, f"{str(error).rstrip('.')}. {_removal(_name(file))}")
