"""Limits on what Gradio's upload limit does not cover: large JSON bodies, and file URLs that it would download."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gradio_client.utils import is_file_obj, is_http_url_like
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ft2tf.demo.limits import MAX_MESSAGE_BYTES, MAX_UPLOAD_MB

FORM_OVERHEAD_BYTES = 2**20  # the multipart encoding of an uploaded file
URL_REJECTED_MESSAGE = "This demo does not fetch links. Download the file, and upload it."


class RequestLimitMiddleware:
    """ASGI middleware that bounds the size of POST bodies and rejects file URLs."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._upload_app = RequestBodyLimitMiddleware(app, MAX_UPLOAD_MB * 2**20 + FORM_OVERHEAD_BYTES)
        self._message_app = RequestBodyLimitMiddleware(BaseHTTPMiddleware(app, _reject_urls), MAX_MESSAGE_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self._app(scope, receive, send)
        elif scope["path"].endswith("/gradio_api/upload"):
            await self._upload_app(scope, receive, send)
        else:
            await self._message_app(scope, receive, send)


async def _reject_urls(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    if _contains_file_url(await request.body()):
        # In this form, Gradio's clients show the message.
        error = {"__type__": "validate", "is_valid": False, "parameter_name": "file", "message": URL_REJECTED_MESSAGE}
        return JSONResponse({"detail": [error]}, 422)
    return await call_next(request)


def _contains_file_url(body: bytes) -> bool:
    objects: list[dict] = []
    with suppress(ValueError, RecursionError):  # Gradio rejects invalid JSON
        json.loads(body, object_hook=objects.append)
    return any(is_file_obj(value) and is_http_url_like(value["path"]) for value in objects)
