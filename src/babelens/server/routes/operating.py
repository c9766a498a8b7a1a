"""For whoever runs the server, and for the page: health, status, metrics and signing in."""

import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from babelens.concepts.vocabulary import languages, written_languages
from babelens.images.urls import Url
from babelens.models.model import MAX_TEXT
from babelens.server.failures import failure, refusal
from babelens.server.middleware.guard import session_cookie
from babelens.server.middleware.limits import MAX_PIXELS
from babelens.server.profiles import MAX_PROFILES
from babelens.server.replies import HealthReply, SkippedReply, StatusReply
from babelens.server.requests import MAX_BULK, MAX_OFFSET, MAX_PAGE, Slice
from babelens.server.site import Served, Site
from babelens.store.record.queries.status import FolderStatus, Status

VERSION = version("babelens")

router = APIRouter(tags=["operating"])


@router.get("/healthz", response_model=HealthReply, openapi_extra={"security": []})
async def health() -> Response:
    """The process answers. This waits for no other work."""
    return HealthReply.response({"ok": True})


@router.get("/readyz", response_model=HealthReply, openapi_extra={"security": []})
async def readiness(site: Served, request: Request) -> Response:
    """The model and the index are loaded. Until then, 503."""
    if not site.background.ready:
        return refusal(request.scope, 503, "The model is not loaded yet.")
    return HealthReply.response({"ok": True})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Requests, their times, the jobs under way and the memory in use, for Prometheus."""
    return Response(generate_latest(request.app.state.registry), media_type="text/plain; version=0.0.4")


@router.get("/api/status", response_model=StatusReply)
async def status(site: Served, request: Request) -> Response:
    """What is served, how far indexing is, and the limits."""
    signed_in = session_cookie(site.settings.reading_token)[0] in request.cookies
    return await site.pools.records.run(lambda: _status(site, signed_in))


@router.get("/api/skipped", response_model=SkippedReply)
async def skipped(site: Served, asked: Annotated[Slice, Query()]) -> Response:
    """The files that could not be indexed, each with the reason."""
    found = await site.pools.records.run(lambda: site.until_changed(_served_part))
    return SkippedReply.response({"files": found.skipped[asked.offset :][: asked.limit]}, site.settings)


@router.post("/api/session", status_code=204)
async def sign_in(site: Served, request: Request) -> Response:
    """Trade a token for a cookie with a reader's rights. An <img> cannot send a header."""
    name, value = session_cookie(site.settings.reading_token)
    secure = request.headers.get("origin", "").startswith("https:")
    response = Response(status_code=204)
    response.set_cookie(name, value, max_age=30 * 86400, httponly=True, samesite="strict", secure=secure)
    return response


@router.delete("/api/session", status_code=204)
async def sign_out(site: Served) -> Response:
    """Have the browser delete that cookie."""
    response = Response(status_code=204)
    response.delete_cookie(session_cookie(site.settings.reading_token)[0], httponly=True, samesite="strict")
    return response


def _served_part(site: Site) -> Status:
    """With `items` counting photos too."""
    found, folder = site.library.status(), site.settings.folder
    found = replace(found, items=site.library.count(**site.filters()) if site.has_begun() else 0)
    if not folder:
        return found
    return replace(
        found,
        skipped=[skip for skip in found.skipped if skip.path.is_relative_to(folder)],
        folders=[
            root
            for root in found.folders
            if root.path.is_relative_to(folder) or folder.is_relative_to(root.path)
        ],
    )


def _out_of_reach(root: FolderStatus) -> int:
    """The record learns that a drive has gone only when it is next indexed."""
    if isinstance(root.path, Url):
        return root.offline
    try:
        with os.scandir(root.path) as entries:
            return root.offline if next(entries, None) else root.images  # A mount point stays, empty.
    except OSError:
        return root.images


def _status(site: Site, signed_in: bool) -> Response:
    settings, work, folder = site.settings, site.background, site.settings.folder
    # Read before the count, so that a run said to be over is counted whole.
    indexing, steps, problem = work.indexing, work.steps, work.problem
    revision, found = site.library.revision, site.until_changed(_served_part)

    def named(place: str | Path | None) -> str | None:
        if place is None:
            return None
        private = Path(place).is_absolute() or isinstance(place, Url)
        return Path(place).name if private and not settings.local else str(place)

    return StatusReply.response(
        {
            "version": VERSION,
            "model": named(found.model),
            "folder": named(folder),
            "items": found.items,
            "skipped": len(found.skipped),
            "offline": min(sum(map(_out_of_reach, found.folders)), found.items),
            "revision": revision,
            "originals": settings.readers_get_originals,
            "signed_in": signed_in,
            "ready": work.ready,
            "indexing": indexing or (work.ready and steps is not None),
            "progress": steps and {"done": steps[0], "total": steps[1]},
            "problem": problem and failure(problem, settings),
            "languages": sorted(languages()),
            "complete_languages": sorted(written_languages()),
            "limits": {
                "upload_bytes": settings.max_upload,
                "upload_pixels": MAX_PIXELS,
                "text": MAX_TEXT,
                "page": MAX_PAGE,
                "offset": MAX_OFFSET,
                "bulk": MAX_BULK,
                "profiles": MAX_PROFILES,
            },
        }
    )
