"""The status and the message that each kind of failure gets."""

import logging

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Scope

from babelens.errors import BadInput, NotFound, TooLarge
from babelens.server.replies import ErrorReply, OpenAiErrorReply
from babelens.server.requests import OPENAI_PATH
from babelens.server.settings import ServerSettings

log = logging.getLogger("babelens.server")

_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def refusal(scope: Scope, status: int, message: str) -> Response:
    if scope["path"] == OPENAI_PATH:  # OpenAI's clients show a message only in this form.
        kind = "server_error" if status >= 500 else "invalid_request_error"
        response = OpenAiErrorReply.response({"error": {"message": message, "type": kind}})
    else:
        response = ErrorReply.response({"error": message})
    response.status_code = status
    response.headers.update(_ADVICE.get(status, {}))
    return response


async def explain(request: Request, error: Exception) -> Response:
    settings: ServerSettings = request.app.state.site.settings
    match error:
        case HTTPException():
            response = refusal(request.scope, error.status_code, error.detail)
            response.headers.update(error.headers or {})
            return response
        case RequestValidationError():
            # Without the values at fault, which may be huge, or NaN.
            faults = [f"{'.'.join(map(str, f['loc'])):.100}: {f['msg']}" for f in error.errors()[:5]]
            return refusal(request.scope, 422, "; ".join(faults))
        case TooLarge():
            status = 413
        case BadInput():
            status = 400
        case NotFound():
            status = 404
        case _:
            log.error("Error: %s", error)
            return refusal(request.scope, 503, failure(error, settings))
    message = str(error)
    if settings.folder and not settings.local:
        message = message.replace(str(settings.folder), "the folder")
    return refusal(request.scope, status, message)


async def explain_crash(request: Request, error: Exception) -> Response:
    """Starlette raises the error again after this, and so its traceback reaches the log."""
    return refusal(request.scope, 500, "The server failed. Its log says why.")


def failure(error: Exception, settings: ServerSettings) -> str:
    """The message of a library or model that fails names paths on this machine."""
    return str(error) if settings.local else "The server cannot use its library or model. Its log says why."
