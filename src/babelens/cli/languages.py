"""`babelens learn` and `babelens packs`."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from babelens.cli.options import AsJson, LibraryPath, ModelName, opened
from babelens.cli.output import counted, show, show_json, tell
from babelens.cli.progress import showing_progress
from babelens.errors import BadInput, ModelMismatch
from babelens.library import Library
from babelens.models import packs
from babelens.models.checkpoints import DEFAULT_MODEL, Checkpoint
from babelens.models.model import Model
from babelens.models.pack import Pack
from babelens.store.locations import is_address

app = Typer(no_args_is_help=True, help="List, share, install and remove language packs.")

_SKIPS_SHOWN = 5


def learn(
    lang: Annotated[str, Argument(help="The language's tag, such as brx.")],
    files: Annotated[list[Path], Argument(help="Tables of sentence pairs, words, jargon or captions.")],
    out: Annotated[
        Path | None, Option(help="Write the pack to this new file, in place of installing it.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Learn even if the files seem to be in another language.")
    ] = False,
    model: ModelName = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Teach a language from text alone, and install its pack. Nothing needs indexing again.

    \b
    babelens learn brx pairs.tsv                      # columns: en, brx
    babelens learn vi captions-en.tsv captions-vi.tsv # columns: image, lang, caption
    babelens learn en jargon.csv                      # columns: term, meaning
    """
    from babelens.training import learning

    _check_new(out)
    with _to_teach(library) as source, showing_progress() as progress:
        student = Model(_model(model, source), progress, shelf=source.shelf)
        lesson = learning.learn(lang, *files, model=student, out=out, force=force, progress=progress)
    for reason in lesson.skipped[:_SKIPS_SHOWN]:
        tell(f"Skipped {reason}")
    if as_json:
        show_json(lesson)
    else:
        show(f"Read {counted(lesson.pairs, 'pair')}, and skipped {len(lesson.skipped):,}.")
        checked = counted(lesson.checked, "held-out text" if lesson.held_out else "listed term")
        show(
            f"Of {checked}, {lesson.before.first:.0%} found their English first before, "
            f"and {lesson.after.first:.0%} after."
        )
        if lesson.file:
            show(f"Wrote {lesson.file}." if out else f"Installed the {lesson.name} pack.")
    if not lesson.file:
        tell(
            "The pack does not help, so it was not kept. "
            "Check that each row's sides translate each other, or give more pairs."
        )
        raise Exit(1)


@app.command("list")
def list_packs(library: LibraryPath = None, as_json: AsJson = False) -> None:
    """Show the installed packs."""
    with opened(library, create=False) as source:
        installed = packs.listed(shelf=source.shelf)
    for entry in installed:
        about = entry.pack.about if entry.pack else None
        if as_json:
            record = {"name": entry.name, "file": entry.file, "problem": entry.problem}
            show_json(record | (vars(about) if about else {}))
        elif about:
            show(f"{entry.name:12} {counted(about.pairs, 'pair'):>14}  {about.model}  {entry.file}")
        else:
            show(f"{entry.name:12} {entry.problem}")
    if not installed:
        tell("No pack is installed. `babelens learn` makes one.")


@app.command()
def export(
    name: str,
    file: Annotated[Path, Argument(help="A new file.")],
    model: ModelName = None,
    library: LibraryPath = None,
) -> None:
    """Copy a pack to a file, to share it."""
    _check_new(file)
    with opened(library, create=False) as source:
        found = packs.files_named(name, source.shelf)
        if len(found) > 1:
            side = Checkpoint(_model(model, source)).identity.text_side
            found = [path for path in found if side in path.name]
    if len(found) != 1:
        raise BadInput(f"Several models have a {name} pack. Say which with --model.")
    Pack.load(found[0])  # A damaged one is not passed on.
    shutil.copyfile(found[0], file)
    show(f"Wrote {file}.")


@app.command()
def install(file: Path, model: ModelName = None, library: LibraryPath = None) -> None:
    """Install a pack from a file. It replaces the one of that name."""
    pack = Pack.load(file)
    with _to_teach(library) as source:
        checkpoint = Checkpoint(_model(model, source))
        if not pack.fits(checkpoint.identity):
            raise ModelMismatch(
                f"{file} was fitted to {pack.about.model}, not {checkpoint.name}. "
                "Name that model with --model, or run `babelens learn` on the pack's pairs."
            )
        packs.install(pack, source.shelf)
    show(f"Installed the {pack.about.name} pack.")


@app.command()
def remove(name: str, library: LibraryPath = None) -> None:
    """Remove a pack, for every model."""
    with opened(library, create=False) as source:
        for file in packs.files_named(name, source.shelf):
            source.shelf.remove(file.name)
    show(f"Removed the {name} pack.")


def _to_teach(library: str | None) -> Library:
    """A database may get its packs before its images. A folder that holds no library is a mistake."""
    return Library(library, create=library is None or is_address(library))


def _model(model: str | None, source: Library) -> str:
    """The one asked for, else the library's."""
    return model or source.status().model or DEFAULT_MODEL


def _check_new(file: Path | None) -> None:
    if file and file.exists():
        raise BadInput(f"{file} already exists. Name a new file.")
