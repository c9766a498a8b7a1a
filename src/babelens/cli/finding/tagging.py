"""`babelens tag` and `babelens describe`."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from babelens.cli.libraries.indexing import index_quietly
from babelens.cli.options import (
    AsJson,
    Force,
    Lang,
    LibraryModel,
    LibraryPath,
    Precise,
    filtered,
    opened,
    texts_in,
    within,
)
from babelens.cli.output import answer, as_utf8, counted, show, show_json, tally, tell
from babelens.concepts.vocabulary import languages, names
from babelens.errors import BadInput
from babelens.outputs import OutputFile
from babelens.store.record.engines.locations import is_address
from babelens.store.record.queries.filters import Filters
from babelens.tagging.naming import in_languages, named
from babelens.tagging.tagger import THRESHOLD
from babelens.tagging.tags import Tag, TagCount, Tagged
from babelens.text.languages import language_tag

Program = Literal["lightroom", "digikam", "darktable"]


@filtered
def tag(
    path: Annotated[Path | None, Argument(help="A folder to index first and tag, or one image.")] = None,
    *,
    lang_options: Annotated[
        list[str] | None,
        Option("--lang", metavar="LANG", help="A language, such as de or German, or several between commas."),
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="FILE|WORDS", help="Your own labels: a list, a table, or words between commas."),
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="The best so many tags, however unsure.")
    ] = None,
    threshold: Annotated[
        float, Option(metavar="X", min=0, max=1, help="The confidence that a tag needs.")
    ] = THRESHOLD,
    count: Annotated[
        bool, Option("--count", help="Count the built-in tags, in place of listing them.")
    ] = False,
    translate: Annotated[
        bool, Option("--translate", help="Translate the keywords that photos already have into --lang.")
    ] = False,
    source_lang: Annotated[
        str | None, Option("--from", metavar="LANG", help="The language of those keywords.")
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the tags to this CSV file.")] = None,
    xmp: Annotated[Program | None, Option(help="Write XMP sidecars for this program.")] = None,
    list_languages: Annotated[bool, Option("--languages", help="List the vocabulary's languages.")] = False,
    force: Force = False,
    precise: Precise = False,
    filters: Filters,
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Tag images, with the built-in vocabulary or your own labels. Images are never changed.

    \b
    babelens tag ~/Pictures --lang vi
    babelens tag ~/Pictures --lang de,fr,it --xmp digikam
    babelens tag ~/Products --labels categories.csv --top 1 --csv tags.csv
    babelens tag ~/Pictures --translate --lang de --xmp digikam
    """
    if list_languages:
        for language in sorted(languages()):
            size = len(names(language))
            answer(as_json, {"lang": language, "concepts": size}, f"{language:9} {size:5,}")
        return
    langs = list(dict.fromkeys(language_tag(one) for given in lang_options or () for one in given.split(",")))
    lang, is_multilingual = next(iter(langs), None), len(langs) > 1
    if is_multilingual and (count or labels is not None):
        raise BadInput("--count and --labels take one --lang.")
    single = path if path and path.is_file() else None
    if (count or translate) and (labels is not None or top or single or threshold != THRESHOLD):
        raise BadInput(
            "--count and --translate take a library or a folder, and no --labels, --top or --threshold."
        )
    if precise and (count or translate or single):
        raise BadInput("--precise tags a library or a folder, and takes no --count or --translate.")
    if count and (translate or csv or xmp):
        raise BadInput("--count only prints counts. Leave out --translate, --csv and --xmp.")
    if source_lang and not translate:
        raise BadInput("--from names the language of keywords to translate. Add --translate.")
    if single and any(filters.values()):
        raise BadInput(f"Filters choose among many images, and {single} is one. Leave them out.")
    if translate and not lang:
        raise BadInput("--translate needs --lang, the language to translate into.")
    if csv and xmp:
        raise BadInput("Give --csv or --xmp, and run the command again for the other.")
    own = None if labels is None else _read_labels(labels)
    # Indexing may take long, so a mistake in these is reported before it.
    output = OutputFile(csv, "tag", [labels, single, model], force=force) if csv else None
    if source_lang:
        language_tag(source_lang)
    if own is None and not (library and is_address(library)):  # A database has word lists of its own.
        for given in langs:
            named(given)
    filters = within(path, filters)
    with opened(library, model, create=path is not None) as source:
        photos: Iterable[Tagged]
        if single:
            tags = source.tag_image(single, own, lang=lang, top=top, threshold=threshold)
            photos = [Tagged("", (single.absolute(),), {}, None, False, tags)]
        elif not index_quietly(source, path):
            return
        elif count:
            _show_counts(source.count_tags(lang=lang, **filters), as_json)
            return
        elif translate and lang:
            photos = source.translate_tags(lang, source=source_lang, each_picture=bool(xmp), **filters)
        else:
            photos = source.tag(
                own,
                lang=lang,
                top=top,
                threshold=threshold,
                precise=precise,
                each_picture=bool(xmp),
                **filters,
            )
        if is_multilingual:
            photos = in_languages(photos, langs, source.pack_store)
        if output:
            from babelens.tagging.spreadsheet import write_csv

            rows = write_csv(photos, output, is_multilingual)
            answer(as_json, {"csv": csv, "rows": rows}, f"Wrote {counted(rows, 'row')} to {csv}.")
        elif xmp:
            _write_sidecars(photos, xmp, as_json)
        else:
            _show_tags(photos, as_json)


