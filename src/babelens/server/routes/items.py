"""Writing to the catalogue. An item is deleted only by name, so a feed that is cut off deletes nothing."""

from collections.abc import Iterator

from fastapi import APIRouter, HTTPException, Response

from babelens.errors import BadInput, NotFound, TooLarge
from babelens.indexing.catalogue import Catalogue
from babelens.indexing.entries import Entry, Refused
from babelens.server.middleware.limits import within_pixels
from babelens.server.replies import WriteReply
from babelens.server.requests import Change, Changes, Deletions, NewItem, NewItems
from babelens.server.site import Served, Site

router = APIRouter(tags=["catalogue"])


@router.put("/items/{id:path}", response_model=WriteReply)
async def put_item(site: Served, id: str, given: NewItem) -> Response:
    """Add or replace an item under your own id."""
    report = await site.pools.imports.run(lambda: _catalogue(site).put(id, _images(given), given.attributes))
    return WriteReply.response(report)


@router.patch("/items/{id:path}", response_model=WriteReply)
async def update_item(site: Served, id: str, given: Change) -> Response:
    """Set these attributes and keep the others. Nothing is embedded."""
    report = await site.pools.writes.run(lambda: _catalogue(site).update(id, given.attributes))
    return WriteReply.response(report)


@router.delete("/items/{id:path}", response_model=WriteReply)
async def delete_item(site: Served, id: str) -> Response:
    """Delete a catalogue item."""
    report = await site.pools.writes.run(lambda: _catalogue(site).delete(id))
    if not report.removed:
        raise NotFound(f"The catalogue has no item {id!r:.300}.")
    return WriteReply.response(report)


@router.post("/items", response_model=WriteReply)
async def put_items(site: Served, given: NewItems) -> Response:
    """Add or replace items. One that is skipped stays as it was, and so does one that is not named."""
    refused = []

    def entries() -> Iterator[Entry]:
        for item in given.items:
            try:
                yield Entry(item.id, _images(item), item.attributes)
            except TooLarge as error:
                refused.append(Refused(item.id, str(error)))

    report = await site.pools.imports.run(lambda: _catalogue(site).put_many(entries()))
    report.skipped += refused
    return WriteReply.response(report)


@router.patch("/items", response_model=WriteReply)
async def update_items(site: Served, given: Changes) -> Response:
    """Set attributes of several items. Nothing is embedded."""
    changes = {item.id: item.attributes for item in given.items}
    if len(changes) < len(given.items):
        raise BadInput("An id comes more than once. Give each item's attributes together.")
    report = await site.pools.writes.run(lambda: _catalogue(site).update_many(changes))
    return WriteReply.response(report)


@router.post("/deletions", response_model=WriteReply)
async def delete_items(site: Served, given: Deletions) -> Response:
    """Delete the catalogue items with these ids."""
    report = await site.pools.writes.run(lambda: _catalogue(site).delete(*given.ids))
    return WriteReply.response(report)


def _images(product: NewItem) -> list[bytes]:
    return [within_pixels(image) for image in product.images]


def _catalogue(site: Site) -> Catalogue:
    if site.settings.folder:
        raise HTTPException(403, "This server shows one folder. To write, serve the whole library.")
    return site.library.catalogue
