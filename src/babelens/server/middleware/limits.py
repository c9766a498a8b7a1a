"""Limits on a request: its bytes, declared or not, the time between them, and an image's pixels."""

import asyncio
from contextlib import suppress
from io import BytesIO

from PIL import Image
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from babelens.errors import ImageTooLarge
from babelens.server.failures import refusal
from babelens.server.requests import OPENAI_PATH

MAX_PIXELS = 110_000_000
_READERS_JSON = dict.fromkeys(
    ["/api/embeddings/texts", "/api/history", "/api/search/vector", "/api/archive"], 1 << 20
)
"""JSON is parsed on the event loop, so a mere reader may not send much of it."""
_READERS_JSON[OPENAI_PATH] = 4 << 20
_MAX_QUERY = 64 << 10
_MAX_PARAMETERS = 500
_UPLOADS_HELD = 8
"""All bodies together may take the memory of this many of the largest."""
_STALL_SECONDS = 30


class BodyLimit:
    def __init__(self, app: ASGIApp, limit: int) -> None:
        self._app, self._limit, self._held = app, limit, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        query = scope.get("query_string", b"")
        if len(query) > _MAX_QUERY or query.count(b"&") >= _MAX_PARAMETERS:
            too_long = f"The URL is past {_MAX_QUERY >> 10} KiB or {_MAX_PARAMETERS} parameters. Shorten it."
            return await refusal(scope, 414, too_long)(scope, receive, send)
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        limit = _READERS_JSON.get(scope["path"], self._limit)
        too_large = f"The request is past the limit of {limit >> 20} MiB. Send less at a time."
        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            return await refusal(scope, 413, too_large)(scope, receive, send)
        size, is_whole = 0, False

        async def counted() -> Message:
            nonlocal size, is_whole
            if is_whole:  # A long reply is waiting to hear that its client has left.
                return await receive()
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The upload stalled. Send it again.") from None
            if message["type"] == "http.disconnect":
                raise HTTPException(400, "The upload was cut off. Send it again.")
            chunk = message.get("body", b"")
            is_whole = not message.get("more_body")
            size += len(chunk)
            self._held += len(chunk)
            if size > limit:
                raise HTTPException(413, too_large)
            if self._held > _UPLOADS_HELD * self._limit:
                raise HTTPException(503, "Too many uploads are under way. Try again shortly.")
            return message

        try:
            return await self._app(scope, counted, send)
        finally:
            self._held -= size


def within_pixels(upload: bytes) -> bytes:
    """Refuses by the header alone what the library would take from a disk, but spend seconds on."""
    pixels = 0
    # What is damaged, or of another format, is left to the decoder and its own limits.
    with suppress(Exception):
        try:
            with Image.open(BytesIO(upload), formats=["JPEG", "PNG", "GIF", "TIFF", "BMP", "JPEG2000"]) as im:
                pixels = im.width * im.height
        except Image.DecompressionBombError:
            pixels = MAX_PIXELS + 1
    if pixels > MAX_PIXELS:
        raise ImageTooLarge(f"The image is past {MAX_PIXELS // 10**6} megapixels. Send a smaller copy.")
    return upload
