import asyncio
import inspect
import io
import json
import re
import socket
import wave

import httpx
import numpy as np
import pytest
from aioice import stun
from aiortc import RTCRtpSender
from websockets.asyncio.client import connect

from benchmarks.whep_client import LOOPBACK, WhepClient
from ft2tf.server import viewers
from ft2tf.server.access import MAX_AUDIO_BYTES
from ft2tf.server.h264 import FastH264Encoder
from tests.live_media import RATE, SIZE, load_small_face, synthesize_pcm

TIMEOUT_SECONDS = 60
SDP = {"Content-Type": "application/sdp"}


@pytest.fixture
def run_scenario(start_server):
    def run_scenario(scenario, **settings):
        async def run_with_client(url):
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                httpx.AsyncClient(base_url=url, trust_env=False, timeout=None) as http,
            ):
                await scenario(http)

        asyncio.run(run_with_client(start_server(**settings)))

    return run_scenario


async def wait_until(predicate):
    while not (await result if inspect.isawaitable(result := predicate()) else result):
        await asyncio.sleep(0.05)


async def wait_until_freed(http, path):
    async def is_freed():
        return (await http.get(path)).status_code == 404

    await wait_until(is_freed)


def open_websocket(http, path):
    return connect(str(http.base_url.copy_with(scheme="ws", path=f"{path}/stream")), proxy=None)


async def receive_event(websocket):
    return json.loads(await websocket.recv())


def measure_peak(frames):
    return max((np.abs(frame.to_ndarray()).max() for frame in frames), default=0)


def encode_wav(pcm, rate=RATE):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    return content.getvalue()


@pytest.mark.parametrize("codec", ["video/VP8", "video/H264"])
def test_a_whep_player_receives_the_face_on_loopback(run_scenario, pipe, codec):
    with pipe.open_session(face=load_small_face(pipe), voice=None) as session:
        *_, expected = (session.read_frame().image for _ in range(6))

    async def scenario(http):
        async with WhepClient(http, codec=codec) as client:
            assert client.response.status_code == 201 and client.response.headers["Content-Type"] == "application/sdp"
            assert set(re.findall(r"a=candidate:\S+ \d udp \d+ (\S+)", client.response.text)) == {LOOPBACK}
            assert len(client.path.rpartition("/")[2]) >= 32
            await wait_until(lambda: len(client.video.frames) > 5)
            image = client.video.frames[5].to_ndarray(format="rgb24").astype(int)
            assert image.shape == (SIZE, SIZE, 3)
            assert np.abs(image - expected).mean() < 6
        assert (await http.get(client.path)).status_code == 404

    run_scenario(scenario)


def test_h264_is_preferred_to_vp8_and_uses_the_fast_preset(run_scenario, monkeypatch):
    async def scenario(http):
        client = WhepClient(http)
        client.connection.getTransceivers()[0].setCodecPreferences(RTCRtpSender.getCapabilities("video").codecs)
        async with client:
            assert re.search(r"a=rtpmap:\d+ (\w+)", client.response.text)[1] == "H264"
            await wait_until(lambda: client.video.frames)
            assert encoded_bit_rates

    encoded_bit_rates, encode_frame = [], FastH264Encoder._encode_frame

    def record_frame(encoder, frame, **options):
        encoded_bit_rates.append(options["target_bitrate"])
        return encode_frame(encoder, frame, **options)

    monkeypatch.setattr(FastH264Encoder, "_encode_frame", record_frame)
    run_scenario(scenario)


def test_speech_reaches_only_its_own_viewer_and_an_interrupt_stops_it(run_scenario):
    async def scenario(http):
        async with WhepClient(http) as speaker, WhepClient(http) as other:
            (await http.post(f"{speaker.path}/text", json={"text": "Go on. " * 50})).raise_for_status()
            await wait_until(lambda: measure_peak(speaker.audio.frames) > 3000)
            assert (await http.post(f"{speaker.path}/interrupt")).json()["played_seconds"] > 0
            speaker.audio.frames.clear()
            await wait_until(lambda: len(speaker.audio.frames) > 70)
            assert measure_peak(list(speaker.audio.frames)[-35:]) < 50
            assert other.audio.frames and measure_peak(other.audio.frames) < 50

    run_scenario(scenario)


