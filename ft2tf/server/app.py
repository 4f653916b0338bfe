"""The ASGI application of `ft2tf serve`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from starlette.requests import ClientDisconnect

from ft2tf.errors import FT2TFError
from ft2tf.realtime.session import LiveSession
from ft2tf.realtime.speech_queue import BufferFullError
from ft2tf.server import playback, speech
from ft2tf.server.access import AccessMiddleware
from ft2tf.server.settings import ServerSettings
from ft2tf.server.viewers import ViewerRegistry

PAGE_FILES = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js", "/microphone.js": "microphone.js"}
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
DESCRIPTION = """A live avatar over WebRTC. Each session has one player, and speaks the text and audio pushed to it.

The WebSocket at `/sessions/{session_id}/stream?sample_rate=24000` takes binary messages of 16-bit little-endian mono
PCM, and the JSON messages `{"type": "text", "text": "..."}`, `{"type": "flush"}` and `{"type": "interrupt"}`. It sends
events whose `type` is `utterance_started`, `utterance_ended`, `interrupted` or `error`."""


def create_app(open_session: Callable[[], LiveSession], settings: ServerSettings) -> FastAPI:
    """`open_session` returns a new session at OPUS_SAMPLE_RATE."""
    registry = ViewerRegistry(open_session, settings)

    @asynccontextmanager
    async def run_registry(_: FastAPI) -> AsyncIterator[None]:
        yield
        await registry.close()

    app = FastAPI(
        title="FT2TF",
        version=version("ft2tf"),
        description=DESCRIPTION,
        docs_url=None,  # both viewers load scripts from other hosts
        redoc_url=None,
        telemetry={"auto_configure": False},
        lifespan=run_registry,
        exception_handlers={
            FT2TFError: _report_error,
            ClientDisconnect: _report_error,
            RequestValidationError: _report_invalid_request,
        },
    )
    app.state.registry = registry
    app.include_router(playback.router)
    app.include_router(speech.router)
    for path in PAGE_FILES:
        app.add_route(path, _serve_page_file, include_in_schema=False)
    if settings.api_key:
        schema = app.openapi()  # cached, so that it is served with these additions
        schema["components"]["securitySchemes"] = {"api_key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"api_key": []}]
    app.add_middleware(AccessMiddleware, settings=settings)
    app.add_middleware(  # outermost, since a preflight request has no API key
        CORSMiddleware,
        allow_origins=settings.allowed_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Location", "Link", "Retry-After"],
    )
    return app


async def _serve_page_file(request: Request) -> Response:
    return FileResponse(Path(__file__).with_name(PAGE_FILES[request.scope["path"]]), headers=PAGE_HEADERS)


async def _report_invalid_request(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own handler echoes the input, and fails on one that is not UTF-8."""
    return JSONResponse(
        {"detail": [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]}, 422
    )


async def _report_error(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 429 if isinstance(error, BufferFullError) else 400)
