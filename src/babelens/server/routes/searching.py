"""Searching and browsing."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from babelens.server import shapes
from babelens.server.bodies import within_pixels
from babelens.server.replies import Reply
from babelens.server.schemas import FACETS_FROM, IMAGE_BODY, Narrowing, Search
from babelens.server.site import Served, Site

router = APIRouter(tags=["search"])

_WEIGHT = re.compile(r"\^(\d{1,3}(?:\.\d+)?)\Z")


@router.get("/search", response_model=shapes.Hits)
async def search(site: Served, asked: Annotated[Search, Query()]) -> Response:
    """The best matches for texts and example items, best first."""
    lane = site.lanes.tags if asked.facets or asked.tag else site.lanes.texts
    return await lane.run(lambda: _search(site, asked, None))


@router.post("/search", response_model=shapes.Hits, openapi_extra=IMAGE_BODY)
async def search_by_image(site: Served, asked: Annotated[Search, Query()], request: Request) -> Response:
    """The best matches for an image, together with any other terms."""
    image = await request.body()
    return await site.lanes.images.run(lambda: _search(site, asked, within_pixels(image)))


@router.get("/items", response_model=shapes.Items)
async def browse(site: Served, asked: Annotated[Narrowing, Query()]) -> Response:
    """Items without a query, the newest first."""

    def newest() -> Reply:
        if not site.has_begun():
            return Reply({"items": [], "facets": []})
        filters = site.filters(asked)
        items = site.library.browse(asked.limit, asked.offset, **filters)
        facets = site.facets(site.library.browse(FACETS_FROM, **filters), asked) if asked.facets else []
        return Reply({"items": [site.shown(item) for item in items], "facets": facets})

    return await (site.lanes.tags if asked.facets or asked.tag else site.lanes.records).run(newest)


def _search(site: Site, asked: Search, image: bytes | None) -> Reply:
    if not site.has_begun():
        return Reply({"hits": [], "facets": []})
    end = asked.offset + asked.limit
    # One search serves both the page and the facets.
    start, stop = (0, max(end, FACETS_FROM)) if asked.facets else (asked.offset, end)
    hits = site.library.search(
        ({asked.q: 1.0} if asked.q.strip() else {}) | _weighted(asked.also),
        image=image,
        like=_weighted(asked.like) | _weighted(asked.unlike, -1),
        without=_weighted(asked.without),
        lang=asked.lang,
        limit=stop - start,
        offset=start,
        cutoff=asked.cutoff,
        fold=asked.fold,
        **site.filters(asked),
    )
    page = [site.shown(hit) for hit in hits[asked.offset - start : end - start]]
    return Reply({"hits": page, "facets": site.facets(hits[:FACETS_FROM], asked)})


def _weighted(terms: list[str], sign: float = 1) -> dict[str, float]:
    weights = {}
    for term in terms:
        text, weight, *_ = *_WEIGHT.split(term), "1"
        weights[text] = sign * float(weight)
    return weights
