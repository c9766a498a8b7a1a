"""The application: its routes, its page, and the layers around them."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry
from starlette.exceptions import HTTPException

from babelens.errors import BabelensError
from babelens.server.failures import explain, explain_crash
from babelens.server.middleware.guard import Guard
from babelens.server.middleware.limits import BodyLimit
from babelens.server.middleware.metrics import Metrics
from babelens.server.replies import ErrorReply
from babelens.server.routes import embeddings, files, history, items, operating, pictures, searching
from babelens.server.site import Site

_PAGE = Path(__file__).with_name("page")


def application(site: Site) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        site.background.start(site.library, site.settings.folder)
        yield
        for pool in site.pools:
            pool.close()
        await asyncio.to_thread(site.background.stop)

    app = FastAPI(
        title="Babelens",
        summary="Find and tag images in any language.",
        version=operating.VERSION,
        lifespan=lifespan,
        docs_url=None,  # Both viewers load scripts from other sites.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"model": ErrorReply, "description": "The request is at fault."},
            503: {"model": ErrorReply, "description": "Busy, or the model or library cannot be used."},
        },
    )
    app.state.site, app.state.registry = site, CollectorRegistry()
    for router in (searching.router, pictures.router, files.router, history.router, items.router):
        app.include_router(router, prefix="/api")
    app.include_router(embeddings.router)
    app.include_router(operating.router)
    _add_page(app)
    _describe_tokens(app)
    for kind in (BabelensError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain)
    app.add_exception_handler(Exception, explain_crash)
    # The last one added sees a request first.
    app.add_middleware(BodyLimit, site.settings.max_upload)
    app.add_middleware(Guard, site.settings)
    app.add_middleware(Metrics, app.state.registry, site.pools)
    return app


def _add_page(app: FastAPI) -> None:
    # The Windows registry may call scripts plain text, which browsers refuse to run as modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/page", StaticFiles(directory=_PAGE), "page")

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")


def _describe_tokens(app: FastAPI) -> None:
    """`Guard` checks them before any body is read, so FastAPI does not know of them."""
    spec = app.openapi()
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}, {}]
    app.openapi = lambda: spec  # type: ignore[method-assign]
