"""The installed language packs. A running program notices when they change."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from babelens.errors import NotFound
from babelens.machine import home
from babelens.models.pack import Pack
from babelens.text.languages import language_tag

SUFFIX = ".pack"


def installed(text_side: str = "") -> dict[Path, Pack]:
    """Those that were fitted to this text tower, or all."""
    return {file: _load(file, file.stat().st_mtime_ns) for file in _files() if file.stem.endswith(text_side)}


def install(pack: Pack) -> Path:
    """It replaces the pack of that name for the same text tower."""
    side = "".join(filter(str.isalnum, pack.about.text_side))
    pack.save(file := home() / "packs" / f"{pack.about.name}.{side}{SUFFIX}")
    return file


def files_named(name: str) -> list[Path]:
    """One for each model that has a pack of this name. They need not be readable."""
    language, jargon, _ = name.lower().partition("-jargon")
    if found := [file for file in _files() if file.name.startswith(f"{language_tag(language)}{jargon}.")]:
        return found
    raise NotFound(f"No pack is named {name!r}. `babelens packs list` shows those that are installed.")


def _files() -> list[Path]:
    with suppress(FileNotFoundError), os.scandir(home() / "packs") as entries:
        return sorted(
            Path(entry) for entry in entries if entry.name.endswith(SUFFIX) and entry.name[0] != "."
        )
    return []


@lru_cache(maxsize=64)
def _load(file: Path, version: int) -> Pack:
    return Pack.load(file)
