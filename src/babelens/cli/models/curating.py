"""`babelens curate` and `babelens augment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from babelens.cli.options import AsJson, Force, ModelName, RayAddress, names_in, with_options
from babelens.cli.output import counted, plain, show, show_json, show_table, tally, tell, tell_some
from babelens.cli.progress import showing_progress
from babelens.errors import BadInput
from babelens.models.encoders.checkpoints import DEFAULT_MODEL
from babelens.models.model import Model

if TYPE_CHECKING:
    from babelens.curation.translators import TermBase, Translator

Out = Annotated[
    Path, Option(metavar="FOLDER", help="A new folder, or that of an earlier run to resume or redo.")
]
Shards = Annotated[bool, Option("--shards", help="Also write WebDataset shards.")]
GlossaryFile = Annotated[
    Path | None, Option(metavar="FILE", help="A table with a `term` column, of words to keep as given.")
]


def _read_translator(
    name: Annotated[
        str | None,
        Option(
            "--translator",
            metavar="MODEL",
            help="A MADLAD-400, NLLB or T5 model; with --endpoint, the model's name there.",
        ),
    ] = None,
    endpoint: Annotated[
        str | None,
        Option(metavar="URL", help="Send the captions to this OpenAI-compatible address to translate."),
    ] = None,
    endpoint_langs: Annotated[
        list[str] | None, Option(metavar="LANGS", help="The only languages that its model knows.")
    ] = None,
    translations: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that holds English translations.")
    ] = None,
) -> "Translator | None":
    from babelens.curation.translators import Column, Endpoint, Local

    if translations and (name or endpoint):
        raise BadInput("--translations takes the place of a translator. Give one or the other.")
    if endpoint and not name:
        raise BadInput("--endpoint needs the name of a model there. Give it with --translator.")
    if endpoint_langs and not endpoint:
        raise BadInput("--endpoint-langs needs --endpoint. A local model lists its own languages.")
    if name and "://" in name:
        raise BadInput("--translator names a model. Give the address with --endpoint.")
    if name:
        return Endpoint(endpoint, name, names_in(endpoint_langs)) if endpoint else Local(name)
    return Column(translations) if translations else None


@with_options("translator", _read_translator)
def curate(
    pool: Annotated[str, Argument(help="A data set's folder or table, or its URL. It is never changed.")],
    out: Out,
    keep: Annotated[float, Option(metavar="SHARE", help="The share of the pairs to keep.")] = 0.3,
    against: Annotated[
        list[str] | None, Option(metavar="DATA", help="A test set or a folder of images to keep out.")
    ] = None,
    translate: Annotated[bool, Option("--translate", help="Translate with the default local model.")] = False,
    translator: "Translator | None" = None,
    glossary: GlossaryFile = None,
    select: Annotated[
        Literal["raw", "translated", "union", "both"],
        Option(help="With translations: which selection to write, or how to merge the two."),
    ] = "both",
    shards: Shards = False,
    ray: RayAddress = None,
    force: Force = False,
    model: ModelName = DEFAULT_MODEL,
    as_json: AsJson = False,
) -> None:
    """Keep a noisy pool's best pairs, fairly between languages.

    A row without `lang` gets its language identified. Rows are dropped if their image is a near-copy of a
    test image, or of an image with better captions. --keep is the share to keep of the rest. It cuts every
    split, so keep a test set that you report on out of the pool.

    --translate runs google/madlad400-3b-mt, which needs the train extra and about 12 GB of memory. NLLB's
    licence is non-commercial. An endpoint's key goes in BABELENS_TRANSLATOR_KEY. A glossary may fix a term's
    translation, in a column for that language.

    \b
    babelens curate crawl --out clean --keep 0.3
    babelens curate crawl --out clean --against test-set --translations english --shards
    babelens curate s3://bucket/crawl --out clean --ray head:6379
    """
    from babelens import curation
    from babelens.curation.results.page import language_table
    from babelens.curation.scoring.selection import Select
    from babelens.curation.translators import Local
    from babelens.curation.workspace import REPORT

    chosen = translator or (Local() if translate else None)
    if glossary and not chosen:
        raise BadInput("A glossary guides a translator. Add --translate, or leave out --glossary.")
    settings = curation.Curation(keep, against or (), chosen, _glossary(glossary), Select(select), shards)
    with showing_progress() as progress:
        summary = curation.curate(pool, out, settings, Model(model, progress), progress, ray, force=force)
    if as_json:
        show_json(plain(summary) | {"out": out.absolute()})
    else:
        show_table(language_table(summary))
        dropped = tally({reason: count for reason, count in summary.dropped.items() if count}) or "none"
        show(f"Kept {summary.kept:,} of {counted(summary.found, 'row')}. Dropped: {dropped}.")
    tell_some(summary.warnings)
    tell(f"Wrote {out / 'captions.tsv'} and {out / REPORT}.")


@with_options("translator", _read_translator)
def augment(
    data: Annotated[Path, Argument(help="A data set's folder or table. It is never changed.")],
    out: Out,
    to: Annotated[
        list[str] | None, Option(metavar="LANGS", help="Translate into these languages, such as de,ja.")
    ] = None,
    back_translate: Annotated[
        list[str] | None, Option(metavar="LANGS", help="Reword by a round trip through these languages.")
    ] = None,
    substitute: Annotated[
        list[str] | None,
        Option(metavar="LANGS", help="Swap words of English captions for those of these languages."),
    ] = None,
    dictionary: Annotated[
        Path | None,
        Option(metavar="FILE", help="Word pairs for --substitute, in place of the built-in vocabulary."),
    ] = None,
    synonyms: Annotated[bool, Option("--synonyms", help="Swap words for their synonyms.")] = False,
    delete: Annotated[bool, Option("--delete", help="Leave out words at random.")] = False,
    variants: Annotated[
        int, Option(metavar="N", help="The most rows that each text method makes from a caption.")
    ] = 1,
    sources: Annotated[
        list[str] | None,
        Option("--from", metavar="LANGS", help="Make rows only from captions in these languages."),
    ] = None,
    draw: Annotated[
        str | None, Option(metavar="PIPELINE", help="A diffusers pipeline that draws English captions.")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Its denoising steps, if not its own number.")
    ] = None,
    synthetic_share: Annotated[
        float, Option(metavar="SHARE", help="The most that drawings may be of the images.")
    ] = 0.2,
    min_cosine: Annotated[
        float | None,
        Option(metavar="X", help="What a drawing needs. By default, what 90% of the real pairs reach."),
    ] = None,
    translator: "Translator | None" = None,
    glossary: GlossaryFile = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="For the random choices.")] = 0,
    shards: Shards = False,
    force: Force = False,
    model: ModelName = DEFAULT_MODEL,
    as_json: AsJson = False,
) -> None:
    """Make more training pairs from a data set. Each new row names its origin.

    --out gets the whole data set and the new rows, which are made from training rows only. Their source's
    caption is in `made_from`. Words are swapped without grammar, and the results are not filtered.

    \b
    babelens augment photos --out more --synonyms --delete --substitute sw
    babelens augment photos --out more --to de,ja --back-translate fr --variants 2
    """
    from babelens import curation
    from babelens.curation.augmenting.drawing import Drawer
    from babelens.curation.translators import Local

    settings = curation.Augmentation(
        translate_to=names_in(to),
        back_translate=names_in(back_translate),
        substitute=names_in(substitute),
        synonyms=synonyms,
        deletion=delete,
        drawer=Drawer(draw, steps, min_cosine) if draw else None,
        synthetic_share=synthetic_share,
        variants=variants,
        sources=names_in(sources),
        translator=translator or (Local() if to or back_translate else None),
        glossary=_glossary(glossary),
        dictionary=dictionary,
        seed=seed,
        shards=shards,
    )
    with showing_progress() as progress:
        summary = curation.augment(data, out, settings, Model(model, progress), progress, force=force)
    if as_json:
        show_json(plain(summary) | {"out": out.absolute()})
    else:
        made = tally(summary.made) or "none"
        show(f"Copied {summary.copied:,} of {counted(summary.found, 'row')}. Made: {made}.")
    tell_some([*summary.warnings, *(f"Skipped {skip}" for skip in summary.skipped)])
    tell(f"Wrote {out / 'captions.tsv'}.")


def _glossary(file: Path | None) -> "TermBase":
    from babelens.curation.translators import TermBase

    return TermBase.read(file) if file else TermBase()
