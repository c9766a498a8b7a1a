"""A stand-in for Immich's machine-learning service, so that its smart search reads every language.

Immich sends no token, so this application has a model and nothing else: no library, and no picture to show.

Immich posts a form to /predict. Its field `entries` is JSON, {task: {part: {modelName, options}}}, and beside
it is a `text` or an `image`. The reply maps the task to a vector, written as JSON inside a JSON string, which
Immich hands to PostgreSQL as it is. An image's reply also has its size.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from babelens.embedding import Embedder
from babelens.errors import BabelensError, BadImage, BadInput, ModelMismatch, TooLarge
from babelens.images.decoding import decode
from babelens.machine import cores
from babelens.models.model import MAX_TEXT
from babelens.server.failures import log, refusal
from babelens.server.middleware.limits import BodyLimit, within_pixels
from babelens.server.workers import WorkerPool
from babelens.text.languages import language_tag
from babelens.vectors import Vectors

IMMICH_NAMES = {"f05ffc1f8d7184ea": "ViT-B-16-SigLIP2__webli"}
"""What Immich calls the model of an image space."""

_SEARCH, _TEXT, _IMAGE = "clip", "textual", "visual"
_VIA = "1.1 babelens"
_WAITING = 256
_TIMEOUT = httpx2.Timeout(600, connect=10)
"""Immich's own service downloads a model during the first request for it."""


class ImmichEntry(BaseModel):
    name: str = Field(alias="modelName")
    options: dict[str, Any] | None = None


_ENTRIES = TypeAdapter(dict[str, dict[str, ImmichEntry]])


class ImmichService:
    def __init__(self, embedder: Embedder, forward_to: str | None) -> None:
        self._embedder, self._forward_to = embedder, forward_to and _predict_url(forward_to)
        if not (name := IMMICH_NAMES.get(embedder.model.identity.space)):
            raise ModelMismatch(
                f"The image vectors of {embedder.model.name} are not those of a model that Immich has. "
                "Leave --model out."
            )
        self.name = name
        self._texts, self._images = WorkerPool(cores(), _WAITING), WorkerPool(cores(), _WAITING)
        # A proxy that the environment names for downloads has no business seeing the pictures.
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT, trust_env=False)
        self._warned = False

    def application(self, max_upload: int) -> FastAPI:
        @asynccontextmanager
        async def lifespan(_: FastAPI) -> AsyncIterator[None]:
            async with self._client:
                yield
            self._texts.close()
            self._images.close()

        app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
        for path in ("/ping", "/readyz"):  # The second is the container's health check.
            app.add_route(path, lambda _: PlainTextResponse("pong"))
        app.add_route("/predict", self._predict, ["POST"])
        for kind in (BabelensError, HTTPException):
            app.add_exception_handler(kind, _explain)
        app.add_middleware(BodyLimit, max_upload)
        return app

    async def _predict(self, request: Request) -> Response:
        if "origin" in request.headers:
            return refusal(request.scope, 403, "Web pages may not call this server.")
        body = await request.body()  # Before the form is parsed, so that it can be passed on unchanged.
        async with request.form(max_files=2, max_fields=8) as form:
            entries, text, upload = _entries(form.get("entries")), form.get("text"), form.get("image")
            image = await upload.read() if isinstance(upload, UploadFile) else None
        asked = [(task, part, entry) for task, parts in entries.items() for part, entry in parts.items()]
        if len(asked) != 1 or asked[0][0] != _SEARCH:
            return await self._forward(request, body)
        _, part, entry = asked[0]
        if entry.name.rpartition("/")[2] != self.name:
            self._warn_of(entry.name)
            return await self._forward(request, body)
        if part == _IMAGE and image is not None:
            return JSONResponse(await self._images.run(lambda: self._of_image(image), request))
        if part == _TEXT and isinstance(text, str):
            lang = _hint((entry.options or {}).get("language"))
            return JSONResponse(await self._texts.run(lambda: self._of_text(text, lang), request))
        raise BadInput(f"Send a `text` with {_TEXT}, or an `image` file with {_IMAGE}.")

    def _of_text(self, text: str, lang: str | None) -> dict[str, object]:
        # Immich cuts a long query too, and takes a refusal for a failure of the whole service.
        return {_SEARCH: _written(self._embedder.embed_texts(text[:MAX_TEXT], lang, for_search=True))}

    def _of_image(self, image: bytes) -> dict[str, object]:
        model = self._embedder.model
        try:
            photo = decode(within_pixels(image), model.image_encoder().side)
        except BadImage as error:
            raise type(error)(f"Cannot read the image: {error}") from None
        vectors = model.embed_images([photo.pixels])
        return {_SEARCH: _written(vectors), "imageHeight": photo.height, "imageWidth": photo.width}

    async def _forward(self, request: Request, body: bytes) -> Response:
        if not self._forward_to:
            raise HTTPException(
                501,
                f"This server only does smart search with {self.name}. "
                "For the rest, start it with --forward-to and the address of Immich's own service.",
            )
        if _VIA in request.headers.get("via", ""):
            raise HTTPException(508, "--forward-to leads back to Babelens. Give Immich's own service.")
        headers = {b"content-type": request.headers["content-type"].encode("latin-1"), b"via": _VIA.encode()}
        try:
            reply = await self._client.post(self._forward_to, content=body, headers=headers)
        except httpx2.HTTPError as error:
            reason = type(error).__name__
            raise HTTPException(502, f"The service at --forward-to does not answer ({reason}).") from None
        return Response(reply.content, reply.status_code, media_type=reply.headers.get("content-type"))

    def _warn_of(self, other: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning("Immich searches with %.80r, so Babelens adds nothing. Choose %s.", other, self.name)


def _predict_url(address: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query:
            return f"{address.rstrip('/')}/predict"
    raise BadInput("--forward-to takes an address such as http://immich-machine-learning:3003.")


def _entries(field: object) -> dict[str, dict[str, ImmichEntry]]:
    try:
        return _ENTRIES.validate_json(field if isinstance(field, str) else "")
    except ValidationError:
        raise HTTPException(422, "Send a form whose `entries` is {task: {part: {modelName}}}.") from None


def _hint(language: object) -> str | None:
    """Immich sends the language of its menus. English is their default, and so says nothing of the query."""
    with suppress(BadInput):
        if isinstance(language, str) and (tag := language_tag(language)).partition("-")[0] != "en":
            return tag
    return None


def _written(vectors: Vectors) -> str:
    return json.dumps(vectors[0].tolist(), separators=(",", ":"))


async def _explain(request: Request, error: Exception) -> Response:
    """Immich logs only a reply's status, so what its owner must mend is logged here."""
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, BadInput):
        status, message = 413 if isinstance(error, TooLarge) else 400, str(error)
    else:
        log.error("Error: %s", error)
        return refusal(request.scope, 503, "The server cannot use its model. Its log says why.")
    if status > 500:
        log.error("Error: %s", message)
    return refusal(request.scope, status, message)
