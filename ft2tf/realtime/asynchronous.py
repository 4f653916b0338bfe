"""A live session for asyncio programs, with the clock that transports need."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.realtime.session import CLOSED_MESSAGE, LiveFrame, LiveSession
from ft2tf.realtime.speech_queue import BufferFullError
from ft2tf.units import FPS

MAX_LAG_SECONDS = 0.2  # that the clock makes up; after a longer stall it restarts, so that no burst follows
RETRY_SECONDS = 0.1  # between pushes to a full buffer
MAX_PUSH_SECONDS = 10


class AsyncSession:
    """Runs the session's calls in order on one thread, so that none blocks the event loop or overtakes an interrupt."""

    def __init__(self, session: LiveSession) -> None:
        self._session = session
        self._executor = ThreadPoolExecutor(1, "ft2tf-session")
        self.sample_rate, self.interrupt_count, self._is_closed = session.sample_rate, 0, False

    async def push_text(self, text: str) -> None:
        await self._call(self._session.push_text, text)

    async def push_audio(self, samples: np.ndarray, sample_rate: int) -> None:
        await self._call(self._session.push_audio, samples, sample_rate)

    async def push_audio_when_ready(self, samples: np.ndarray, sample_rate: int) -> None:
        """As `push_audio`, but wait while the buffer is full. An interrupt drops the samples."""
        interrupt_count, length = self.interrupt_count, round(MAX_PUSH_SECONDS * sample_rate)
        for start in range(0, max(len(samples), 1), length):
            while interrupt_count == self.interrupt_count:
                try:
                    await self.push_audio(samples[start : start + length], sample_rate)
                    break
                except BufferFullError:
                    await asyncio.sleep(RETRY_SECONDS)

    async def flush(self) -> None:
        await self._call(self._session.flush)

    async def interrupt(self) -> float:
        self.interrupt_count += 1
        return await self._call(self._session.interrupt)

    async def generate_frames(self) -> AsyncGenerator[LiveFrame]:
        """Yield a frame every 40 ms until the session is closed. None that follows an interrupt is marked as speech."""
        loop = asyncio.get_running_loop()
        due_time = loop.time()
        while not self._is_closed:
            interrupt_count = self.interrupt_count
            frame = await self._call(self._session.read_frame)
            if self._is_closed:
                return
            if interrupt_count != self.interrupt_count:
                frame = replace(frame, is_speaking=False, played_seconds=0.0, ends_utterance=False)
            yield frame
            due_time += 1 / FPS
            if loop.time() - due_time > MAX_LAG_SECONDS:
                due_time = loop.time()
            await asyncio.sleep(due_time - loop.time())

    async def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            closed = asyncio.wrap_future(self._executor.submit(self._session.close))
            self._executor.shutdown(wait=False)
            await asyncio.shield(closed)

    async def _call[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        if self._is_closed:
            raise FT2TFError(CLOSED_MESSAGE)
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)
