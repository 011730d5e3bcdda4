"""Keeping other sites' pages, which a user's browser runs, from using a server that has no key."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from credence.errors import RequestError
from credence.server.delivery import error_response
from credence.settings import ServerSettings

_FOREIGN_HOST = (
    "A server without a key answers only under a loopback name, such as localhost. Behind a proxy, set "
    "--api-key, or --allow-no-key if the proxy guards it."
)
_FOREIGN_ORIGIN = "A page of another origin may call a server without a key only if --cors-origin names it."


def with_origin_checks(app: ASGIApp, settings: ServerSettings) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        # A site can point its own name at 127.0.0.1, which makes its pages of the server's origin.
        if not settings.allow_no_key and not _is_local(headers.get("host", "localhost"), settings.host):
            refusal = RequestError(_FOREIGN_HOST, code="foreign_host", status=403)
        # CORS hides only the reply: a form's POST is sent without asking, and would be run.
        elif scope["method"] == "POST" and not _is_trusted(headers, settings.cors_origins):
            refusal = RequestError(_FOREIGN_ORIGIN, code="foreign_origin", status=403)
        else:
            return await app(scope, receive, send)
        return await error_response(refusal)(scope, receive, send)

    return app if settings.api_keys else guarded


def _is_local(host: str, own_name: str) -> bool:
    with suppress(ValueError):
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        if name in ("localhost", own_name.lower()) or name.endswith(".localhost"):
            return True
        return ip_address(name).is_loopback
    return False


def _is_trusted(headers: Headers, origins: tuple[str, ...]) -> bool:
    """Programs send no `Origin`. `Sec-Fetch-Site` vouches for our own page where a proxy rewrites `Host`."""
    origin = headers.get("origin")
    if origin is None or origin in origins or "*" in origins:
        return True
    return headers.get("sec-fetch-site") == "same-origin" or origin.partition("://")[2] == headers.get("host")
