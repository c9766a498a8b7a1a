"""`babelens duplicates`, `babelens curate` and `babelens augment`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from babelens.cli.cluster import RayAddress
from babelens.cli.evaluating import show_table, tags_in
from babelens.cli.indexing import index_quietly
from babelens.cli.options import AsJson, InFolder, LibraryPath, ModelName, Since, Types, Until, Where, opened
from babelens.cli.output import counted, plain, show, show_json, tally, tell
from babelens.cli.progress import showing_progress
from babelens.errors import BadInput
from babelens.models.checkpoints import DEFAULT_MODEL
from babelens.models.model import Model
from babelens.store.filters import Filter

if TYPE_CHECKING:
    from babelens.curation.translators import Glossary, Translator

_NOTES_SHOWN = 20

Out = Annotated[Path, Option("--out", help="A new folder, or that of an earlier run to resume or redo.")]
Shards = Annotated[bool, Option("--shards", help="Also write WebDataset shards.")]
TranslatorName = Annotated[
    str | None,
    Option("--translator", help="A MADLAD-400, NLLB or T5 model; with --endpoint, the model's name there."),
]
EndpointUrl = Annotated[
    str | None, Option("--endpoint", help="Send the captions to this OpenAI-compatible address to translate.")
]
EndpointLangs = Annotated[
    list[str] | None,
    Option("--endpoint-langs", help="The only languages that its model knows, such as de,ja."),
]
Translations = Annotated[
    str | None, Option("--translations", help="The column that holds English translations.")
]
GlossaryFile = Annotated[
    Path | None, Option("--glossary", help="A table with a `term` column, of words to keep as given.")
]


def duplicates(
    folder: Annotated[Path | None, Argument(help="Index this folder first, and look only there.")] = None,
    inside: InFolder = None,
    since: Since = None,
    until: Until = None,
    types: Types = None,
    where: Where = None,
    model: ModelName = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """List resized, recompressed and lightly cropped copies, the largest first. Nothing is deleted.

    \b
    babelens duplicates ~/Pictures
    babelens duplicates --since 2024 --json
    """
    Filter.of(since=since, until=until, types=types, where=where)  # Before indexing, which may take long.
    with opened(library, model, create=folder is not None) as source:
        if not index_quietly(source, folder):
            return
        groups = source.duplicates(
            folder=inside or folder, since=since, until=until, types=types, where=where
        )
    for group in groups:
        files = [(item, path) for item in group for path in item.paths]
        if as_json:
            show_json({"paths": [path for _, path in files], "items": group})
            continue
        for item, path in files:
            notes = [f"id {item.id}"] * item.in_catalogue + ["offline"] * item.offline
            show(f"{path}" + f"  ({', '.join(notes)})" * bool(notes))
        show()
    tell(f"{counted(len(groups), 'group')} of copies." + " Nothing was deleted." * bool(groups))


def curate(
    pool: Annotated[str, Argument(help="A data set's folder or table, or its URL. It is never changed.")],
    out: Out,
    keep: Annotated[float, Option(help="The share of the pairs to keep.")] = 0.3,
    against: Annotated[
        list[str] | None, Option(help="A test set or a folder of images to keep out. May be repeated.")
    ] = None,
    translate: Annotated[bool, Option("--translate", help="Translate with the default local model.")] = False,
    translator: TranslatorName = None,
    endpoint: EndpointUrl = None,
    endpoint_langs: EndpointLangs = None,
    translations: Translations = None,
    glossary: GlossaryFile = None,
    select: Annotated[
        Literal["raw", "translated", "union", "both"],
        Option(help="With translations: which selection to write, or how to merge the two."),
    ] = "both",
    shards: Shards = False,
    ray: RayAddress = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Keep the best pairs of a noisy pool, fairly between its languages.

    \b
    babelens curate crawl --out clean --keep 0.3
    babelens curate crawl --out clean --against test-set --translations english --shards
    babelens curate s3://bucket/crawl --out clean --ray head:6379
    """
    from babelens import curation
    from babelens.curation.output import REPORT
    from babelens.curation.page import language_table
    from babelens.curation.selection import Select

    chosen = _translator(translate, translator, endpoint, endpoint_langs, translations)
    if glossary and not chosen:
        raise BadInput("A glossary guides a translator. Add --translate, or leave out --glossary.")
    settings = curation.Curation(keep, against or (), chosen, _glossary(glossary), Select(select), shards)
    with showing_progress() as progress:
        summary = curation.curate(pool, out, settings, Model(model or DEFAULT_MODEL, progress), progress, ray)
    if as_json:
        show_json(plain(summary) | {"out": out.absolute()})
    else:
        show_table(language_table(summary))
        dropped = tally({reason: count for reason, count in summary.dropped.items() if count}) or "none"
        show(f"Kept {summary.kept:,} of {counted(summary.found, 'row')}. Dropped: {dropped}.")
    _tell_some(summary.warnings)
    tell(f"Wrote {out / 'captions.tsv'} and {out / REPORT}.")


