"""Sending a session's frames to one WebRTC peer."""

import asyncio
import re
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.rtcicetransport import RTCIceTransport
from aiortc.sdp import candidate_from_sdp
from av.frame import Frame

from ft2tf.errors import FT2TFError, summarize_error
from ft2tf.media.pcm import convert_to_int16
from ft2tf.media.size import crop_to_even, fit_size
from ft2tf.realtime.session import LiveFrame
from ft2tf.server.h264 import install_fast_encoder
from ft2tf.server.settings import ServerSettings
from ft2tf.units import FPS

OPUS_SAMPLE_RATE, OPUS_BIT_RATE = 48_000, 48_000
PACKETS_PER_FRAME = 2  # Opus packets last 20 ms
MAX_QUEUED_IMAGES, MAX_QUEUED_PACKETS = 2, 20  # older ones are dropped, so that a slow encoder cannot lag the audio
MAX_MEDIA_SECTIONS = 4  # in an offer, since each can take a socket
MAX_CANDIDATES = 50
CANDIDATE_LINE = re.compile(r"^a=(?:candidate:([^\r\n]*)|end-of-candidates)\r?\n?", re.MULTILINE)


class QueueTrack(MediaStreamTrack):
    def __init__(self, kind: str, max_length: int) -> None:
        super().__init__()
        self.kind = kind
        self._frames: asyncio.Queue[tuple[float, Frame | av.Packet]] = asyncio.Queue(max_length)

    def put_frame(self, frame: Frame | av.Packet, delay: float = 0.0) -> None:
        if self._frames.full():
            self._frames.get_nowait()
        self._frames.put_nowait((asyncio.get_running_loop().time() + delay, frame))

    async def recv(self) -> Frame | av.Packet:
        """Sender reports map each timestamp to the time of sending, so a packet sent early would shift the sync."""
        due_time, frame = await self._frames.get()
        if (delay := due_time - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(delay)
        return frame


class Peer:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        # An empty list matters: for None, aiortc uses a public STUN server.
        self.connection = RTCPeerConnection(RTCConfiguration(get_ice_servers(settings)))
        self._video = QueueTrack("video", MAX_QUEUED_IMAGES)
        self._audio = QueueTrack("audio", MAX_QUEUED_PACKETS)
        # aiortc would wait for a thread for each packet, so that on a busy machine the audio would fall behind.
        self._opus = av.CodecContext.create("libopus", "w")
        self._opus.sample_rate, self._opus.bit_rate = OPUS_SAMPLE_RATE, OPUS_BIT_RATE
        self._opus.format, self._opus.layout = "s16", "mono"
        self._frame_count = self._candidate_count = 0

    async def answer_offer(self, offer: str) -> str:
        """Return the SDP answer, with all of its candidates."""
        kinds = re.findall(r"(?:^|[\r\n])m=(\w*)", offer)
        if not 1 <= len(kinds) <= MAX_MEDIA_SECTIONS:
            raise FT2TFError(f"The body must be an SDP offer with 1 to {MAX_MEDIA_SECTIONS} media sections.")
        if "video" in kinds:
            # H.264 goes first, whatever the offer's order, since VP8 takes three times the CPU time.
            codecs = sorted(RTCRtpSender.getCapabilities("video").codecs, key=lambda each: "H264" not in each.mimeType)
            self.connection.addTransceiver(self._video, "sendonly").setCodecPreferences(codecs)
        if "audio" in kinds:
            opus = [codec for codec in RTCRtpSender.getCapabilities("audio").codecs if codec.mimeType == "audio/opus"]
            self.connection.addTransceiver(self._audio, "sendonly").setCodecPreferences(opus)
        try:
            await self.connection.setRemoteDescription(RTCSessionDescription(CANDIDATE_LINE.sub("", offer), "offer"))
            for transceiver in self.connection.getTransceivers():
                if transceiver.direction == "recvonly" and not transceiver.stopped:  # nothing would read its frames
                    transceiver.direction = "inactive"
            answer = await self.connection.createAnswer()
        except Exception as error:  # aiortc's parser raises many types, AssertionError among them
            raise FT2TFError(f"The SDP offer is invalid: {summarize_error(error)}.") from error
        if "a=sendonly" not in answer.sdp:
            raise FT2TFError("The SDP offer must receive VP8 or H.264 video, or Opus audio.")
        for transceiver in self.connection.getTransceivers():
            install_fast_encoder(transceiver)
        await self.add_candidates(offer)
        if address := self._settings.media_address:
            bind_to_address(self.connection, address)
        await self.connection.setLocalDescription(answer)
        return self.connection.localDescription.sdp

    async def add_candidates(self, sdp: str) -> None:
        """Add the peer's candidates, which are needed only to pass a NAT.

        Otherwise the peer's own checks reveal its address, and an offer cannot direct packets at a third party.
        """
        for line in filter(None, CANDIDATE_LINE.findall(sdp)) if self._settings.ice_servers else ():
            try:
                candidate = candidate_from_sdp(line)
            except (AssertionError, ValueError) as error:
                raise FT2TFError("The SDP has an invalid candidate.") from error
            self._candidate_count += 1
            if not candidate.ip.endswith(".local") and self._candidate_count <= MAX_CANDIDATES:
                for transport in _get_ice_transports(self.connection):
                    await transport.addRemoteCandidate(candidate)

    def send_frame(self, frame: LiveFrame) -> None:
        """Queue the image and the audio under timestamps from one counter, so that they cannot drift apart."""
        image, (height, width) = frame.image, frame.image.shape[:2]
        if max(width, height) > self._settings.max_side:
            image = cv2.resize(image, fit_size(width, height, self._settings.max_side), interpolation=cv2.INTER_AREA)
        # BT.601, which WebRTC receivers assume.
        planes = cv2.cvtColor(crop_to_even(image), cv2.COLOR_RGB2YUV_I420).astype(np.uint8, copy=False)
        video = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        video.pts, video.time_base = self._frame_count, Fraction(1, FPS)
        self._video.put_frame(video)
        for index, samples in enumerate(convert_to_int16(frame.audio).reshape(PACKETS_PER_FRAME, 1, -1)):
            audio = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            audio.sample_rate, pts = OPUS_SAMPLE_RATE, (self._frame_count * PACKETS_PER_FRAME + index) * audio.samples
            for packet in self._opus.encode(audio):
                packet.pts, packet.time_base = pts, Fraction(1, OPUS_SAMPLE_RATE)
                self._audio.put_frame(packet, delay=index * audio.samples / OPUS_SAMPLE_RATE)
        self._frame_count += 1


def get_ice_servers(settings: ServerSettings) -> list[RTCIceServer]:
    credentials = settings.turn_username, settings.turn_credential
    return [RTCIceServer(url, *credentials if url.startswith("turn") else ()) for url in settings.ice_servers]


def bind_to_address(connection: RTCPeerConnection, address: str) -> None:
    """Gather candidates on `address` alone. aiortc has no option for this, and takes every address but loopback."""
    for transport in _get_ice_transports(connection):
        ice: Any = transport._connection
        ice._gather_candidates = lambda _, gather=ice._gather_candidates: gather([address])


def _get_ice_transports(connection: RTCPeerConnection) -> set[RTCIceTransport]:
    transports = [transceiver.sender.transport for transceiver in connection.getTransceivers()]
    return {each.transport for each in (*transports, connection.sctp and connection.sctp.transport) if each}
