"""What can be had of one picture: its record, a thumbnail, tags and its vector."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from babelens.images.thumbnails import SIDES
from babelens.server import shapes
from babelens.server.bodies import within_pixels
from babelens.server.replies import Reply
from babelens.server.schemas import IMAGE_BODY, Id, ItemTagging, Tagging, Texts
from babelens.server.site import Served
from babelens.server.thumbnails import etag
from babelens.tagging.tags import Tag

router = APIRouter(tags=["pictures"])


@router.get("/items/{id:path}", response_model=shapes.Item)
async def item(site: Served, id: str) -> Response:
    """One photo or catalogue item."""
    return await site.lanes.records.run(lambda: Reply(site.shown(site.library.item(id, **site.filters()))))


@router.get(
    "/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}, 304: {"description": "The ETag still holds."}},
)
async def thumbnail(
    site: Served,
    request: Request,
    id: Annotated[Id, Query()],
    side: Annotated[int, Query(ge=SIDES[0], le=SIDES[-1])] = 256,
) -> Response:
    """An upright JPEG without metadata, within `side` pixels."""
    library, filters = site.library, site.filters()
    # Asked even when the picture is in memory, since the item may be gone.
    key = await site.lanes.records.run(lambda: etag(library.item(id, **filters), side))
    headers = {"ETag": key, "Cache-Control": "private, max-age=300"}
    if key in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if (jpeg := site.thumbnails.get(key)) is None:
        jpeg = await site.lanes.thumbnails.run(lambda: library.thumbnail(id, side, **filters))
        site.thumbnails.put(key, jpeg)
    return Response(jpeg, headers=headers, media_type="image/jpeg")


@router.get("/tags", response_model=shapes.Tags)
async def tag_item(site: Served, asked: Annotated[ItemTagging, Query()], request: Request) -> Response:
    """The tags of an item, the surest first."""

    def tag() -> Reply:
        tagged = site.library.tag(
            asked.label or None,
            lang=asked.lang,
            top=asked.top,
            precise=asked.precise,
            items=[asked.id],
            **site.filters(),
        )
        return _tags(tag for item in tagged for tag in item.tags)

    return await (site.lanes.precise if asked.precise else site.lanes.tags).run(tag, request)


@router.post("/tags", response_model=shapes.Tags, openapi_extra=IMAGE_BODY)
async def tag_image(site: Served, asked: Annotated[Tagging, Query()], request: Request) -> Response:
    """The tags of an image, which is not stored."""
    image, labels = await request.body(), asked.label or None
    return await site.lanes.images.run(
        lambda: _tags(site.library.tag_image(within_pixels(image), labels, lang=asked.lang, top=asked.top))
    )


@router.post("/embeddings/texts", response_model=shapes.Embeddings)
async def embed_texts(site: Served, asked: Texts) -> Response:
    """A unit vector for each text."""
    # A batch takes as long as an image, so it keeps out of the searches' lane.
    lane = site.lanes.texts if len(asked.texts) == 1 else site.lanes.images
    return await lane.run(
        lambda: Reply({"vectors": site.library.embed(asked.texts, lang=asked.lang).tolist()})
    )


@router.post("/embeddings/image", response_model=shapes.Embeddings, openapi_extra=IMAGE_BODY)
async def embed_image(site: Served, request: Request) -> Response:
    """The unit vector of an image, in the same space."""
    image = await request.body()
    return await site.lanes.images.run(
        lambda: Reply({"vectors": site.library.embed(images=within_pixels(image)).tolist()})
    )


def _tags(tags: Iterable[Tag]) -> Reply:
    return Reply({"tags": [asdict(tag) for tag in tags]})
