"""Who may ask what: the host name, the site that a request comes from, and its user or token."""

import hmac
import re
import socket
from ipaddress import ip_address

from starlette.requests import cookie_parser
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from babelens.server.failures import refusal
from babelens.server.middleware.peers import Address, Peer
from babelens.server.requests import OPENAI_PATH
from babelens.server.settings import ServerSettings, is_loopback

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        b"media-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[^:\[\]]+)(:\d{1,5})?")
_FORWARDED = frozenset(["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"])
_PUBLIC = frozenset(["/", "/healthz", "/readyz", "/openapi.json"])
# Elsewhere, all but GET needs the write token, so that a new endpoint starts out closed.
_FOR_READERS = {
    "/api/search",
    "/api/search/vector",
    "/api/archive",
    "/api/tags",
    "/api/embeddings/texts",
    "/api/embeddings/image",
    "/api/session",
    "/api/history",
    OPENAI_PATH,
}
_ORIGINALS = frozenset(["/api/original", "/api/archive"])
_NO_ORIGINALS = "Originals need the write token, unless the server was started with --originals."
_NO_TOKEN = "This needs a token. Send it as `Authorization: Bearer TOKEN`."
_NOT_A_WRITER = "This needs the write token, which BABELENS_WRITE_TOKEN sets, not the read token."
_NOT_THE_OWNER = (
    "This server answers only the user who started it, and cannot tell that this request is theirs. "
    "Open the link that it printed, or send its token as `Authorization: Bearer TOKEN`."
)


def session_cookie(read_token: str) -> tuple[str, str]:
    """Its name and value. Browsers share cookies between ports, so the name differs for each token."""
    digest = hmac.digest(read_token.encode(), b"session", "sha256").hex()
    return f"babelens-{digest[:8]}", digest[8:]


class Guard:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._exposed = not is_loopback(settings.host)
        self._names = {settings.host, *settings.allowed_hosts}
        if self._exposed:
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine}.local"}
        self._cookie = session_cookie(settings.reading_token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message["headers"], *_HEADERS]
                if not any(name == b"cache-control" for name, _ in headers):
                    headers.append((b"cache-control", b"no-cache" if _is_public(scope) else b"no-store"))
                message["headers"] = headers
            await send(message)

        respond = await self._refusal(scope) or self._app
        return await respond(scope, receive, with_headers)

    async def _refusal(self, scope: Scope) -> Response | None:
        settings = self._settings
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if not self._is_ours(headers.get("host", "").lower()):
            return refusal(
                scope, 403, "This server does not go by that name. Start it with --allow-host NAME."
            )
        if settings.local and not _FORWARDED.isdisjoint(headers):
            return refusal(
                scope, 403, "This request came through a proxy. Start the server with --allow-host NAME."
            )
        if _is_public(scope):
            return None
        if _is_cross_site(headers):
            return refusal(
                scope, 403, "Other sites' pages may not call this server. Call it from your back end."
            )
        writing = scope["method"] not in ("GET", "HEAD") and scope["path"] not in _FOR_READERS
        token = _bearer_token(headers)
        if _same(token, settings.write_token):
            return None
        is_reader = _same(token, settings.reading_token) or self._is_signed_in(headers)
        if is_reader and scope["path"] in _ORIGINALS and not settings.readers_get_originals:
            return refusal(scope, 403, _NO_ORIGINALS)
        if is_reader and not writing:
            return None
        open_to_owner = settings.local and not (writing and settings.write_token)
        if open_to_owner and await _is_from_owner(scope):
            return None
        if is_reader:
            return refusal(scope, 403, _NOT_A_WRITER)
        return refusal(scope, 401, _NOT_THE_OWNER if open_to_owner else _NO_TOKEN)

    def _is_signed_in(self, headers: dict[str, str]) -> bool:
        name, value = self._cookie
        return _same(cookie_parser(headers.get("cookie", "")).get(name, ""), value)

    def _is_ours(self, authority: str) -> bool:
        """Another site can point its own name at this machine, but it cannot pass for an address."""
        match = _AUTHORITY.fullmatch(authority)
        if not match:
            return False
        host = match[1]
        return host in self._names or is_loopback(host) or (self._exposed and _is_address(host))


def _is_address(host: str) -> bool:
    try:
        ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


async def _is_from_owner(scope: Scope) -> bool:
    peer: Peer | None = scope.get("state", {}).get("peer")
    client, server = scope.get("client"), scope.get("server")
    if not (peer and client and server):
        return False
    return await peer.is_owner(Address(*client), Address(*server))


def _bearer_token(headers: dict[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_public(scope: Scope) -> bool:
    path = scope["path"]
    return scope["method"] in ("GET", "HEAD") and (path in _PUBLIC or path.startswith("/page/"))


def _is_cross_site(headers: dict[str, str]) -> bool:
    """Browsers send Sec-Fetch-Site only over HTTPS and to localhost. Programs send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != headers["host"].lower()


def _same(given: str, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(given.encode(), token.encode())
