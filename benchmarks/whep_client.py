"""A WHEP player on loopback, which records when each packet arrives."""

import asyncio
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import httpx
from aiortc import RTCConfiguration, RTCPeerConnection, RTCRtpSender, RTCRtpTransceiver, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError
from aiortc.rtp import RtcpSrPacket

from ft2tf.server.peer import bind_to_address

LOOPBACK = "127.0.0.1"
CLOCK_RATES = {"video": 90_000, "audio": 48_000}
HISTORY_LENGTH = 3000  # packets or frames


class ReceivedStream:
    """Media times are seconds from the stream's first packet."""

    def __init__(self, transceiver: RTCRtpTransceiver) -> None:
        self.frames: deque[Any] = deque(maxlen=HISTORY_LENGTH // 10 * (1 + (transceiver.kind == "audio")))
        self.arrivals: deque[tuple[float, float]] = deque(maxlen=HISTORY_LENGTH)  # media time, and monotonic time
        self.sender_origin = 0.0  # the sender's clock at media time 0, by its last report
        self._receiver: Any = transceiver.receiver
        self._clock_rate, self._first_timestamp = CLOCK_RATES[transceiver.kind], -1
        handle_rtp, handle_rtcp = self._receiver._handle_rtp_packet, self._receiver._handle_rtcp_packet

        async def record_rtp(packet: Any, **options: Any) -> None:
            self._first_timestamp = packet.timestamp if self._first_timestamp < 0 else self._first_timestamp
            if packet.marker or transceiver.kind == "audio":  # the last packet of a frame
                self.arrivals.append((self._get_media_time(packet.timestamp), time.monotonic()))
            await handle_rtp(packet, **options)

        async def record_rtcp(packet: Any) -> None:
            if isinstance(packet, RtcpSrPacket):
                report = packet.sender_info
                self.sender_origin = report.ntp_timestamp / 2**32 - self._get_media_time(report.rtp_timestamp)
            await handle_rtcp(packet)

        vars(self._receiver).update(_handle_rtp_packet=record_rtp, _handle_rtcp_packet=record_rtcp)

    async def receive_frames(self) -> None:
        with suppress(MediaStreamError):
            while True:
                self.frames.append(await self._receiver.track.recv())

    def _get_media_time(self, timestamp: int) -> float:
        return (timestamp - self._first_timestamp) % 2**32 / self._clock_rate


class WhepClient:
    def __init__(self, http: httpx.AsyncClient, endpoint: str = "/whep", codec: str = "video/VP8") -> None:
        self._http, self._endpoint = http, endpoint
        self.connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        video, audio = (self.connection.addTransceiver(kind, "recvonly") for kind in CLOCK_RATES)
        video.setCodecPreferences(
            [each for each in RTCRtpSender.getCapabilities("video").codecs if each.mimeType == codec]
        )
        self.video, self.audio = ReceivedStream(video), ReceivedStream(audio)
        bind_to_address(self.connection, LOOPBACK)

    async def create_offer(self) -> str:
        await self.connection.setLocalDescription(await self.connection.createOffer())
        return self.connection.localDescription.sdp

    async def __aenter__(self) -> Self:
        headers = {"Content-Type": "application/sdp"}
        self.response = await self._http.post(self._endpoint, content=await self.create_offer(), headers=headers)
        self.path = self.response.raise_for_status().headers["Location"]
        await self.connection.setRemoteDescription(RTCSessionDescription(self.response.text, "answer"))
        self._receivers = asyncio.gather(self.video.receive_frames(), self.audio.receive_frames())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._http.delete(self.path)
        await self.connection.close()
        await self._receivers


@contextmanager
def run_server(face: Path, *arguments: str) -> Iterator[tuple[str, int]]:
    """Run `ft2tf serve` on a free port. Yields its URL and its process id."""
    command = [str(Path(sys.executable).with_name("ft2tf")), "serve", "--face", str(face), "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            (url,) = re.findall(r"(http://\S+)/", process.stdout.readline() if process.stdout else "")
            yield url, process.pid
        finally:
            process.terminate()