def test_files_and_streamed_pcm_play_in_full_and_bad_messages_are_reported(run_scenario, pipe):
    pcm = synthesize_pcm(pipe)[: RATE // 2]

    async def scenario(http):
        path = (await http.post("/sessions")).headers["Location"]
        async with open_websocket(http, path) as websocket:
            for message in ("{", '{"type": "text"}', '{"type": "text", "text": "%s"}' % ("a" * 10_001)):
                await websocket.send(message)
                assert (await receive_event(websocket))["type"] == "error"
            (await http.post(f"{path}/audio", content=encode_wav(pcm))).raise_for_status()
            for start in range(0, pcm.nbytes, 4_801):
                await websocket.send(pcm.tobytes()[start : start + 4_801])
            await websocket.send('{"type": "flush"}')
            async with WhepClient(http, f"{path}/whep") as client:
                assert (await http.post(f"{path}/whep", content=client.response.text, headers=SDP)).status_code == 409
                events = [await receive_event(websocket) for _ in range(4)]
            assert events == [{"type": "utterance_started"}, {"type": "utterance_ended", "played_seconds": 0.5}] * 2
            await websocket.wait_closed()

    run_scenario(scenario)


def test_bad_and_stalled_requests_do_not_disturb_a_viewer(run_scenario):
    async def scenario(http):
        async with WhepClient(http) as client:
            path, raw = (await http.post("/sessions")).headers["Location"], "audio?sample_rate=8000"
            for endpoint, options, status in [
                ("text", {"content": b"\xff"}, 422),
                ("text", {"json": {"text": "a", "voice": "x.onnx"}}, 422),
                ("text", {"json": {"text": "a" * 10_001}}, 400),
                ("text", {"json": {"text": "a" * 200_000}}, 413),
                ("text", {"content": b'{"text": "\\ud800"}', "headers": {"Content-Type": "application/json"}}, 400),
                ("audio", {"content": b"not audio"}, 400),
                ("audio", {"content": encode_wav(np.zeros(8_000 * 130, np.int16), 8_000)}, 400),
                ("audio", {"content": bytes(MAX_AUDIO_BYTES + 1)}, 413),
                ("audio?sample_rate=0", {}, 422),
                (raw, {"content": b"odd"}, 400),
                (raw, {"content": bytes(16_000 * 100)}, 204),
                (raw, {"content": bytes(16_000 * 100)}, 429),
            ]:
                response = await http.post(f"{path}/{endpoint}", **options)
                assert response.status_code == status and "/tmp" not in response.text, response.text
            _, stalled = await asyncio.open_connection(LOOPBACK, http.base_url.port)
            stalled.write(f"POST {path}/{raw} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n1".encode())
            async with open_websocket(http, path) as websocket:  # it never reads its events
                for message in ('{"type": "interrupt"}', b"\1\1", "?") * 100:
                    await websocket.send(message)
                client.video.frames.clear()
                await wait_until(lambda: len(client.video.frames) > 20)
                websocket.transport.abort()
            stalled.close()
            assert np.diff([frame.time for frame in client.audio.frames]) == pytest.approx(0.02)

    run_scenario(scenario)


def test_invalid_offers_take_no_session_and_a_full_server_answers_503(run_scenario):
    async def scenario(http):
        offer = await (client := WhepClient(http)).create_offer()
        await client.connection.close()
        assert (await http.post("/whep", content=offer)).status_code == 415
        for invalid in ("", "m=video", offer[:200], offer.replace("recvonly", "sendonly"), offer * 3):
            assert (await http.post("/whep", content=invalid, headers=SDP)).status_code == 400
        responses = await asyncio.gather(*(http.post("/sessions") for _ in range(5)))
        responses.sort(key=lambda response: response.status_code)
        assert [response.status_code for response in responses] == [201, 201, 503, 503, 503]
        assert responses[-1].headers["Retry-After"]
        await http.delete(responses[0].headers["Location"])
        assert (await http.post("/sessions")).status_code == 201

    run_scenario(scenario, max_sessions=2)


def test_a_session_whose_player_never_connects_is_freed(run_scenario, monkeypatch):
    monkeypatch.setattr(viewers, "CONNECT_TIMEOUT_SECONDS", 0.2)

    async def scenario(http):
        await wait_until_freed(http, (await http.post("/sessions")).headers["Location"])

    run_scenario(scenario)


@pytest.mark.parametrize("is_clean_close", [True, False])
def test_a_session_is_freed_when_its_player_closes_or_vanishes(run_scenario, monkeypatch, is_clean_close):
    monkeypatch.setattr("aioice.ice.CONSENT_INTERVAL", 0.2)
    monkeypatch.setattr("aioice.ice.CONSENT_FAILURES", 1)

    async def scenario(http):
        async with WhepClient(http) as client:
            await wait_until(lambda: client.video.frames)
            ice_transport = client.connection.getTransceivers()[0].receiver.transport.transport
            await (client.connection.close() if is_clean_close else ice_transport.stop())
            await wait_until_freed(http, client.path)

    run_scenario(scenario)


@pytest.mark.parametrize("has_ice_server", [False, True])
def test_stun_is_sent_only_if_a_server_is_given(run_scenario, has_ice_server):
    """The same socket stands for the STUN server and for a candidate that an offer names."""
    with socket.socket(type=socket.SOCK_DGRAM) as target:
        target.bind((LOOPBACK, 0))
        target.setblocking(False)
        port = target.getsockname()[1]

        async def scenario(http):
            offer = await (client := WhepClient(http)).create_offer()
            await client.connection.close()
            offer = re.sub(r"\d+ typ host", f"{port} typ host", offer)
            request = asyncio.create_task(http.post("/whep", content=offer, headers=SDP))
            if has_ice_server:
                packet, sender = await asyncio.get_running_loop().sock_recvfrom(target, 1500)
                transaction_id = stun.parse_message(packet).transaction_id
                reply = stun.Message(
                    stun.Method.BINDING, stun.Class.RESPONSE, transaction_id, {"XOR-MAPPED-ADDRESS": sender}
                )
                target.sendto(bytes(reply), sender)
            response = (await request).raise_for_status()
            assert (f"<stun:{LOOPBACK}:{port}>" in response.headers.get("Link", "")) == has_ice_server
            fragment = {"content": offer, "headers": {"Content-Type": "application/trickle-ice-sdpfrag"}}
            assert (await http.patch(response.headers["Location"], **fragment)).status_code == 204
            if has_ice_server:  # a connectivity check
                assert (
                    "USERNAME"
                    in stun.parse_message(await asyncio.get_running_loop().sock_recv(target, 1500)).attributes
                )
            else:
                await asyncio.sleep(0.5)
                with pytest.raises(BlockingIOError):
                    target.recv(1500)

        run_scenario(scenario, media_host=LOOPBACK, ice_servers=[f"stun:{LOOPBACK}:{port}"] * has_ice_server)
