import socket
import threading
from contextlib import ExitStack
from functools import partial

import pytest
import uvicorn

from ft2tf.server.app import create_app
from ft2tf.server.peer import OPUS_SAMPLE_RATE
from ft2tf.server.settings import ServerSettings
from tests.live_media import load_small_face


@pytest.fixture
def start_server(pipe):
    """Returns a function that starts a server on loopback with the given settings, and returns its URL."""
    open_session = partial(
        pipe.open_session, face=load_small_face(pipe), sample_rate=OPUS_SAMPLE_RATE, emotion="neutral"
    )

    def start_server(**settings):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        app = create_app(open_session, ServerSettings(**settings))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as stack:
        yield start_server


@pytest.fixture(autouse=True)
def forbid_logged_errors(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"] == []
