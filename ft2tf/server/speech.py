"""The endpoints that push text and audio to a session, and interrupt it."""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import MonoConverter, stream_audio
from ft2tf.realtime.session import DEFAULT_SAMPLE_RATE
from ft2tf.realtime.speech_queue import MAX_QUEUED_SECONDS
from ft2tf.server.peer import OPUS_SAMPLE_RATE
from ft2tf.server.playback import describe_body
from ft2tf.server.viewers import Event, RegistryParameter, Viewer, ViewerParameter

SUBPROTOCOL = "ft2tf"
MAX_WEBSOCKETS = 4  # for one session
MAX_QUEUED_EVENTS = 100

router = APIRouter(prefix="/sessions/{session_id}", tags=["speech"])
SampleRate = Query(ge=8_000, le=96_000, description="of raw 16-bit little-endian mono PCM")
FULL: dict[int | str, dict[str, str]] = {429: {"description": "The session's buffer is full, and nothing was queued"}}


class TextRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str
    flush: bool = Field(True, description="false if more fragments of the utterance follow")


class InterruptResult(BaseModel):
    played_seconds: float = Field(description="of the utterance that was playing")


class TextMessage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["text"]
    text: str


class ControlMessage(BaseModel):
    type: Literal["flush", "interrupt"]


_messages: TypeAdapter[TextMessage | ControlMessage] = TypeAdapter(TextMessage | ControlMessage)


@router.post("/text", status_code=204, responses=FULL)
async def push_text(body: TextRequest, viewer: ViewerParameter) -> None:
    await viewer.session.push_text(body.text)
    if body.flush:
        await viewer.session.flush()


@router.post("/audio", status_code=204, responses=FULL, openapi_extra=describe_body("application/octet-stream"))
async def push_audio(
    request: Request, viewer: ViewerParameter, sample_rate: Annotated[int | None, SampleRate] = None, flush: bool = True
) -> None:
    """Queue an audio file, or raw PCM if `sample_rate` is given. An interrupt during the upload drops it."""
    interrupt_count = viewer.session.interrupt_count
    async with viewer.upload_lock:
        body = await request.body()
        if sample_rate is None or body.startswith(b"RIFF"):  # a WAV file's header would be heard as a click
            samples, sample_rate = await asyncio.to_thread(_decode_file, body), OPUS_SAMPLE_RATE
        elif len(body) % 2:
            raise FT2TFError(f"16-bit PCM must have an even number of bytes, got {len(body)}.")
        else:
            samples = np.frombuffer(body, "<i2")
        if interrupt_count != viewer.session.interrupt_count:
            raise HTTPException(409, "The session was interrupted during the upload, so the audio was dropped.")
        await viewer.session.push_audio(samples, sample_rate)
        if flush:
            await viewer.session.flush()


@router.post("/flush", status_code=204)
async def flush_utterance(viewer: ViewerParameter) -> None:
    await viewer.session.flush()


@router.post("/interrupt")
async def interrupt_speech(viewer: ViewerParameter) -> InterruptResult:
    return InterruptResult(played_seconds=await viewer.interrupt())


@router.websocket("/stream")
async def stream_speech(
    websocket: WebSocket,
    session_id: str,
    registry: RegistryParameter,
    sample_rate: Annotated[int, SampleRate] = DEFAULT_SAMPLE_RATE,
) -> None:
    viewer = registry.get_viewer(session_id)
    if len(viewer.event_queues) >= MAX_WEBSOCKETS:
        raise HTTPException(429, f"A session can have {MAX_WEBSOCKETS} WebSockets.")
    events: asyncio.Queue[Event] = asyncio.Queue(MAX_QUEUED_EVENTS)
    viewer.event_queues.add(events)
    try:
        await websocket.accept(SUBPROTOCOL if SUBPROTOCOL in websocket.scope["subprotocols"] else None)
        async with asyncio.TaskGroup() as tasks:
            sender = tasks.create_task(_send_events(websocket, events))
            await _receive_messages(websocket, viewer, sample_rate, events)
            sender.cancel()
    finally:
        viewer.event_queues.discard(events)


async def _send_events(websocket: WebSocket, events: asyncio.Queue[Event]) -> None:
    with suppress(WebSocketDisconnect):
        with suppress(asyncio.QueueShutDown):
            while True:
                await websocket.send_json(await events.get())
        await websocket.close(reason="The session has ended.")


async def _receive_messages(
    websocket: WebSocket, viewer: Viewer, sample_rate: int, events: asyncio.Queue[Event]
) -> None:
    odd_byte = b""  # HTTP clients cut a stream of PCM anywhere, and relay those chunks
    while (message := await websocket.receive())["type"] == "websocket.receive":
        await viewer.limit_rate()
        try:
            if (data := message.get("bytes")) is not None:
                data = odd_byte + data
                odd_byte = data[len(data) // 2 * 2 :]
                await viewer.session.push_audio(np.frombuffer(data, "<i2", len(data) // 2), sample_rate)
            else:
                await _run_command(viewer, message["text"])
                odd_byte = b""
        except FT2TFError as error:
            with suppress(asyncio.QueueFull, asyncio.QueueShutDown):
                events.put_nowait({"type": "error", "message": str(error)})


async def _run_command(viewer: Viewer, json: str) -> None:
    try:
        message = _messages.validate_json(json)
    except ValidationError:
        raise FT2TFError(
            'A message must be JSON whose "type" is "text" (with a "text"), "flush" or "interrupt".'
        ) from None
    if isinstance(message, TextMessage):
        await viewer.session.push_text(message.text)
    elif message.type == "flush":
        await viewer.session.flush()
    else:
        await viewer.interrupt()


def _decode_file(content: bytes) -> np.ndarray:
    """Return mono float32 (n,) at OPUS_SAMPLE_RATE."""
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "upload")).write_bytes(content)
        try:
            source_rate, blocks = stream_audio(path, MAX_QUEUED_SECONDS // 60)
            converter = MonoConverter(source_rate, OPUS_SAMPLE_RATE)
            return np.concatenate([*map(converter.push, blocks), converter.finish()])
        except FT2TFError as error:
            message = str(error).replace(str(path), "the audio file")
            raise FT2TFError(f"{message} For raw PCM, give `sample_rate`.") from error
