"""Refusing requests from other hosts and origins, without the API key, or with too large a body."""

import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ft2tf.server.settings import ServerSettings, parse_address

PUBLIC_PATHS = ("/", "/page.css", "/page.js", "/microphone.js", "/openapi.json")
KEY_SUBPROTOCOL_PREFIX = "key."  # then the key in hexadecimal; a browser cannot set a WebSocket's headers
MAX_MESSAGE_BYTES, MAX_AUDIO_BYTES = 2**17, 25 * 2**20


class AccessMiddleware:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (refusal := self._check_request(HTTPConnection(scope))):
            app = refusal if scope["type"] == "http" else WebSocketClose()
        elif scope["type"] == "http":
            app = RequestBodyLimitMiddleware(
                app, MAX_AUDIO_BYTES if scope["path"].endswith("/audio") else MAX_MESSAGE_BYTES
            )
        await app(scope, receive, send)

    def _check_request(self, request: HTTPConnection) -> JSONResponse | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_allowed_host(host):
            return JSONResponse({"detail": "This Host is not allowed. Add it with --allow-host."}, 403)
        if origin not in (None, f"http://{host}", f"https://{host}", *self._settings.allowed_origins):
            return JSONResponse({"detail": "This Origin is not allowed. Add it with --allow-origin."}, 403)
        if request.scope["path"] not in PUBLIC_PATHS and not self._has_api_key(request):
            detail = "The API key is missing or wrong. Send the header `Authorization: Bearer KEY`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """DNS rebinding needs a name, so a server on the network accepts any numeric address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", *map(str.lower, self._settings.allowed_hosts)):
                return True
            return ip_address(name).is_loopback or not parse_address(self._settings.host).is_loopback
        except ValueError:
            return False

    def _has_api_key(self, request: HTTPConnection) -> bool:
        if (key := self._settings.api_key) is None:
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        pairs = [(token if scheme.lower() == "bearer" else "", key)]
        pairs += ((each, KEY_SUBPROTOCOL_PREFIX + key.encode().hex()) for each in request.scope.get("subprotocols", ()))
        return any(secrets.compare_digest(given.encode(), expected.encode()) for given, expected in pairs)
