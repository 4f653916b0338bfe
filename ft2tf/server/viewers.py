"""Each viewer's session and connection, from their creation until they are freed."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection

from ft2tf.realtime.asynchronous import AsyncSession
from ft2tf.realtime.session import LiveSession
from ft2tf.server.peer import Peer
from ft2tf.server.settings import ServerSettings

CONNECT_TIMEOUT_SECONDS = 30
RETRY_AFTER_SECONDS = 5
MIN_COMMAND_SECONDS = 0.002  # between one viewer's commands, so that a flood cannot slow the others

_logger = logging.getLogger(__name__)

type Event = dict[str, Any]


class Viewer:
    def __init__(self, session: LiveSession, settings: ServerSettings) -> None:
        self.id = secrets.token_urlsafe(24)
        self.session, self.peer = AsyncSession(session), Peer(settings)
        self.has_offer = self.is_speaking = False
        self.event_queues: set[asyncio.Queue[Event]] = set()
        self.upload_lock = asyncio.Lock()
        self._next_command_time, self._has_started_utterance = 0.0, False
        self._connected, loop = asyncio.Event(), asyncio.get_running_loop()
        session.set_error_handler(
            lambda message: loop.call_soon_threadsafe(self._publish_event, {"type": "error", "message": message})
        )
        self.task = asyncio.create_task(self._stream_frames())
        self.peer.connection.on("connectionstatechange", self._handle_state_change)

    async def limit_rate(self) -> None:
        now = asyncio.get_running_loop().time()
        self._next_command_time = max(self._next_command_time + MIN_COMMAND_SECONDS, now)
        await asyncio.sleep(self._next_command_time - now)

    async def interrupt(self) -> float:
        self.is_speaking = self._has_started_utterance = False
        played_seconds = await self.session.interrupt()
        self._publish_event({"type": "interrupted", "played_seconds": played_seconds})
        return played_seconds

    async def close(self) -> None:
        self.task.cancel()
        for queue in self.event_queues:
            queue.shutdown()
        await self.session.close()
        await self.peer.connection.close()

    def _handle_state_change(self) -> None:
        """A peer that vanishes fails ICE's consent checks."""
        if self.peer.connection.connectionState == "connected":
            self._connected.set()
        elif self.peer.connection.connectionState in ("failed", "closed"):
            self.task.cancel()

    async def _stream_frames(self) -> None:
        try:
            await asyncio.wait_for(self._connected.wait(), CONNECT_TIMEOUT_SECONDS)
            async for frame in self.session.generate_frames():
                self.peer.send_frame(frame)
                self.is_speaking = frame.is_speaking
                if frame.is_speaking and not self._has_started_utterance:
                    self._has_started_utterance = True
                    self._publish_event({"type": "utterance_started"})
                if frame.ends_utterance:
                    self._has_started_utterance = False
                    self._publish_event({"type": "utterance_ended", "played_seconds": frame.played_seconds})
        except TimeoutError:
            _logger.warning("A session was freed, since its player did not connect in %d s.", CONNECT_TIMEOUT_SECONDS)
        except Exception:
            _logger.exception("A session failed, and was freed.")

    def _publish_event(self, event: Event) -> None:
        for queue in self.event_queues:
            with suppress(asyncio.QueueFull, asyncio.QueueShutDown):  # a client that does not read misses events
                queue.put_nowait(event)


class ViewerRegistry:
    def __init__(self, open_session: Callable[[], LiveSession], settings: ServerSettings) -> None:
        self._open_session, self.settings = open_session, settings
        self._viewers: dict[str, Viewer] = {}
        self._opening_count = 0
        self._closing_tasks: set[asyncio.Task[None]] = set()

    async def create_viewer(self) -> Viewer:
        if len(self._viewers) + self._opening_count >= self.settings.max_sessions:
            detail = f"Every session is in use (the limit is {self.settings.max_sessions}). Try again later."
            raise HTTPException(503, detail, {"Retry-After": str(RETRY_AFTER_SECONDS)})
        self._opening_count += 1
        try:
            viewer = Viewer(await asyncio.to_thread(self._open_session), self.settings)
        finally:
            self._opening_count -= 1
        self._viewers[viewer.id] = viewer
        viewer.task.add_done_callback(lambda _: self.free_viewer(viewer))
        return viewer

    def get_viewer(self, session_id: str) -> Viewer:
        if session_id not in self._viewers:
            raise HTTPException(404, "There is no such session. It may have ended or timed out.")
        return self._viewers[session_id]

    def free_viewer(self, viewer: Viewer) -> None:
        if self._viewers.pop(viewer.id, None):
            self._closing_tasks.add(task := asyncio.create_task(viewer.close()))
            task.add_done_callback(self._closing_tasks.discard)

    async def close(self) -> None:
        for viewer in list(self._viewers.values()):
            self.free_viewer(viewer)
        await asyncio.gather(*self._closing_tasks)


async def get_registry(connection: HTTPConnection) -> ViewerRegistry:
    return connection.app.state.registry


async def find_viewer(session_id: str, registry: Annotated[ViewerRegistry, Depends(get_registry)]) -> Viewer:
    await (viewer := registry.get_viewer(session_id)).limit_rate()
    return viewer


RegistryParameter = Annotated[ViewerRegistry, Depends(get_registry)]
ViewerParameter = Annotated[Viewer, Depends(find_viewer)]
