"""What `turnfold serve` puts in front of the app: only the holder of its token gets in.

A browser trades the token for a signed cookie. The key that signs it is kept in a file, so open
tabs carry on through a restart, though each run has a new token.
"""

import hmac
import ipaddress
import os
import secrets
import time
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from attrs import field, frozen
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ...errors import LoopError
from ..bodies import HEADERS, forbidden, refusal

_SIGN_IN_SECONDS = 7 * 24 * 3600
_KEY_BYTES = 32


@frozen(kw_only=True, repr=False)
class Gate:
    app: ASGIApp
    key: bytes
    port: int
    names: Collection[str]  # that the server may be called by, besides its address and loopback's
    token: str = field(factory=lambda: secrets.token_urlsafe(24))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._answer(HTTPConnection(scope)) or self.app)(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """None lets the request through."""
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host, request.scope["server"][0]):
            return refusal(
                forbidden("the Host is not this server's; --allow-host adds a name"), request
            )
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return refusal(forbidden("the Origin is not this server's"), request)
        if request.scope["path"] == "/" and _same(request.query_params.get("token"), self.token):
            return self._sign_in()
        if request.scope["path"] == "/health":
            return None
        has_token = _same(request.headers.get("authorization"), f"Bearer {self.token}")
        if has_token or self._is_signed_in(request.cookies.get(self._cookie_name, "")):
            return None
        advice = "open the address that `turnfold serve` printed, with its token"
        return refusal(LoopError("unauthenticated", advice), request)

    def _is_ours(self, host: str, address: str) -> bool:
        """A stranger's page can point a name of its own at our address, and then call us."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in (address, *self.names) or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False

    def _sign_in(self) -> Response:
        """The redirect takes the token out of the address bar."""
        response = RedirectResponse("./", 303, HEADERS)
        cookie = self._signed(str(int(time.time()) + _SIGN_IN_SECONDS))
        # With "strict", a browser that came by a link on another site would keep the cookie back.
        response.set_cookie(
            self._cookie_name, cookie, _SIGN_IN_SECONDS, httponly=True, samesite="lax"
        )
        return response

    def _is_signed_in(self, cookie: str) -> bool:
        expiry = cookie.partition(".")[0]
        return _same(cookie, self._signed(expiry)) and int(expiry) > time.time()

    def _signed(self, expiry: str) -> str:
        signature = hmac.digest(self.key, f"{self.port} {expiry}".encode(), "sha256")
        return f"{expiry}.{signature.hex()}"

    @property
    def _cookie_name(self) -> str:
        return f"turnfold-{self.port}"  # a host's ports share their cookies


def key_in(file: Path) -> bytes:
    """The file's key, which is made if there is none."""
    with open(file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as kept:
        if kept.tell() < _KEY_BYTES:
            kept.write(secrets.token_bytes(_KEY_BYTES))
        kept.seek(0)
        return kept.read(_KEY_BYTES)


def _same(given: str | None, secret: str) -> bool:
    return given is not None and hmac.compare_digest(given.encode(), secret.encode())
