"""`babelens index`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from babelens.cli.options import AsJson, LibraryModel, LibraryPath, RayAddress, opened
from babelens.cli.output import answer, counted, show, tally, tell, tell_some
from babelens.indexing.entries import CatalogueReport
from babelens.indexing.extractors.printed import ReadText
from babelens.indexing.refresh import IndexReport
from babelens.library import Library


def index(
    folders: Annotated[
        list[str] | None,
        Argument(help="Paths, URLs or catalogue tables. Without any, all indexed folders are refreshed."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Pass over what matches. Remembered until given again; '' clears it."),
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Keep running, and follow changes.")] = False,
    precise: Annotated[
        bool, Option("--precise", help="Also compute the regions that precise search needs.")
    ] = False,
    read_text: Annotated[
        ReadText | None,
        Option(
            help="Which pictures to read printed text in. By default, those that look as if they hold any."
        ),
    ] = None,
    ray: RayAddress = None,
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Add or refresh folders.

    A picture is known by its content, so a renamed, moved or copied file is not embedded again. Work is saved
    every two seconds, and the same command resumes it. A damaged file is tried again once it changes.

    Hidden files, recycle bins, other programs' previews and cloud-only placeholders are passed over. Links
    are followed. A pattern to exclude is a shell pattern, in any case. It matches a name at any depth, or
    with a leading / a path from the folder.

    --watch also refreshes every two minutes, since network shares report no changes.

    \b
    babelens index ~/Pictures ~/Archive
    babelens index ~/Pictures --exclude Screenshots --exclude '*.gif' --watch
    babelens index s3://bucket/photos --ray head:6379
    """
    named, patterns = folders or [], exclude or None
    with opened(library, model) as source:
        reports = (
            source.watch(*named, exclude=patterns, precise=precise, read_text=read_text, ray=ray)
            if watch
            else [source.index(*named, exclude=patterns, precise=precise, read_text=read_text, ray=ray)]
        )
        last_trouble = None
        for report in reports:
            trouble = report.skipped, report.offline
            if _changed(report) or trouble != last_trouble:
                answer(as_json, report, summary(report))
                if not as_json:
                    for hint in report.hints:
                        show(hint)
                _warn(report)
            last_trouble = trouble


def index_quietly(library: Library, folder: Path | None) -> bool:
    """Index the folder, if there is one, on the way to another job. Returns whether there are any images."""
    if folder:
        report = library.index(folder)
        if _changed(report):
            for line in (summary(report), *report.hints):
                tell(line)
        _warn(report)
    is_empty = not (len(library) or len(library.catalogue))
    if is_empty:  # Not worth fetching a model for.
        tell("The library is empty. Add a folder with `babelens index FOLDER`.")
    return not is_empty


def _changed(report: IndexReport) -> bool:
    return any((report.added, report.updated, report.moved, report.removed, report.embedded, report.read))


def summary(report: IndexReport | CatalogueReport) -> str:
    names = ("added", "updated", "moved", "removed", "unchanged")
    counts = {name: getattr(report, name, 0) for name in names} | {"skipped": len(report.skipped)}
    done = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "No images found"
    totals = f"{done}; {report.embedded:,} embedded."
    if isinstance(report, CatalogueReport):
        return totals
    if report.read:
        totals += f" Read {counted(report.read, 'picture')} for text."
    if report.left_out:
        totals += f" Left out: {tally(report.left_out)}."
    return totals


def _warn(report: IndexReport) -> None:
    tell_some([f"Skipped {path}: {reason}" for path, reason in report.skipped], "`babelens status`")
    for path, reason in report.offline:
        tell(
            f"{path} is offline ({reason}), and its entries are kept. "
            "If it has moved, use `babelens relocate`; if it is gone for good, `babelens forget`."
        )
    if report.unconverted:
        tell(
            f"The new model could not reach {counted(report.unconverted, 'picture')}, so searches still "
            "use the old one. Bring offline folders back or forget them. If a catalogue's file was edited or "
            "deleted, load its table again or delete its item. For imported images, import the new model's "
            "vectors of them, or forget them. Then run `babelens index`."
        )
