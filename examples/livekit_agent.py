"""A LiveKit agent with an avatar, which greets each room with a local voice.

    export LIVEKIT_URL=... LIVEKIT_API_KEY=... LIVEKIT_API_SECRET=... FT2TF_FACE=me.jpg
    python -m livekit.agents start examples/livekit_agent.py

For a conversation, give the AgentSession your `stt`, `llm` and `tts`. The avatar speaks whatever the session says.
"""

import asyncio
import os
from collections.abc import AsyncIterator

from livekit import rtc
from livekit.agents import Agent, AgentServer, AgentSession, JobContext, JobProcess
from livekit.agents.voice.avatar import AvatarRunner, QueueAudioOutput

from ft2tf import FT2TFPipeline
from ft2tf.integrations.livekit import FT2TFVideoGenerator
from ft2tf.media.pcm import convert_to_int16
from ft2tf.speech.voice import DEFAULT_VOICE, Voice

GREETING = "Hello. I am an avatar, and I run on a CPU."


def load_models(process: JobProcess) -> None:
    pipe = FT2TFPipeline.from_pretrained()
    process.userdata.update(pipe=pipe, face=pipe.load_face(os.environ["FT2TF_FACE"]), voice=Voice(DEFAULT_VOICE))


# The defaults, 10 s and 1,000 MB, are too low for torch.
server = AgentServer(setup_fnc=load_models, initialize_process_timeout=120, job_memory_warn_mb=2000)


async def synthesize_frames(voice: Voice, text: str) -> AsyncIterator[rtc.AudioFrame]:
    samples = convert_to_int16((await asyncio.to_thread(voice.synthesize_speech, text, lead=0.1)).samples)
    yield rtc.AudioFrame(samples.tobytes(), voice.sample_rate, 1, len(samples))


@server.rtc_session()
async def run_agent(context: JobContext) -> None:
    await context.connect()
    models = context.proc.userdata
    avatar = await asyncio.to_thread(FT2TFVideoGenerator, models["face"], pipe=models["pipe"])
    audio = QueueAudioOutput(sample_rate=avatar.avatar_options.audio_sample_rate, wait_playback_start=True)
    runner = AvatarRunner(context.room, audio_recv=audio, video_gen=avatar, options=avatar.avatar_options)
    await runner.start()
    context.add_shutdown_callback(runner.aclose)
    context.add_shutdown_callback(avatar.aclose)

    session: AgentSession = AgentSession(vad=None, turn_handling={"turn_detection": "manual"})  # it does not listen
    session.output.audio = audio  # the runner publishes it, in sync with the video
    await session.start(Agent(instructions="Greet the user."), room=context.room)
    await session.say(GREETING, audio=synthesize_frames(models["voice"], GREETING))
