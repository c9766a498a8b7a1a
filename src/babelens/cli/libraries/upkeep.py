"""Commands that look after a library, and move its contents in and out."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from babelens.cli.libraries.indexing import summary
from babelens.cli.options import AsJson, Force, LibraryModel, LibraryPath, filtered, opened
from babelens.cli.output import answer, counted, plain, show, show_json, tally, tell_some
from babelens.models.packs import pack_store
from babelens.store.record.queries.filters import Filters


def status(library: LibraryPath = None, as_json: AsJson = False) -> None:
    """Show what is indexed, skipped and installed."""
    with opened(library, create=False) as source:
        found, installed = source.status(), pack_store.listed(store=source.pack_store)
    names = sorted({entry.name if entry.pack else f"{entry.name} (unreadable)" for entry in installed})
    if as_json:
        show_json(plain(found) | {"packs": names})
        return
    show(f"Library  {found.library}")
    changing = f", changing to {found.next_model}" if found.next_model else ""
    show(f"Model    {found.model or 'none yet'}{changing}")
    show(f"Holds    {counted(found.images, 'image')}, {counted(found.vectors, 'vector')}")
    if found.items:
        show(f"Items    {found.items:,} in the catalogue")
    show(f"Packs    {', '.join(names) or 'none'}")
    show(f"Extras   {', '.join(found.extras) or 'none'}")
    for folder in found.folders:
        show()
        show(folder.path)
        offline = f", {folder.offline:,} offline" if folder.offline else ""
        when = (
            f"indexed {folder.indexed[:16].replace('T', ' ')}" if folder.indexed else "not fully indexed yet"
        )
        show(f"  {counted(folder.images, 'image')}{offline}; {when}")
        if folder.exclude:
            show(f"  Excluding: {', '.join(folder.exclude)}")
        if folder.left_out:
            show(f"  Left out: {tally(folder.left_out)}")
    if found.skipped:
        show()
        show("Skipped")
    for path, reason in found.skipped:
        show(f"  {path}: {reason}")


def relocate(
    old: Annotated[Path, Argument(help="Where the folder, or its drive, was.")],
    new: Annotated[Path, Argument(help="Where it is now.")],
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Follow a folder to a new path, without embedding anything.

    \b
    babelens relocate ~/Archive ~/Drive/Archive
    """
    with opened(library, create=False) as source:
        count = source.relocate(old, new)
    answer(as_json, {"relocated": count}, f"Relocated {counted(count, 'folder')}.")


def forget(
    folder: Annotated[Path, Argument(help="An indexed folder, or one inside it.")],
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Erase all that the library holds about a folder. Its files are not touched.

    The record is rewritten so that no file of the library keeps the bytes. That needs up to twice its size in
    free space, and waits up to ten minutes for programs that are reading. If it is interrupted, the next
    command finishes it. Backups, exports and the disk's free blocks are beyond its reach.

    A forgotten subfolder returns when its parent is next indexed, unless you exclude it.

    \b
    babelens forget ~/Pictures/Screenshots
    """
    with opened(library, create=False) as source:
        count = source.forget(folder)
    answer(as_json, {"forgotten": count}, f"Forgot {counted(count, 'image')}.")


def prune(library: LibraryPath = None, as_json: AsJson = False) -> None:
    """Delete the vectors of deleted files and of former models."""
    with opened(library, create=False) as source:
        count = source.prune()
    answer(as_json, {"pruned": count}, f"Deleted {counted(count, 'vector')}.")


def backup(
    target: Annotated[Path, Argument(help="A new folder, which then works as --library.")],
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Copy the library, even while it is in use.

    The copy's tables are checked, and a damaged record is refused. SQLite has no checksums, so a changed byte
    within a vector goes unnoticed. A library in PostgreSQL becomes a folder too, with its packs in `packs/`.

    \b
    babelens backup saved.library
    """
    with opened(library, create=False) as source:
        source.backup(target)
    answer(as_json, {"backup": target}, f"Copied the library to {target}.")


@filtered
def export(
    file: Annotated[Path, Argument(help="The Parquet file to write.")],
    filters: Filters,
    force: Force = False,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Write paths, vectors, ids and attributes to a Parquet file.

    \b
    babelens export library.parquet
    babelens export shoes.parquet --where category=Shoes
    """
    with opened(library, create=False) as source:
        count = source.export(file, force=force, **filters)
    answer(as_json, {"exported": count, "file": file}, f"Exported {counted(count, 'image')} to {file}.")


def import_(
    file: Annotated[Path, Argument(help="A Parquet file with the columns path and vector.")],
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Add the images and vectors of a Parquet file. Their files need not be here.

    The whole file is checked first, and one bad row stops the import. Nothing is ever deleted: a new path is
    added, a path that was imported before is updated, and a path in an indexed folder is left alone. When the
    files arrive, `babelens index FOLDER` takes them over.

    \b
    babelens import laptop.parquet
    babelens import shoes.parquet --library shop.library
    """
    with opened(library, model) as target:
        report = target.import_(file)
    answer(as_json, report, summary(report))
    tell_some([f"Skipped {path}: {reason}" for path, reason in report.skipped])
