"""JSON replies, and the status that each kind of failure gets."""

import json
import logging
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from babelens.errors import BadInput, NotFound, TooLarge
from babelens.server.settings import Settings

log = logging.getLogger("babelens.server")

_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Reply(JSONResponse):
    """Returning one skips FastAPI's validation of the response. The tests hold it to the schema instead."""

    def render(self, content: Any) -> bytes:
        # The bytes of a file's name that are not UTF-8 come out as \udcXX escapes, as from `--json`.
        return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode(
            "utf-8", "backslashreplace"
        )


def refusal(status: int, message: str) -> Reply:
    return Reply({"error": message}, status, _ADVICE.get(status))


async def explain(request: Request, error: Exception) -> Reply:
    settings: Settings = request.app.state.site.settings
    match error:
        case HTTPException():
            reply = refusal(error.status_code, error.detail)
            reply.headers.update(error.headers or {})
            return reply
        case RequestValidationError():
            # Without the values at fault, which may be huge, or NaN.
            faults = [f"{'.'.join(map(str, f['loc'])):.100}: {f['msg']}" for f in error.errors()[:5]]
            return refusal(422, "; ".join(faults))
        case BadInput() | NotFound():
            status = 413 if isinstance(error, TooLarge) else 400 if isinstance(error, BadInput) else 404
            return refusal(status, _confined(str(error), settings.folder))
    log.error("Error: %s", error)
    return refusal(503, failure(error, settings))


def failure(error: Exception, settings: Settings) -> str:
    """The message of a library or model that fails names paths on this machine."""
    return str(error) if settings.local else "The server cannot use its library or model. Its log says why."


def _confined(message: str, folder: object) -> str:
    return message if folder is None else message.replace(str(folder), "the folder")