def augment(
    data: Annotated[Path, Argument(help="A data set's folder or table. It is never changed.")],
    out: Out,
    to: Annotated[list[str] | None, Option(help="Translate into these languages, such as de,ja.")] = None,
    back_translate: Annotated[
        list[str] | None, Option(help="Reword by a round trip through these languages.")
    ] = None,
    substitute: Annotated[
        list[str] | None, Option(help="Swap words of English captions for those of these languages.")
    ] = None,
    dictionary: Annotated[
        Path | None, Option(help="Word pairs for --substitute, in place of the built-in vocabulary.")
    ] = None,
    synonyms: Annotated[bool, Option("--synonyms", help="Swap words for their synonyms.")] = False,
    delete: Annotated[bool, Option("--delete", help="Leave out words at random.")] = False,
    variants: Annotated[int, Option(help="The most rows that each method makes from a caption.")] = 1,
    sources: Annotated[
        list[str] | None, Option("--from", help="Make rows only from captions in these languages.")
    ] = None,
    draw: Annotated[str | None, Option(help="A diffusers pipeline that draws English captions.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Its denoising steps, if not its own number.")] = None,
    synthetic_share: Annotated[float, Option(help="The most that drawings may be of the images.")] = 0.2,
    min_cosine: Annotated[
        float | None, Option(help="What a drawing needs. By default, what 90% of the real pairs reach.")
    ] = None,
    translator: TranslatorName = None,
    endpoint: EndpointUrl = None,
    endpoint_langs: EndpointLangs = None,
    translations: Translations = None,
    glossary: GlossaryFile = None,
    seed: Annotated[int, Option(min=0, help="For the random choices.")] = 0,
    shards: Shards = False,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Make more training pairs from a data set. Each new row names its origin.

    \b
    babelens augment photos --out more --synonyms --delete --substitute sw
    babelens augment photos --out more --to de,ja --back-translate fr --variants 2
    """
    from babelens import curation
    from babelens.curation.drawing import Drawer

    settings = curation.Augmentation(
        translate_to=tags_in(to),
        back_translate=tags_in(back_translate),
        substitute=tags_in(substitute),
        synonyms=synonyms,
        deletion=delete,
        drawer=Drawer(draw, steps, min_cosine) if draw else None,
        synthetic_share=synthetic_share,
        variants=variants,
        sources=tags_in(sources),
        translator=_translator(
            bool(to or back_translate), translator, endpoint, endpoint_langs, translations
        ),
        glossary=_glossary(glossary),
        dictionary=dictionary,
        seed=seed,
        shards=shards,
    )
    with showing_progress() as progress:
        summary = curation.augment(data, out, settings, Model(model or DEFAULT_MODEL, progress), progress)
    if as_json:
        show_json(plain(summary) | {"out": out.absolute()})
    else:
        made = tally(summary.made) or "none"
        show(f"Copied {summary.copied:,} of {counted(summary.found, 'row')}. Made: {made}.")
    _tell_some([*summary.warnings, *(f"Skipped {skip}" for skip in summary.skipped)])
    tell(f"Wrote {out / 'captions.tsv'}.")


def _translator(
    wanted: bool, name: str | None, endpoint: str | None, langs: list[str] | None, column: str | None
) -> "Translator | None":
    from babelens.curation.translators import DEFAULT_TRANSLATOR, Column, Endpoint, Local

    if column and (name or endpoint):
        raise BadInput("--translations takes the place of a translator. Give one or the other.")
    if endpoint and not name:
        raise BadInput("--endpoint needs the name of a model there. Give it with --translator.")
    if langs and not endpoint:
        raise BadInput("--endpoint-langs needs --endpoint. A local model lists its own languages.")
    if name and "://" in name:
        raise BadInput("--translator names a model. Give the address with --endpoint.")
    if endpoint and name:
        return Endpoint(endpoint, name, tags_in(langs))
    if column:
        return Column(column)
    return Local(name or DEFAULT_TRANSLATOR) if wanted or name else None


def _glossary(file: Path | None) -> "Glossary":
    from babelens.curation.translators import Glossary

    return Glossary.read(file) if file else Glossary()


def _tell_some(notes: Sequence[str]) -> None:
    for note in notes[:_NOTES_SHOWN]:
        tell(note)
    if len(notes) > _NOTES_SHOWN:
        tell(f"There are {len(notes) - _NOTES_SHOWN:,} more. --json lists them all.")
