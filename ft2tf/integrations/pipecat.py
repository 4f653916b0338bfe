"""An avatar for Pipecat pipelines. It needs the `pipecat` extra."""

import asyncio
import math
from collections import deque
from functools import partial
from typing import Any, Unpack

import numpy as np
from pipecat.frames.frames import (
    CancelFrame,
    EndFrame,
    Frame,
    InterruptionFrame,
    OutputImageRawFrame,
    StartFrame,
    StopFrame,
    SystemFrame,
    TTSAudioRawFrame,
    TTSStartedFrame,
    TTSStoppedFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessorSetup
from pipecat.services.ai_service import AIService
from pipecat.services.settings import ServiceSettings

from ft2tf.media.pcm import convert_to_int16
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.processing import Face
from ft2tf.realtime.asynchronous import AsyncSession
from ft2tf.realtime.session import AvatarKwargs, LiveFrame
from ft2tf.units import FPS

TOLERANCE_SECONDS = 0.001
UTTERANCE_END = math.inf  # a position that only the end of an utterance reaches


class FT2TFVideoService(AIService):
    """Goes between a TTS service and the output transport, and plays the TTS audio with a face that speaks it.

    Other frames wait for the audio that preceded them, so that after an interruption the context holds only the
    text that was spoken.
    """

    def __init__(self, face: Face, *, pipe: FT2TFPipeline | None = None, **options: Unpack[AvatarKwargs]) -> None:
        """Pass a `pipe` and a face from its `load_face` to share them between calls; loading them takes a second."""
        super().__init__(settings=ServiceSettings(model="ft2tf"))
        pipe = pipe or FT2TFPipeline.from_pretrained()
        self._open_session = partial(pipe.open_session, face=pipe.load_face(face), voice=None, **options)
        with self._open_session() as session:  # an invalid option fails here, and not inside the pipeline
            self._size = session.width, session.height
        self._session: AsyncSession | None = None
        self._playback_task: asyncio.Task[None] | None = None
        self._held_frames: deque[tuple[float, Frame]] = deque()  # with their positions in their utterances
        self._pushed_seconds: float | None = None  # of the open utterance
        self._context = TTSStartedFrame()  # of the audio that is playing

    @property
    def transport_params(self) -> dict[str, Any]:
        """The keyword arguments of `TransportParams` that play this video."""
        return {
            "audio_out_enabled": True,
            "video_out_enabled": True,
            "video_out_is_live": True,
            "video_out_width": self._size[0],
            "video_out_height": self._size[1],
            "video_out_framerate": FPS,
        }

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]  # as in FrameProcessor
        await super().setup(setup)
        await self._close_session()
        self._session = AsyncSession(
            await asyncio.to_thread(self._open_session, sample_rate=setup.audio_out_sample_rate)
        )

    async def cancel(self, frame: CancelFrame) -> None:
        await super().cancel(frame)
        await self._close_session()

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._close_session()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if (session := self._session) is None:
            await self.push_frame(frame, direction)
        elif isinstance(frame, StartFrame):
            await self.push_frame(frame, direction)
            self._playback_task = self.create_task(self._play_frames(session))
        elif isinstance(frame, InterruptionFrame):
            self._held_frames = deque((0.0, held) for _, held in self._held_frames if not held.interruptible)
            self._pushed_seconds = None
            await session.interrupt()
            await self.push_frame(frame, direction)
        elif direction is FrameDirection.UPSTREAM or isinstance(frame, SystemFrame):
            await self.push_frame(frame, direction)
        elif isinstance(frame, TTSAudioRawFrame):
            samples = np.frombuffer(frame.audio, np.int16).reshape(-1, frame.num_channels)
            await session.push_audio_when_ready(samples, frame.sample_rate)
            self._pushed_seconds = (self._pushed_seconds or 0) + len(samples) / frame.sample_rate
        else:
            await self._queue_behind_audio(session, frame)

    async def _queue_behind_audio(self, session: AsyncSession, frame: Frame) -> None:
        ends_audio = isinstance(frame, TTSStoppedFrame | EndFrame | StopFrame)
        if ends_audio and self._pushed_seconds is not None:
            self._held_frames.append((UTTERANCE_END, frame))
            self._pushed_seconds = None
            await session.flush()
        elif (frame.pts and not ends_audio) or (self._pushed_seconds is None and not self._held_frames):
            await self._forward_frame(frame)  # the transport schedules a frame that has a timestamp
        else:
            self._held_frames.append((self._pushed_seconds or 0, frame))

    async def _play_frames(self, session: AsyncSession) -> None:
        try:
            async for frame in session.generate_frames():
                interrupt_count = session.interrupt_count
                await self._push_media(frame, session.sample_rate)
                if interrupt_count == session.interrupt_count:
                    await self._release_frames(frame)
        except Exception as error:  # the call continues without video
            self._session = None
            await session.close()
            await self.push_error(f"The avatar failed: {error}", error)
            while self._held_frames:
                await self._forward_frame(self._held_frames.popleft()[1])

    async def _push_media(self, frame: LiveFrame, sample_rate: int) -> None:
        if frame.is_speaking:  # the transport would take silence for speech
            audio = TTSAudioRawFrame(convert_to_int16(frame.audio).tobytes(), sample_rate, 1, self._context.context_id)
            audio.transport_destination = self._context.transport_destination
            await self.push_frame(audio)
        await self.push_frame(OutputImageRawFrame(frame.image.tobytes(), self._size, "RGB"))

    async def _release_frames(self, played: LiveFrame) -> None:
        position = UTTERANCE_END if played.ends_utterance else played.played_seconds + TOLERANCE_SECONDS
        while self._held_frames and self._held_frames[0][0] <= position:
            held_position, frame = self._held_frames.popleft()
            position = 0 if held_position == UTTERANCE_END else position
            await self._forward_frame(frame)

    async def _forward_frame(self, frame: Frame) -> None:
        if isinstance(frame, TTSStartedFrame):
            self._context = frame
        elif isinstance(frame, EndFrame | StopFrame) and (session := self._session):
            self._session = None
            await session.close()  # which ends playback
        await self.push_frame(frame)

    async def _close_session(self) -> None:
        session, task, self._session, self._playback_task = self._session, self._playback_task, None, None
        if task:
            await self.cancel_task(task)
        if session:
            await session.close()
