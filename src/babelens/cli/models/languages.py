"""`babelens languages`, `babelens learn` and `babelens packs`."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from babelens.cli.options import AsJson, Force, LibraryModel, LibraryPath, opened
from babelens.cli.output import answer, counted, show, show_json, tell, tell_some
from babelens.cli.progress import showing_progress
from babelens.errors import BadInput, ModelMismatch
from babelens.library import Library
from babelens.models.packs import pack_store
from babelens.models.packs.pack import Pack
from babelens.outputs import OutputFile
from babelens.store.record.engines.locations import is_address
from babelens.text.languages import closest, language_name
from babelens.work import Progress, quiet

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="List, share, install and remove language packs."
)

PackName = Annotated[str, Argument(help="The pack's name, such as brx.")]


def languages(
    lang: Annotated[str | None, Argument(help="Only this one, such as sw or Swahili.")] = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show how well each language works with the default model.

    \b
    babelens languages
    babelens languages Swahili
    """
    from babelens.models.multilingual.levels import language_levels

    with opened(library, create=False) as source:
        taught = [entry.pack.about for entry in pack_store.listed(store=source.pack_store) if entry.pack]
    packs = {about.lang for about in taught if not about.jargon}
    levels = {one.lang: one for one in language_levels()}
    known = closest(lang, levels) if lang else None
    if lang and not known:
        has_pack = closest(lang, packs)
        state = "works through its pack" if has_pack else "is not understood. `babelens learn` teaches it"
        tell(f"{language_name(lang)} {state}.")
        raise Exit(0 if has_pack else 1)
    if not as_json:
        show(f"{'':9} {'level':7} {'recall':>6} {'stock':>5} {'tags':>5}")
    for one in [levels[known]] if known else levels.values():
        has_pack = closest(one.lang, packs)
        figures = f"{'':12}" if one.recall is None else f"{one.recall:6.0f} {one.stock_recall:5.0f}"
        names = " · ".join(dict.fromkeys([one.name, one.own_name])) + (" (has a pack)" if has_pack else "")
        record = vars(one) | {"pack": bool(has_pack)}
        answer(as_json, record, f"{one.lang:9} {one.level:7} {figures} {one.tags:5}  {names}")
    if not as_json:
        tell("Recall is how often a caption finds its photo first among 1,085; stock is the model's own.")
        tell("A listed language has a word list, and was not measured. `babelens learn` improves any.")


def learn(
    lang: Annotated[str, Argument(help="The language, such as brx or Bodo.")],
    files: Annotated[list[Path], Argument(help="Tables of sentence pairs, words, jargon or captions.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the pack to this file, in place of installing it."),
    ] = None,
    force: Annotated[
        bool,
        Option("--force", help="Learn even if the files seem to be in another language, and replace --out."),
    ] = False,
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Teach a language from text alone, and install its pack. Nothing needs indexing again.

    \b
    babelens learn brx pairs.tsv                        # columns: en, brx
    babelens learn vi captions-en.tsv captions-vi.tsv   # columns: image, lang, caption
    babelens learn en jargon.csv                        # columns: term, meaning
    babelens learn en jargon.csv --library shop.library # for that library alone
    """
    from babelens.training import learning

    with showing_progress() as progress, _to_teach(library, model, progress) as source:
        lesson = learning.learn(lang, *files, model=source.model, out=out, force=force, progress=progress)
    tell_some([f"Skipped {reason}" for reason in lesson.skipped])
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
        installed = pack_store.listed(store=source.pack_store)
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
    name: PackName,
    file: Annotated[Path, Argument(help="The file to write.")],
    force: Force = False,
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Copy a pack to a file, to share it.

    \b
    babelens packs export brx bodo.pack
    """
    with opened(library, model, create=False) as source:
        found = pack_store.files_named(name, source.pack_store)
        if len(found) > 1:
            found = [path for path in found if source.model.identity.text_side in path.name]
    if len(found) != 1:
        raise BadInput(f"Several models have a {name} pack. Say which with --model.")
    Pack.load(found[0])  # A damaged one is not passed on.
    with OutputFile(file, "packs export", found, force=force).writing() as draft:
        shutil.copyfile(found[0], draft)
    answer(as_json, {"file": file}, f"Wrote {file}.")


@app.command()
def install(
    file: Annotated[Path, Argument(help="What `packs export` or `learn --out` wrote.")],
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Install a pack from a file. It replaces the one of that name.

    \b
    babelens packs install bodo.pack
    """
    pack = Pack.load(file)
    with _to_teach(library, model) as source:
        if not pack.fits(source.model.identity):
            raise ModelMismatch(
                f"{file} was fitted to {pack.about.model}, not {source.model.name}. "
                "Name that model with --model, or run `babelens learn` on the pack's pairs."
            )
        pack_store.install(pack, source.pack_store)
    answer(as_json, {"installed": pack.about.name}, f"Installed the {pack.about.name} pack.")


@app.command()
def remove(name: PackName, library: LibraryPath = None, as_json: AsJson = False) -> None:
    """Remove a pack, for every model.

    \b
    babelens packs remove brx
    """
    with opened(library, create=False) as source:
        for file in pack_store.files_named(name, source.pack_store):
            source.pack_store.remove(file.name)
    answer(as_json, {"removed": name}, f"Removed the {name} pack.")


def _to_teach(library: str | None, model: str | None, progress: Progress = quiet) -> Library:
    """A database may get its packs before its images. A folder that holds no library is a mistake."""
    return Library(library, model, progress=progress, create=library is None or is_address(library))
