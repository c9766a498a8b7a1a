"""`babelens search`, `babelens demo` and `babelens history`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from babelens.albums import Album
from babelens.cli.finding.hits import (
    as_record,
    show_facets,
    show_hit,
    tell_album,
    tell_meaning,
    tell_parts,
    tell_what_is_left_out,
    why,
)
from babelens.cli.libraries.indexing import index_quietly
from babelens.cli.options import (
    AsJson,
    Lang,
    LibraryModel,
    LibraryPath,
    Precise,
    filtered,
    opened,
    texts_in,
    within,
)
from babelens.cli.output import answer, as_utf8, show, show_json, tell
from babelens.demo import QUERIES, sample_folder
from babelens.errors import BadInput
from babelens.search.arguments import written_weights
from babelens.store.record.queries.filters import Filters
from babelens.text.languages import language_tag


@filtered
def search(
    query: Annotated[str | None, Argument(help="What, who, where and when, in any language.")] = None,
    folder: Annotated[Path | None, Argument(help="Index this folder first, and search only there.")] = None,
    *,
    also: Annotated[
        list[str] | None, Option("--and", metavar="TEXT", help="A further term. TERM^0.5 weights any term.")
    ] = None,
    without: Annotated[
        list[str] | None, Option("--not", metavar="TEXT", help="Leave out the pictures that show this.")
    ] = None,
    image: Annotated[list[str] | None, Option(metavar="FILE", help="Find pictures like this file.")] = None,
    like: Annotated[list[str] | None, Option(metavar="ID", help="Find pictures like this hit.")] = None,
    unlike: Annotated[list[str] | None, Option(metavar="ID", help="Find pictures unlike this hit.")] = None,
    lang: Lang = None,
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", min=0, help="The most hits to show, or 0 for all.")
    ] = 20,
    offset: Annotated[int, Option(metavar="N", min=0, help="Pass over the first so many hits.")] = 0,
    sort: Annotated[
        str | None, Option(metavar="ORDER", help="relevance, newest, oldest, or an attribute: price, -price.")
    ] = None,
    facets: Annotated[
        bool, Option("--facets", help="In place of hits, count their people, places, years and attributes.")
    ] = False,
    everything: Annotated[bool, Option("--all", help="Show the nearest even if they do not match.")] = False,
    fold: Annotated[bool, Option("--fold", help="Show near-copies of a picture as one hit.")] = False,
    precise: Precise = False,
    rescore: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run one rescorer: a part of --precise, or the judge.")
    ] = None,
    steady: Annotated[bool, Option("--steady", help="Find more from a poor shot as --image.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Search precisely, and show what moved each hit.")
    ] = False,
    profile: Annotated[str | None, Option(metavar="NAME", help="Reorder by this profile's history.")] = None,
    copy_to: Annotated[
        Path | None, Option(metavar="DIR", help="Copy the hits there, with their RAW files and sidecars.")
    ] = None,
    link_to: Annotated[Path | None, Option(metavar="DIR", help="The same, as symbolic links.")] = None,
    filters: Filters,
    model: LibraryModel = None,
    library: LibraryPath = None,
    as_json: AsJson = False,
    null: Annotated[bool, Option("--null", "-0", help="End each path with a NUL, for xargs -0.")] = False,
) -> None:
    """Find images by text, by example, or both. A pipe gets one path a line.

    \b
    babelens search "雪の中の犬" ~/Pictures
    babelens search "pizza in Kyoto 2021 without people"
    babelens search beach --and "sunset^0.5" --not people --since 2023
    babelens search --rating 4 --place Italy --sort oldest
    babelens search "a girl in a red dress beside a blue car" --precise
    babelens search "birthday 2023" --limit 0 --copy-to album
    babelens search --image shoe.jpg ~/Products
    """
    lists = sort is not None or facets or any(filters.values())
    # Beside a filter, "beach" is a query even where a folder has that name, but "./beach" is the folder.
    may_be_folder = image or like or also or ((without or lists) and os.sep in (query or ""))
    if query and not folder and may_be_folder and os.path.isdir(query):  # noqa: PTH112  (any text)
        folder, query = Path(query), None
    if not (query or image or like or also or without or lists):
        raise BadInput('Nothing to search for. Give a query, as in `babelens search "a dog in the snow"`.')
    if query and folder and str(folder).isalpha() and not folder.exists():
        raise BadInput(
            f'There is no folder {folder}. Put a query of several words in quotes: "{query} {folder}".'
        )
    # Indexing may take long, so a mistake in this is reported before it.
    if sum(map(bool, (copy_to, link_to, facets))) > 1:
        raise BadInput("Give only one of --copy-to, --link-to and --facets.")
    album = Album(target, link=not copy_to) if (target := copy_to or link_to) else None
    lang = language_tag(lang) if lang is not None else None
    texts = texts_in([*([query] if query else []), *(also or ())])
    # On its own, "2^10" is meant as it stands.
    terms = (
        written_weights(texts) if image or like or unlike or also or without else dict.fromkeys(texts, 1.0)
    )
    with opened(library, model, create=folder is not None) as source:
        if not index_quietly(source, folder):
            return
        if explain and texts:
            tell_meaning(source.explain(terms, lang=lang))
        hits = source.search(
            terms,
            without=written_weights(texts_in(without)),
            image=written_weights(image or ()),
            like=written_weights(texts_in(like)),
            unlike=written_weights(texts_in(unlike)),
            lang=lang,
            limit=limit,
            offset=offset,
            cutoff=not everything,
            fold=fold,
            precise=precise or (explain and not rescore),
            rescore=rescore or (),
            steady=steady,
            profile=profile,
            sort=sort or ("relevance" if facets else None),  # An order alone lists the whole library.
            **within(folder, filters),
        )
        tell_parts(hits.query)
        if facets:
            show_facets(hits.facets(), hits.total, as_json)
            return
        for hit in hits:
            show_hit(hit, as_json, null)
            if explain and not as_json:
                tell(f"      {why(hit)}")
        tell_what_is_left_out(hits, everything, offset)
        if album and hits:
            tell_album(source.make_album(hits, album.folder, link=album.link))


def demo(
    query: Annotated[str | None, Argument(help="A query of your own, in place of the examples.")] = None,
    model: LibraryModel = None,
    # Not from BABELENS_LIBRARY, or the samples would end up among the user's own photos.
    library: Annotated[
        str | None, Option(metavar="PATH|URL", help="A library to add the samples to.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try it on sample photos, in a library of their own.

    \b
    babelens demo "eine Katze"
    """
    folder = sample_folder()
    with opened(library or folder.with_name("library"), model) as source:
        index_quietly(source, folder)
        queries = [as_utf8(query)] if query else QUERIES[: len(source)]
        found = source.search_many(queries, limit=3 if query else 1, folder=folder)
    for text, hits in zip(queries, found, strict=True):
        if as_json:
            for hit in hits:
                show_json({"query": text} | as_record(hit))
        else:
            show(text)
            for line in [f"{hit.relevance:6.0%}  {hit.path}" for hit in hits] or ["        nothing matches"]:
                show(line)
    tell('Now your own photos: babelens search "a dog in the snow" ~/Pictures')


def history(
    profile: Annotated[str, Argument(help="Whose history. Any name will do.")],
    like: Annotated[list[str] | None, Option(metavar="ID", help="Note that this hit was chosen.")] = None,
    unlike: Annotated[list[str] | None, Option(metavar="ID", help="Note that it was turned down.")] = None,
    erase: Annotated[bool, Option("--erase", help="Delete all that the profile has chosen.")] = False,
    library: LibraryPath = None,
    as_json: AsJson = False,
) -> None:
    """Show, add to or erase a profile's choices. They reorder the hits of `search --profile`.

    \b
    babelens history anna --like A-17 --unlike A-18
    babelens history anna --erase
    """
    with opened(library, create=False) as source:
        past = source.history(profile)
        if erase:
            past.erase()
        past.record({source.item(id).id: id in (like or ()) for id in [*(like or ()), *(unlike or ())]})
        for id, liked in past.choices().items():
            answer(as_json, {"id": id, "liked": liked}, f"{'+' if liked else '-'} {id}")
