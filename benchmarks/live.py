"""Measures live sessions and `ft2tf serve` at 512 px, on loopback."""

import argparse
import asyncio
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
from scipy.signal import correlate

from benchmarks.inputs import SENTENCES, make_portrait
from benchmarks.whep_client import WhepClient, run_server
from ft2tf import FT2TFPipeline
from ft2tf.media.audio import MonoConverter
from ft2tf.media.pcm import convert_to_int16
from ft2tf.realtime.session import LiveSession
from ft2tf.threads import limit_opencv_threads
from ft2tf.units import FPS

RATE = 24_000
FRAME_SAMPLES, FRAME_SECONDS = RATE // FPS, 1 / FPS
PAUSE_FRAMES = FPS  # between utterances
MOUTH = np.s_[330:400, 200:320]  # in the portrait
BURSTS = "in bursts"
PARTS = ("latency", "sessions", "webrtc")

type Row = tuple[str, str]
type SessionFactory = Callable[[], LiveSession]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=12, help="of each load test")
    parser.add_argument("--sessions", type=int, default=12, help="in Python, with audio in bursts")
    parser.add_argument("--paced-sessions", type=int, default=3, help="in Python, with audio at real-time pace")
    parser.add_argument("--viewers", type=int, default=4, help="through WebRTC")
    parser.add_argument("--soak-minutes", type=float, default=0, help="also measure sync and memory for this long")
    arguments = parser.parse_args()
    limit_opencv_threads()  # as `ft2tf serve` does
    pipe = FT2TFPipeline.from_pretrained()
    face = pipe.load_face(make_portrait())
    clip, open_session = pipe(SENTENCES[0], face=face), partial(pipe.open_session, face=face, sample_rate=RATE)
    pcm = convert_to_int16(MonoConverter(int(clip.sample_rate or 0), RATE).push(np.asarray(clip.audio)))
    gc.freeze()  # as `ft2tf serve` does
    print("| Measurement | Result |\n|---|---|")
    if "latency" in arguments.parts:
        print_rows(*measure_latencies(open_session, pcm))
    if "sessions" in arguments.parts:
        for count, pace, factory in [
            (arguments.sessions, BURSTS, open_session),
            (arguments.sessions, "at real-time pace, buffered for 0.4 s", partial(open_session, buffer_seconds=0.4)),
            (arguments.paced_sessions, "at real-time pace", open_session),
        ]:
            print_rows(measure_sessions(factory, pcm, count, arguments.seconds, pace))
    if "webrtc" in arguments.parts or arguments.soak_minutes:
        with tempfile.TemporaryDirectory() as directory:
            make_portrait().save(path := Path(directory, "face.png"))
            with run_server(path, "--max-sessions", str(arguments.viewers)) as (url, pid):
                server = psutil.Process(pid)
                for codec in ("video/VP8", "video/H264") if "webrtc" in arguments.parts else ():
                    print_rows(
                        asyncio.run(measure_viewers(url, server, pcm, arguments.viewers, arguments.seconds, codec))
                    )
                if arguments.soak_minutes:
                    asyncio.run(measure_sync(url, server, pcm, open_session, 60 * arguments.soak_minutes))
    gc.unfreeze()


def print_rows(*rows: Row) -> None:
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def tick_frames(start: float, count: int) -> Iterator[tuple[int, float]]:
    """Yield each frame's index and due time, no sooner than that time."""
    for index in range(count):
        time.sleep(max((due_time := start + index * FRAME_SECONDS) - time.perf_counter(), 0))
        yield index, due_time


def measure_latencies(open_session: SessionFactory, pcm: np.ndarray) -> Iterator[Row]:
    """From the first push to the return of the first speaking frame, in a session that has been idling."""

    def measure_once(push: Callable[[LiveSession, int], None], poll_seconds: float) -> float:
        with open_session() as session:
            for _ in tick_frames(time.perf_counter(), 6):
                session.read_frame()
            start = time.perf_counter()
            for index in range(10 * FPS):
                time.sleep(max(start + index * poll_seconds - time.perf_counter(), 0))
                push(session, index)
                if session.read_frame().is_speaking:
                    break
            return time.perf_counter() - start

    def push_paced(session: LiveSession, index: int) -> None:
        session.push_audio(pcm[index * FRAME_SAMPLES :][:FRAME_SAMPLES])

    def push_text(text: str, session: LiveSession, index: int) -> None:
        session.push_text("" if index else f"{text} ")

    cases: dict[str, Callable[[LiveSession, int], None]] = {
        "First audio, in a burst": lambda session, _: session.push_audio(pcm),
        "First audio, in 40 ms chunks at real-time pace": push_paced,
        'First clause, "Hello there."': partial(push_text, "Hello there."),
        "First clause, of seven words": partial(push_text, SENTENCES[1]),
    }
    for name, push in cases.items():
        times = [1e3 * measure_once(push, FRAME_SECONDS) for _ in range(7)]
        yield name, f"median {np.median(times):.0f} ms, maximum {max(times):.0f} ms"


