"""Who may talk to the server.

A page from another site can make the user's browser send requests to this port. It cannot hide
its Origin, and after rebinding its own name to this address it cannot hide that name in Host.
"""

import hmac
import ipaddress
import socket
from urllib.parse import unquote, urlsplit

from aiohttp import web

from snapcube.service.config import Server

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def site_problem(request: web.Request, config: Server) -> str:
    host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
    if not _is_our_name(host, config):
        return "this server has another name; add yours to server.allowed_hosts"
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return "pages from other sites may not use this server; open its own viewer"
    return ""


def token_problem(request: web.Request, config: Server) -> str:
    if config.token is None:
        return ""
    if signature := request.query.get("signature"):
        is_signed = _same(signature, _signature(request.path, config.token))
        return "" if is_signed else "this link is not valid; take it from the saved work again"
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        given = request.query.get("token", "")  # a browser's WebSocket cannot send headers
    if _same(given.strip(), config.token):
        return ""
    return f"the token is {'wrong' if given else 'missing'}; give the one in the service's config"


def signed(path: str, config: Server) -> str:
    """A link that opens this path alone. Browsers keep those of downloads, so it has no token."""
    return f"{path}?signature={_signature(unquote(path), config.token)}" if config.token else path


def options_of(request: web.Request) -> dict[str, str]:
    return {key: value for key, value in request.query.items() if key != "token"}


def _signature(path: str, token: str) -> str:
    return hmac.new(token.encode(), path.encode(errors="replace"), "sha256").hexdigest()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_our_name(host: str, config: Server) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name not in _names(config):
            ipaddress.ip_address(name)  # an address cannot be rebound
    except ValueError:
        return False
    return True


def _names(config: Server) -> set[str]:
    names = {"localhost", config.host, *config.allowed_hosts}
    if config.token:  # without one, nothing would stop whoever answers for these names
        names |= {socket.gethostname(), f"{socket.gethostname()}.local"}
    return {name.lower() for name in names}
