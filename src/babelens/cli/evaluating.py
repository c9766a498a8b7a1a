"""`babelens eval`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from babelens.cli.options import AsJson, ModelName
from babelens.cli.output import printable, show, show_json, tell
from babelens.cli.progress import showing_progress
from babelens.errors import BadInput
from babelens.models.checkpoints import DEFAULT_MODEL
from babelens.models.model import Model

if TYPE_CHECKING:
    from babelens.evaluation import Report
    from babelens.evaluation.tables import Table

_SKIPS_SHOWN = 20
_WIDEST_NAME = 20


class Captions(StrEnum):
    FIRST = "first"
    ALL = "all"


def eval(
    dataset: Annotated[Path, Argument(help="A data set's folder or table.")],
    model: ModelName = None,
    against: Annotated[
        str | None, Option(help="A second model to set beside it, or `plain` for the same one as published.")
    ] = None,
    plain: Annotated[bool, Option("--plain", help="No bridge, packs or corrections.")] = False,
    captions: Annotated[
        Captions, Option(help="Which captions of an image, in each language.")
    ] = Captions.ALL,
    split: Annotated[str | None, Option(help="By default test, else val, else all.")] = None,
    lang: Annotated[list[str] | None, Option(help="Only these languages, such as de,ja.")] = None,
    hint: Annotated[bool, Option("--hint", help="Tell the model the language of each text.")] = False,
    by: Annotated[str | None, Option(help="Also report each value of this column, such as domain.")] = None,
    synonyms: Annotated[
        Path | None, Option(help="A table of group, word and lang, in place of the built-in synonyms.")
    ] = None,
    html: Annotated[Path | None, Option(help="Also write a page with a map and the worst failures.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure quality on captioned or labelled images, language by language.

    \b
    babelens eval my-photos --against plain --html report.html
    babelens eval crossmodal-3600 --plain --lang de,ja --by domain --json
    """
    from babelens.evaluation import Settings, compare

    if plain and against == "plain":
        raise BadInput("--plain with --against plain compares a model with itself. Leave out --plain.")
    # The run may take long, so a mistake in this is reported before it.
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise BadInput(f"Cannot write {html}. Name a file in a folder that exists.")
    settings = Settings(
        split, tags_in(lang), "first" if captions is Captions.FIRST else "all", by, synonyms, hint
    )
    sides = [(model or DEFAULT_MODEL, plain)]
    if against:
        sides.append((sides[0][0], True) if against == "plain" else (against, plain))
    with showing_progress() as progress:
        models = [Model(name, progress, plain=bare, remember=True) for name, bare in sides]
        reports = compare(dataset, models, settings, progress)
    _show_records(reports) if as_json else _show_tables(reports)
    skipped = reports[0].skipped
    for skip in skipped if as_json else skipped[:_SKIPS_SHOWN]:
        tell(f"Skipped {skip}")
    if len(skipped) > _SKIPS_SHOWN and not as_json:
        tell(f"Skipped {len(skipped) - _SKIPS_SHOWN:,} more. With --json, all are listed here.")
    if html:
        from babelens.evaluation.page import page

        html.write_text(page(reports), "utf-8", "backslashreplace")
        tell(f"Wrote {html}.")


def tags_in(entries: list[str] | None) -> tuple[str, ...]:
    """The languages of an option that may be repeated, or list several."""
    return tuple(tag for entry in entries or () for tag in entry.replace(",", " ").split())


def _show_records(reports: list["Report"]) -> None:
    for report in reports:
        for language in report.languages:
            names = {"model": report.run.model, "plain": report.run.plain, "lang": language.lang}
            show_json(names | vars(language) | {"overall_cutoff": report.cutoff, "run": report.run})


def _show_tables(reports: list["Report"]) -> None:
    from babelens.evaluation.tables import lettered, model_name, protocol, tables

    show(reports[0].run.dataset)
    show(protocol(reports[0].run))
    for letter, report in lettered(reports):
        show(f"{letter or 'Model'}: {model_name(report.run)}")
    for table in tables(reports):
        show()
        show_table(table)


def show_table(table: "Table") -> None:
    from rich.cells import cell_len, set_cell_size

    def short(text: str) -> str:
        return text if cell_len(text) <= _WIDEST_NAME else set_cell_size(text, _WIDEST_NAME - 1) + "…"

    rows = [[short(printable(cell)) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    show(table.title)
    for row in rows:
        cells = (
            set_cell_size(cell, width) if place < table.keys else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        show("  ".join(cells))
    show(table.note)
