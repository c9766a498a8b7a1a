"""Searching and browsing."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response

from babelens.errors import BadInput
from babelens.search.arguments import written_weights
from babelens.search.hits import Hits
from babelens.search.parsing import ParsedQuery
from babelens.server.middleware.limits import within_pixels
from babelens.server.replies import ItemsReply, SearchReply, SuggestionsReply
from babelens.server.requests import FACETS_FROM, IMAGE_BODY, Browsing, Listing, Search, Suggesting, Vector
from babelens.server.site import Served, Site
from babelens.server.workers import WorkerPool
from babelens.store.record.queries.browsing import Page
from babelens.store.record.queries.items import Item
from babelens.tagging.tags import TagCount

Items = TypeVar("Items", bound=Sequence[Item])

_NO_PAGE = {"offset": 0, "more": False, "facets": []}
_COMPLETED_WORDS = 3
_SEARCHED_AROUND = 2000
"""How far past its former place a hit is looked for."""

router = APIRouter(tags=["search"])


@router.get("/search", response_model=SearchReply, openapi_extra=Search.spec())
async def search(site: Served, request: Request) -> Response:
    """The best matches for texts and example items, best first."""
    asked = Search.read(request)
    return await _pool(site, asked, site.pools.texts).run(lambda: _search(site, asked), request)


@router.post("/search", response_model=SearchReply, openapi_extra=Search.spec() | IMAGE_BODY)
async def search_by_image(site: Served, request: Request) -> Response:
    """The best matches for an image, together with any other terms."""
    asked, image = Search.read(request), await request.body()
    pool = _pool(site, asked, site.pools.images)
    return await pool.run(lambda: _search(site, asked, image=within_pixels(image)), request)


@router.post("/search/vector", response_model=SearchReply, openapi_extra=Search.spec())
async def search_by_vector(site: Served, given: Vector, request: Request) -> Response:
    """The same for an image's vector, so that further pages need not send and embed the image again."""
    asked = Search.read(request)
    pool = _pool(site, asked, site.pools.texts)
    return await pool.run(lambda: _search(site, asked, vector=given.vector), request)


@router.get("/items", response_model=ItemsReply, openapi_extra=Browsing.spec())
async def browse(site: Served, request: Request) -> Response:
    """Items without a query, the newest first."""
    asked = Browsing.read(request)
    return await _pool(site, asked, site.pools.records).run(lambda: _browse(site, asked), request)


@router.get("/suggestions", response_model=SuggestionsReply)
async def suggest(site: Served, asked: Annotated[Suggesting, Query()], request: Request) -> Response:
    """The library's own names and values that complete the last words of a text."""

    def complete() -> Response:
        words = asked.q.split()[-_COMPLETED_WORDS:] if site.has_begun() else []
        for start in range(len(words)):
            ending = " ".join(words[start:])
            if found := site.library.suggest(ending, asked.limit, **site.filters(asked)):
                return SuggestionsReply.response({"replaces": ending, "suggestions": found})
        return SuggestionsReply.response({"replaces": "", "suggestions": []})

    return await (site.pools.tags if asked.tag else site.pools.records).run(complete, request)


def _pool(site: Site, asked: Listing, usual: WorkerPool) -> WorkerPool:
    """The pool for the slowest work that was asked for."""
    if isinstance(asked, Search) and (asked.precise or asked.explain):
        return site.pools.precise
    if asked.facets or asked.tag:
        return site.pools.tags
    return site.pools.counts if asked.counts else usual


def _browse(site: Site, asked: Browsing) -> Response:
    if not site.has_begun():
        return ItemsReply.response(_NO_PAGE | {"items": [], "cursor": None})
    library, filters = site.library, site.filters(asked)
    sort = asked.sort if asked.sort and asked.sort != "relevance" else "newest"
    if asked.after and (sort != "newest" or asked.around):
        raise BadInput("A cursor continues the newest items. Leave out `sort` and `around`, or use `offset`.")

    def page_at(offset: int) -> Page | Hits:
        if sort == "newest":  # This needs no model, which may still be loading.
            return library.browse(asked.limit, offset, after=asked.after, **filters)
        return library.search(sort=sort, limit=asked.limit, offset=offset, **filters)

    offset, page = _around(asked, page_at, lambda: library.ids(sort, **filters))
    cursor = page.cursor if isinstance(page, Page) else None
    reply: dict[str, object] = {
        "items": page,
        "offset": offset,
        "more": page.more if isinstance(page, Hits) else cursor is not None,
        "cursor": cursor,
        "facets": _facets(site, library.browse(FACETS_FROM, **filters), asked) if asked.facets else [],
    }
    if asked.total or asked.counts:
        reply |= _counted(library.search(sort="newest", limit=1, **filters), asked)
    return ItemsReply.response(reply, site.settings)


def _search(
    site: Site, asked: Search, image: bytes | None = None, vector: list[float] | None = None
) -> Response:
    if not site.has_begun():
        return SearchReply.response(_NO_PAGE | {"hits": [], "query": ParsedQuery(), "understood": True})
    texts = ({asked.q: 1.0} if asked.q.strip() else {}) | written_weights(asked.also)

    @cache  # The first page and the facets may be one search.
    def find(offset: int, limit: int) -> Hits:
        return site.library.search(
            texts,
            image=image,
            vector=vector,
            like=written_weights(asked.like),
            unlike=written_weights(asked.unlike),
            without=written_weights(asked.without),
            lang=asked.lang,
            limit=limit,
            offset=offset,
            cutoff=asked.cutoff,
            fold=asked.fold,
            precise=asked.precise or asked.explain,
            profile=site.profiles.named(asked.profile) if asked.profile else None,
            sort=asked.sort,
            **site.filters(asked),
        )

    def page_at(offset: int) -> Hits:
        if asked.facets and offset + asked.limit <= FACETS_FROM:
            return find(0, FACETS_FROM).part(offset, asked.limit)
        return find(offset, asked.limit)

    offset, hits = _around(
        asked, page_at, lambda: [hit.id for hit in find(0, asked.offset + _SEARCHED_AROUND)]
    )
    reply = {
        "hits": hits,
        "query": hits.query,
        "understood": hits.understood,
        "offset": offset,
        "more": hits.more,
        "facets": _facets(site, find(0, FACETS_FROM), asked) if asked.facets else [],
    }
    if asked.explain:
        reply["explanation"] = site.library.explain(texts, lang=asked.lang)
    return SearchReply.response(reply | _counted(hits, asked), site.settings)


def _around(
    asked: Listing, page_at: Callable[[int], Items], all_ids: Callable[[], list[str]]
) -> tuple[int, Items]:
    """The page and its offset. Items may have come or gone since the reader saw those of `around` there."""
    page = page_at(asked.offset)
    if not asked.around or any(item.id in asked.around for item in page):
        return asked.offset, page
    ids = all_ids()
    place = next((ids.index(id) for id in asked.around if id in ids), min(asked.offset, len(ids)))
    offset = max(0, place - asked.limit // 2)
    return offset, page_at(offset)


def _counted(hits: Hits, asked: Listing) -> dict[str, object]:
    counted: dict[str, object] = {"total": hits.total, "undated": hits.undated} if asked.total else {}
    return counted | ({"counts": hits.facets(asked.counts)} if asked.counts else {})


def _facets(site: Site, items: Sequence[Item], asked: Listing) -> list[TagCount]:
    if not items:
        return []
    counts = site.library.count_tags(lang=asked.tag_lang, items=[item.id for item in items], **site.filters())
    return counts[: asked.facets]
