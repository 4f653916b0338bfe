"""A Pipecat pipeline with an avatar, which is interrupted once. It needs no account, and records what it plays.

    python examples/pipecat_avatar.py me.jpg avatar.mp4

For an agent, replace LocalTTSService with any TTS service, and RecordingTransport with your transport's output.
"""

import asyncio
import sys
from collections.abc import AsyncGenerator

import numpy as np
from pipecat.frames.frames import (
    EndFrame,
    Frame,
    InterruptionFrame,
    OutputAudioRawFrame,
    OutputImageRawFrame,
    StartFrame,
    TTSAudioRawFrame,
    TTSSpeakFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from ft2tf.integrations.pipecat import FT2TFVideoService
from ft2tf.media.clip import Clip
from ft2tf.media.pcm import convert_to_float, convert_to_int16
from ft2tf.media.writer import write_video
from ft2tf.speech.voice import DEFAULT_VOICE, Voice
from ft2tf.units import FPS


class LocalTTSService(TTSService):
    def __init__(self) -> None:
        settings = TTSSettings(model=None, voice=DEFAULT_VOICE, language=None)
        super().__init__(push_start_frame=True, push_stop_frames=True, settings=settings)
        self._voice = Voice(DEFAULT_VOICE)

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame]:
        speech = await asyncio.to_thread(self._voice.synthesize_speech, text, lead=0.1, tail=0.2)
        yield TTSAudioRawFrame(convert_to_int16(speech.samples).tobytes(), self._voice.sample_rate, 1, context_id)


class RecordingTransport(BaseOutputTransport):
    def __init__(self, params: TransportParams) -> None:
        super().__init__(params)
        self.clips: list[Clip] = []
        self.has_audio = asyncio.Event()
        self._audio = bytearray()

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame: OutputAudioRawFrame) -> bool:
        self._audio += frame.audio
        self.has_audio.set()
        return True

    async def write_video_frame(self, frame: OutputImageRawFrame) -> bool:
        byte_count = 2 * self.sample_rate // FPS
        audio = np.frombuffer(self._audio[:byte_count].ljust(byte_count, b"\0"), np.int16)
        del self._audio[:byte_count]
        image = np.frombuffer(frame.image, np.uint8).reshape(1, *frame.size[::-1], 3)
        self.clips.append(Clip(image, convert_to_float(audio), self.sample_rate))
        return True


async def record_conversation(face: str, output_path: str) -> None:
    avatar = FT2TFVideoService(face)
    output = RecordingTransport(TransportParams(**avatar.transport_params))
    worker = PipelineWorker(Pipeline([LocalTTSService(), avatar, output]))

    async def converse() -> None:
        await worker.queue_frame(TTSSpeakFrame("I could talk about this all day, and nothing would ever stop me."))
        await output.has_audio.wait()
        await asyncio.sleep(1.5)
        await worker.queue_frame(InterruptionFrame())  # as when the user starts to speak
        await asyncio.sleep(0.5)
        await worker.queue_frames([TTSSpeakFrame("Sorry, go on."), EndFrame()])

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), converse())
    print(f"Wrote {write_video(output.clips, output_path).path}.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(record_conversation(*sys.argv[1:]))
