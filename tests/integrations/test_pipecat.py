import asyncio

import numpy as np
import pytest
from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    EndFrame,
    ErrorFrame,
    InterruptionFrame,
    OutputImageRawFrame,
    TTSAudioRawFrame,
    TTSStartedFrame,
    TTSStoppedFrame,
    TTSTextFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from benchmarks.inputs import make_portrait
from examples.pipecat_avatar import RecordingTransport, record_conversation
from ft2tf.integrations.pipecat import FT2TFVideoService
from ft2tf.media.audio import read_audio
from ft2tf.media.video import read_frames
from ft2tf.realtime.session import LiveSession
from tests.live_media import FRAME_SAMPLES, RATE, SIZE, load_small_face, synthesize_pcm


class FrameLog(FrameProcessor):
    def __init__(self):
        super().__init__(enable_direct_mode=True)
        self.frames = []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        self.frames.append(frame)
        await self.push_frame(frame, direction)

    def select_frames(self, *types):
        return [frame for frame in self.frames if isinstance(frame, types)]

    async def wait_for_frames(self, frame_type, count):
        while len(self.select_frames(frame_type)) < count:
            await asyncio.sleep(0.01)


def make_reply(context_id, **sentences):
    """Return the frames of a TTS service: each sentence's audio in chunks, and then its text."""
    frames = [TTSStartedFrame(context_id=context_id)]
    for text, pcm in sentences.items():
        frames += (TTSAudioRawFrame(chunk.tobytes(), RATE, 1, context_id) for chunk in np.array_split(pcm, 3))
        frames.append(TTSTextFrame(text, text_type="sentence"))
    return [*frames, TTSStoppedFrame(context_id=context_id)]


def join_samples(frames):
    return np.frombuffer(b"".join(frame.audio for frame in frames), np.int16)


@pytest.fixture
def run_pipeline(pipe, run_offline):
    """Returns a function that runs a conversation, and returns the frames on each side of the avatar."""

    async def run_conversation(converse):
        avatar, before, after = FT2TFVideoService(load_small_face(pipe), pipe=pipe), FrameLog(), FrameLog()
        output = RecordingTransport(TransportParams(audio_out_end_silence_secs=0, **avatar.transport_params))
        worker, runner = PipelineWorker(Pipeline([before, avatar, after, output]), enable_rtvi=False), WorkerRunner()
        await runner.add_workers(worker)
        await asyncio.gather(runner.run(), converse(worker, after))
        return before, after

    return lambda converse: run_offline(run_conversation(converse))


def test_replies_play_in_full_and_in_order_before_the_pipeline_ends(run_pipeline, pipe):
    pcm = synthesize_pcm(pipe)[: 6 * FRAME_SAMPLES]

    async def converse(worker, log):
        await log.wait_for_frames(OutputImageRawFrame, 3)
        await worker.queue_frames([*make_reply("a", one=pcm, two=pcm), *make_reply("b", three=pcm), EndFrame()])

    before, after = run_pipeline(converse)
    audio = after.select_frames(TTSAudioRawFrame)
    np.testing.assert_array_equal(join_samples(audio), np.tile(pcm, 3))
    assert [frame.context_id for frame in audio] == ["a"] * 12 + ["b"] * 6
    symbols = {TTSStartedFrame: "(", TTSAudioRawFrame: ".", TTSTextFrame: "T", TTSStoppedFrame: ")", EndFrame: "E"}
    assert "".join(symbols.get(type(frame), "") for frame in after.frames) == "(......T......T)(......T)E"
    assert {frame.size for frame in after.select_frames(OutputImageRawFrame)} == {(SIZE, SIZE)}
    speaking = before.select_frames(BotStartedSpeakingFrame, BotStoppedSpeakingFrame)
    assert [type(frame) for frame in speaking[:3]] == [
        BotStartedSpeakingFrame,
        BotStoppedSpeakingFrame,
        BotStartedSpeakingFrame,
    ]


def test_an_interruption_drops_the_unspoken_audio_and_text_and_the_next_reply_plays(run_pipeline, pipe):
    pcm = synthesize_pcm(pipe)
    short = pcm[: 4 * FRAME_SAMPLES]

    async def converse(worker, log):
        await worker.queue_frames(make_reply("a", spoken=short, unspoken=np.tile(pcm, 5)))
        await log.wait_for_frames(TTSAudioRawFrame, 8)
        await worker.queue_frame(InterruptionFrame())
        await log.wait_for_frames(InterruptionFrame, 1)
        await log.wait_for_frames(OutputImageRawFrame, len(log.select_frames(OutputImageRawFrame)) + 5)
        await worker.queue_frames([*make_reply("b", next=short), EndFrame()])

    _, after = run_pipeline(converse)
    assert [frame.text for frame in after.select_frames(TTSTextFrame)] == ["spoken", "next"]
    del after.frames[: after.frames.index(*after.select_frames(InterruptionFrame))]
    np.testing.assert_array_equal(join_samples(after.select_frames(TTSAudioRawFrame)), short)


def test_a_rendering_failure_is_reported_and_the_audio_then_passes_through(run_pipeline, pipe, monkeypatch):
    monkeypatch.setattr(LiveSession, "read_frame", lambda _: 1 / 0)
    pcm = synthesize_pcm(pipe)[:RATE]

    async def converse(worker, log):
        errors = asyncio.Queue()
        worker.add_event_handler("on_pipeline_error", lambda _, frame: errors.put_nowait(frame))
        await errors.get()
        await worker.queue_frames([*make_reply("a", one=pcm), EndFrame()])

    before, after = run_pipeline(converse)
    assert "division by zero" in before.select_frames(ErrorFrame)[0].error
    np.testing.assert_array_equal(join_samples(after.select_frames(TTSAudioRawFrame)), pcm)


def test_the_example_records_a_video_with_speech(run_offline, tmp_path):
    make_portrait(SIZE, SIZE).save(tmp_path / "face.png")
    run_offline(record_conversation(str(tmp_path / "face.png"), str(output := tmp_path / "avatar.mp4")))
    assert len(list(read_frames(output))) > 25 and read_audio(output).max() > 0.1
