"""`babelens catalogue`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from babelens.cli.options import AsJson, LibraryPath, ModelName, opened
from babelens.cli.output import counted, show, show_json, tell
from babelens.indexing.entries import CatalogueReport

_SKIPS_SHOWN = 10

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Items with your own ids and attributes.")

Decimal = Annotated[str | None, Option(help="The decimal mark, . or , where the table leaves it open.")]


@app.command()
def load(
    table: Path,
    sync: Annotated[bool, Option("--sync", help="Also delete the items that the table lacks.")] = False,
    allow_mass_delete: Annotated[
        bool, Option("--allow-mass-delete", help="Let --sync delete over 50 items, or over a fifth.")
    ] = False,
    decimal: Decimal = None,
    model: ModelName = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Add or replace the items of a table with an `image` column, and optionally `id` or `sku`."""
    with opened(library, model) as source:
        report = source.catalogue.load(table, sync=sync, allow_mass_delete=allow_mass_delete, decimal=decimal)
    _show(report, as_json)


@app.command()
def update(
    table: Path, decimal: Decimal = None, library: LibraryPath = None, as_json: AsJson = False
) -> None:
    """Change attributes, such as price or stock, without looking at any image."""
    with opened(library, create=False) as source:
        report = source.catalogue.update_from(table, decimal=decimal)
    _show(report, as_json)


@app.command()
def delete(ids: list[str], library: LibraryPath = None, as_json: AsJson = False) -> None:
    """Delete items by id. Their files are not touched."""
    with opened(library, create=False) as source:
        report = source.catalogue.delete(*ids)
    _show(report, as_json)


def _show(report: CatalogueReport, as_json: bool) -> None:
    counts = {name: getattr(report, name) for name in ("added", "updated", "removed", "unchanged")}
    done = [
        f"{count:,} {name}" for name, count in (counts | {"skipped": len(report.skipped)}).items() if count
    ]
    show_json(report) if as_json else show(f"{', '.join(done)}; {report.embedded:,} embedded.")
    for item, reason in report.skipped[:_SKIPS_SHOWN]:
        tell(f"Skipped {item or 'a row'}: {reason}")
    if len(report.skipped) > _SKIPS_SHOWN:
        tell(f"Skipped {len(report.skipped) - _SKIPS_SHOWN:,} more, which --json lists.")
    if report.kept:
        tell(f"Kept {counted(report.kept, 'item')} that the table lacks, since it may be cut off.")
