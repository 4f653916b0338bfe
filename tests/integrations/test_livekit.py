import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import numpy as np
import pytest
from livekit import rtc
from livekit.agents import AgentSession
from livekit.agents.voice.avatar import AudioSegmentEnd, AvatarRunner, QueueAudioOutput

from benchmarks.inputs import make_portrait
from examples import livekit_agent
from ft2tf.integrations.livekit import FT2TFVideoGenerator
from ft2tf.realtime import asynchronous, speech_queue
from tests.live_media import FRAME_SAMPLES, RATE, SIZE, load_small_face, synthesize_pcm


class MockRoom(rtc.EventEmitter):
    """Replaces the one class that needs a server."""

    def __init__(self):
        super().__init__()
        self.local_participant = AsyncMock()

    def isconnected(self):
        return True


@pytest.fixture
def played_frames(monkeypatch):
    """The frames that a runner passes to its synchronizer."""
    frames, push = [], rtc.AVSynchronizer.push

    async def record_frame(synchronizer, frame):
        frames.append(frame)
        await push(synchronizer, frame)

    monkeypatch.setattr(rtc.AVSynchronizer, "push", record_frame)
    return frames


def make_audio_frame(pcm, channel_count=1):
    return rtc.AudioFrame(np.repeat(pcm, channel_count).tobytes(), RATE, channel_count, len(pcm))


def select_frames(frames, frame_type):
    return [frame for frame in frames if isinstance(frame, frame_type)]


def test_a_runner_reports_a_played_and_an_interrupted_segment(run_offline, pipe, played_frames):
    pcm = synthesize_pcm(pipe)

    async def run_segments():
        avatar, audio = (
            FT2TFVideoGenerator(load_small_face(pipe), pipe=pipe),
            QueueAudioOutput(wait_playback_start=True),
        )
        runner = AvatarRunner(MockRoom(), audio_recv=audio, video_gen=avatar, options=avatar.avatar_options)
        await runner.start()
        await audio.capture_frame(make_audio_frame(np.tile(pcm, 5)))
        audio.flush()
        while len(select_frames(played_frames, rtc.AudioFrame)) < 5:
            await asyncio.sleep(0.01)
        audio.clear_buffer()
        interrupted = await audio.wait_for_playout()
        assert interrupted.interrupted
        assert interrupted.playback_position == pytest.approx(len(select_frames(played_frames, rtc.AudioFrame)) / 25)
        played_frames.clear()
        await audio.capture_frame(make_audio_frame(pcm[: 10 * FRAME_SAMPLES], channel_count=2))
        audio.flush()
        played = await audio.wait_for_playout()
        assert not played.interrupted and played.playback_position == pytest.approx(0.4)
        await runner.aclose()
        await avatar.aclose()

    run_offline(run_segments())
    samples = np.concatenate([frame.data for frame in select_frames(played_frames, rtc.AudioFrame)])
    np.testing.assert_array_equal(samples, pcm[: 10 * FRAME_SAMPLES])
    image = select_frames(played_frames, rtc.VideoFrame)[0].convert(rtc.VideoBufferType.I420)  # as for encoding
    colors = np.reshape(image.convert(rtc.VideoBufferType.RGBA).data, (-1, 4))[:, :3].mean(0)
    assert colors == pytest.approx(np.mean(make_portrait(SIZE, SIZE), (0, 1)), abs=5)


def test_a_push_waits_while_the_buffer_is_full_and_loses_nothing(run_offline, pipe, monkeypatch):
    monkeypatch.setattr(speech_queue, "MAX_QUEUED_SECONDS", 1)
    monkeypatch.setattr(asynchronous, "MAX_PUSH_SECONDS", 0.5)
    pcm = synthesize_pcm(pipe)[: 40 * FRAME_SAMPLES]

    async def play_segment():
        avatar, frames = FT2TFVideoGenerator(load_small_face(pipe), pipe=pipe), []

        async def push_segment():
            await avatar.push_audio(make_audio_frame(pcm))
            await avatar.push_audio(AudioSegmentEnd())

        pushes = asyncio.create_task(push_segment())
        async for frame in avatar:
            frames.append(frame)
            if isinstance(frame, AudioSegmentEnd):
                await avatar.aclose()
        await pushes
        return np.concatenate([frame.data for frame in select_frames(frames, rtc.AudioFrame)])

    samples = run_offline(play_segment())
    np.testing.assert_array_equal(samples[samples != 0], pcm)


def test_the_example_agent_speaks_its_greeting(run_offline, played_frames, tmp_path, monkeypatch):
    make_portrait(SIZE, SIZE).save(tmp_path / "face.png")
    monkeypatch.setenv("FT2TF_FACE", str(tmp_path / "face.png"))
    monkeypatch.setattr(livekit_agent, "GREETING", "Hello.")
    start, callbacks = AgentSession.start, []

    async def start_without_room(session, agent, room):
        callbacks.append(session.aclose)
        await start(session, agent)

    async def run_job():
        livekit_agent.load_models(process := SimpleNamespace(userdata={}))
        context = SimpleNamespace(
            proc=process, room=MockRoom(), connect=AsyncMock(), add_shutdown_callback=callbacks.append
        )
        await livekit_agent.run_agent(context)
        for callback in callbacks:
            await callback()

    monkeypatch.setattr(AgentSession, "start", start_without_room)
    run_offline(run_job())
    assert max(max(frame.data) for frame in select_frames(played_frames, rtc.AudioFrame)) > 3000
