"""An avatar for LiveKit Agents. It needs the `livekit` extra."""

from collections.abc import AsyncIterator
from typing import Unpack

import numpy as np
from livekit import rtc
from livekit.agents.voice.avatar import AudioSegmentEnd, AvatarOptions, VideoGenerator

from ft2tf.media.pcm import convert_to_int16
from ft2tf.media.size import crop_to_even
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.processing import Face
from ft2tf.realtime.asynchronous import AsyncSession
from ft2tf.realtime.session import DEFAULT_SAMPLE_RATE, AvatarKwargs
from ft2tf.units import FPS


class FT2TFVideoGenerator(VideoGenerator):
    """The `video_gen` of an `AvatarRunner`, whose `options` are this generator's `avatar_options`."""

    def __init__(
        self,
        face: Face,
        *,
        pipe: FT2TFPipeline | None = None,
        sample_rate: int = DEFAULT_SAMPLE_RATE,
        **options: Unpack[AvatarKwargs],
    ) -> None:
        """Pass a `pipe` and a face from its `load_face`, made in the worker's setup, so that a job starts at once."""
        pipe = pipe or FT2TFPipeline.from_pretrained()
        session = pipe.open_session(face=face, sample_rate=sample_rate, voice=None, **options)
        self._session = AsyncSession(session)
        self._size = session.width // 2 * 2, session.height // 2 * 2
        self.avatar_options = AvatarOptions(*self._size, FPS, sample_rate, audio_channels=1)

    async def push_audio(self, frame: rtc.AudioFrame | AudioSegmentEnd) -> None:
        if isinstance(frame, AudioSegmentEnd):
            await self._session.flush()
        else:
            samples = np.asarray(frame.data)[: frame.samples_per_channel * frame.num_channels]
            await self._session.push_audio_when_ready(samples.reshape(-1, frame.num_channels), frame.sample_rate)

    async def clear_buffer(self) -> None:
        await self._session.interrupt()

    async def __aiter__(self) -> AsyncIterator[rtc.VideoFrame | rtc.AudioFrame | AudioSegmentEnd]:
        """Yield in real time. Any faster would fill the runner's video queue, and the lips would lag the audio."""
        async for frame in self._session.generate_frames():
            if frame.is_speaking:  # the runner reports the duration of all audio as the playback position
                samples = convert_to_int16(frame.audio)
                yield rtc.AudioFrame(samples.tobytes(), self._session.sample_rate, 1, len(samples))
            elif frame.ends_utterance:
                yield AudioSegmentEnd()
            yield rtc.VideoFrame(*self._size, rtc.VideoBufferType.RGB24, crop_to_even(frame.image).tobytes())

    async def aclose(self) -> None:
        """Free the session, and end the iteration."""
        await self._session.close()