def measure_sessions(open_session: SessionFactory, pcm: np.ndarray, count: int, seconds: int, pace: str) -> Row:
    """Each session has a thread. A frame is late if it is returned more than 40 ms after it is due."""
    period, sessions = len(pcm) // FRAME_SAMPLES + PAUSE_FRAMES, [open_session() for _ in range(count)]
    start, cpu_start = time.perf_counter() + 0.1, time.process_time()

    def play_session(number: int) -> list[bool]:
        is_late = []
        with sessions[number] as session:
            for index, due_time in tick_frames(start + number * period / count * FRAME_SECONDS, seconds * FPS):
                if pace != BURSTS:
                    session.push_audio(pcm.take(np.arange(FRAME_SAMPLES) + index * FRAME_SAMPLES, mode="wrap"))
                elif index % period == 0:
                    session.push_audio(pcm)
                    session.flush()
                session.read_frame()
                is_late.append(time.perf_counter() > due_time + FRAME_SECONDS)
        return is_late

    with ThreadPoolExecutor(count) as pool:
        is_late = np.concatenate(list(pool.map(play_session, range(count))))
    return f"{count} sessions, audio {pace}", describe_load(is_late, (time.process_time() - cpu_start) / len(is_late))


def describe_load(is_late: np.ndarray, cpu_seconds_per_frame: float) -> str:
    return f"{is_late.mean():.2%} of {len(is_late)} frames late; {1e3 * cpu_seconds_per_frame:.1f} ms of CPU a frame"


async def speak_utterance(http: httpx.AsyncClient, client: WhepClient, pcm: np.ndarray) -> None:
    (await http.post(f"{client.path}/audio", params={"sample_rate": RATE}, content=pcm.tobytes())).raise_for_status()
    await asyncio.sleep(len(pcm) / RATE)
    while (await http.get(client.path)).json()["is_speaking"]:
        await asyncio.sleep(0.2)
    await asyncio.sleep(PAUSE_FRAMES / FPS)


async def measure_viewers(
    url: str, server: psutil.Process, pcm: np.ndarray, count: int, seconds: int, codec: str
) -> Row:
    """A frame is late if it is missing, or arrives more than 40 ms after the time that the earliest frame implies."""

    async def speak_repeatedly(client: WhepClient, delay: float) -> None:
        await asyncio.sleep(delay)
        while True:
            await speak_utterance(http, client, pcm)

    async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http, AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(WhepClient(http, codec=codec)) for _ in range(count)]
        speakers = [asyncio.create_task(speak_repeatedly(client, index)) for index, client in enumerate(clients)]
        await asyncio.sleep(1)
        for client in clients:
            client.video.arrivals.clear()
        cpu_start = sum(server.cpu_times()[:2])
        await asyncio.sleep(seconds)
        cpu_seconds, is_late = sum(server.cpu_times()[:2]) - cpu_start, []
        frame_count = sum(len(client.video.arrivals) for client in clients)
        for client, speaker in zip(clients, speakers, strict=True):
            speaker.cancel()
            delays = np.diff(client.video.arrivals)[:, 0]
            is_late += [*(delays > delays.min() + FRAME_SECONDS), *[True] * (seconds * FPS - 1 - len(delays))]
    return f"{count} viewers, {codec}", describe_load(np.array(is_late), cpu_seconds / frame_count)


async def measure_sync(
    url: str, server: psutil.Process, pcm: np.ndarray, open_session: SessionFactory, seconds: float
) -> None:
    """Find an utterance in the decoded audio, and its lip motion in the decoded video, once a minute."""
    with open_session() as session:
        session.push_audio(pcm)
        expected_mouth = [session.read_frame().image[MOUTH].mean() for _ in range(len(pcm) // FRAME_SAMPLES)]
    async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http, WhepClient(http) as client:
        start = time.monotonic()
        for report_time in [*range(60, int(seconds), 60), seconds]:
            while time.monotonic() < start + report_time:
                for stream in (client.video, client.audio):
                    stream.frames.clear()
                await asyncio.sleep(0.3)
                await speak_utterance(http, client, pcm)
            mouth = [frame.to_ndarray(format="rgb24")[MOUTH].mean() for frame in client.video.frames]
            times = [frame.time for frame in client.video.frames]
            mouth_steps = np.diff(
                np.interp(np.arange(times[0], times[-1], FRAME_SECONDS), times, mouth)
            )  # without gaps
            video_time = times[0] + find_offset(mouth_steps, np.diff(expected_mouth)) / FPS
            audio = np.concatenate([frame.to_ndarray()[0, :: 2 * 48_000 // RATE] for frame in client.audio.frames])
            audio_time = client.audio.frames[0].time + find_offset(audio, pcm) / RATE
            by_reports = video_time + client.video.sender_origin - audio_time - client.audio.sender_origin
            media_times, arrival_times = np.transpose(client.video.arrivals)[:, -len(times) : -2]
            audio_arrivals = np.interp(media_times + audio_time - video_time, *np.transpose(client.audio.arrivals))
            by_arrival = np.median(arrival_times - audio_arrivals)
            sync = f"video lags audio by {1e3 * by_reports:+.0f} ms (reports), {1e3 * by_arrival:+.0f} ms (arrival)"
            sync += f"; {arrival_times[-1] - start - media_times[-1]:.1f} s behind real time"
            print_rows((f"After {report_time / 60:g} min", f"{sync}; {server.memory_info().rss / 2**20:.0f} MB"))


def find_offset(signal: np.ndarray, pattern: np.ndarray) -> int:
    return int(correlate(signal.astype(float), pattern.astype(float), "valid", "fft").argmax())


if __name__ == "__main__":
    main()
