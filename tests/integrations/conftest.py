import asyncio
import socket

import pytest

from tests.live_media import synthesize_pcm

TIMEOUT_SECONDS = 60


@pytest.fixture
def run_offline(pipe, monkeypatch):
    """Returns a function that runs a coroutine. Any attempt to connect is refused, and fails the test."""
    addresses = []

    def refuse_connection(*arguments, **options):
        addresses.append(arguments)
        raise ConnectionRefusedError

    def run_offline(coroutine):
        with monkeypatch.context() as patch:
            patch.setattr(socket.socket, "connect", refuse_connection)
            patch.setattr(socket, "getaddrinfo", refuse_connection)
            patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
            result = asyncio.run(asyncio.wait_for(coroutine, TIMEOUT_SECONDS))
        assert addresses == []
        return result

    synthesize_pcm(pipe)  # downloads the voice and the face models
    return run_offline
