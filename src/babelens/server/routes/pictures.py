"""What can be had of one picture: its record, a thumbnail, tags and its vector."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from babelens.images import thumbnails
from babelens.images.thumbnails import SIDES
from babelens.server.middleware.limits import within_pixels
from babelens.server.replies import ItemReply, TagsReply, VectorsReply, files_version
from babelens.server.requests import IMAGE_BODY, Id, ItemTagging, Tagging, Texts
from babelens.server.site import Served, Site

router = APIRouter(tags=["pictures"])


@router.get("/items/{id:path}", response_model=ItemReply)
async def item(site: Served, id: str) -> Response:
    """One photo or catalogue item."""
    return await site.pools.records.run(
        lambda: ItemReply.response(site.library.item(id, **site.filters()), site.settings)
    )


@router.get(
    "/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}, 304: {"description": "The ETag still holds."}},
)
async def thumbnail(
    request: Request,
    id: Annotated[Id, Query()],
    side: Annotated[int, Query(ge=SIDES[0], le=SIDES[-1])] = 256,
    picture: Annotated[int | None, Query(ge=0, description="Its place in `paths`.")] = None,
    time: Annotated[float | None, Query(ge=0, le=1e7, description="For a video, the second to show.")] = None,
) -> Response:
    """An upright JPEG without metadata, within `side` pixels."""
    site: Site = request.app.state.site  # A page asks for dozens at once, and `Served` costs each a tenth.
    library = site.library

    def make() -> bytes:
        if picture is None:
            return library.thumbnail(id, side, time=time, **site.filters())
        return thumbnails.thumbnail([library.original(id, picture, **site.filters())], side, time)

    # Asked even when the picture is in memory, since the item may be gone.
    version = await site.pools.records.run(lambda: files_version(library.item(id, **site.filters())))
    key = f'"{version}-{side}-{picture}-{time}"'
    headers = {"ETag": key, "Cache-Control": "private, max-age=300"}
    if key in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if (jpeg := site.thumbnails.get(key)) is None:
        jpeg = site.thumbnails[key] = await site.pools.thumbnails.run(make, request)
    return Response(jpeg, headers=headers, media_type="image/jpeg")


@router.get("/tags", response_model=TagsReply)
async def tag_item(site: Served, asked: Annotated[ItemTagging, Query()], request: Request) -> Response:
    """The tags of an item, the surest first."""

    def tag() -> Response:
        tagged = site.library.tag(
            asked.label or None,
            lang=asked.lang,
            top=asked.top,
            precise=asked.precise,
            items=[asked.id],
            **site.filters(),
        )
        return TagsReply.response({"tags": [tag for item in tagged for tag in item.tags]})

    pool = site.pools.precise if asked.precise else site.pools.tags
    return await pool.run(tag, request)


@router.post("/tags", response_model=TagsReply, openapi_extra=IMAGE_BODY)
async def tag_image(site: Served, asked: Annotated[Tagging, Query()], request: Request) -> Response:
    """The tags of an image, which is not stored."""
    image, labels = await request.body(), asked.label or None

    def tag() -> Response:
        tags = site.library.tag_image(within_pixels(image), labels, lang=asked.lang, top=asked.top)
        return TagsReply.response({"tags": tags})

    return await site.pools.images.run(tag, request)


@router.post("/embeddings/texts", response_model=VectorsReply)
async def embed_texts(site: Served, asked: Texts) -> Response:
    """A unit vector for each text."""
    # A batch takes as long as an image, so it keeps out of the searches' pool.
    pool = site.pools.texts if len(asked.texts) == 1 else site.pools.images
    return await pool.run(
        lambda: VectorsReply.response({"vectors": site.library.embed(asked.texts, lang=asked.lang).tolist()})
    )


@router.post("/embeddings/image", response_model=VectorsReply, openapi_extra=IMAGE_BODY)
async def embed_image(site: Served, request: Request) -> Response:
    """The unit vector of an image, in the same space."""
    image = await request.body()
    return await site.pools.images.run(
        lambda: VectorsReply.response({"vectors": site.library.embed(images=within_pixels(image)).tolist()})
    )