def describe(
    images: Annotated[list[Path], Argument(help="Files, which need not be in the library.")],
    caption: Annotated[list[str] | None, Option(metavar="TEXT", help="A candidate caption.")] = None,
    captions: Annotated[Path | None, Option(metavar="FILE", help="Candidates, one to a line.")] = None,
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", min=1, help="The most candidates to show.")
    ] = 5,
    lang: Lang = None,
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Rank your captions for an image, in any language. Without any, write one in English.

    \b
    babelens describe photo.jpg --caption "ein Hund im Schnee" --caption "eine Katze"
    babelens describe photo.jpg
    """
    from babelens.datasets.tables.lines import read_lines

    candidates = texts_in(caption)
    candidates += [line.strip() for _, line in read_lines(captions) if line.strip()] if captions else []
    with opened(library, model, create=False) as source:
        for image in images:
            found = source.describe(image, candidates if caption or captions else None, lang=lang)[:limit]
            if as_json:
                show_json({"path": image.absolute(), "captions": found})
                continue
            show(image)
            for entry in found:
                show(f"{entry.relevance:6.0%}  {entry.text}")


def _read_labels(given: str) -> list[tuple[str, ...]]:
    from babelens.datasets.labels import read_labels
    from babelens.datasets.layouts import TABLE

    is_file = os.path.exists(given) and not os.path.isdir(given)  # noqa: PTH110, PTH112  (any text)
    if is_file or re.fullmatch(TABLE, Path(given).suffix.lower()):
        return read_labels(Path(given))
    if not (labels := [label.strip() for label in re.split("[,，、،]", as_utf8(given)) if label.strip()]):
        raise BadInput("--labels is empty. Give a file, or words between commas.")
    return [(label,) for label in labels]


def _show_tags(photos: Iterable[Tagged], as_json: bool) -> None:
    marked = False
    for photo in photos:
        if as_json:
            show_json({"path": str(photo.path)} | vars(photo))
        else:
            marked |= any(tag.untranslated for tag in photo.tags)
            show(f"{photo.path}: {', '.join(dict.fromkeys(map(_label, photo.tags)))}")
    if marked:
        tell("* has no name in that language.")


def _show_counts(counts: list[TagCount], as_json: bool) -> None:
    for entry in counts:
        answer(as_json, entry, f"{entry.count:8,}  {_label(entry)}")
    if not as_json and any(entry.untranslated for entry in counts):
        tell("* has no name in that language.")


def _label(tag: Tag | TagCount) -> str:
    return f"{tag.label}*" if tag.untranslated else tag.label


def _write_sidecars(photos: Iterable[Tagged], program: Program, as_json: bool) -> None:
    from babelens.tagging.sidecars import write_sidecars

    totals, left_out, ignored = Counter[str](), set[str](), 0

    def in_the_language() -> Iterator[Tagged]:
        # A sidecar has no way to say that a keyword is in another language.
        for photo in photos:
            left_out.update(tag.label for tag in photo.tags if tag.untranslated)
            yield replace(photo, tags=[tag for tag in photo.tags if not tag.untranslated])

    for outcome in write_sidecars(in_the_language(), program):
        totals[outcome.status] += 1
        ignored += outcome.ignored
        if as_json:
            show_json(outcome)
        elif outcome.reason:
            tell(f"Skipped {outcome.path}: {outcome.reason}")
    tell(f"Sidecars: {tally(totals) or 'none'}.")
    if left_out:
        tell(f"Left out {counted(len(left_out), 'tag')} with no name in that language.")
    if ignored:
        tell(f"Lightroom reads only RAW files' sidecars, so it will miss {ignored:,} of these.")
