"""Serve a live avatar over WebRTC, with a page and an API that drive it."""

import gc
import os
import socket
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

from ft2tf.cli.arguments import add_model_arguments
from ft2tf.cli.startup import load_pipeline
from ft2tf.errors import FT2TFError
from ft2tf.model.presets import EMOTIONS
from ft2tf.server.settings import ServerSettings, parse_address

if TYPE_CHECKING:
    from ft2tf.face.reference import FaceReference

SHUTDOWN_TIMEOUT_SECONDS = 2
MAX_WEBSOCKET_BYTES = 2**20  # of one message


def add_arguments(parser: ArgumentParser) -> None:
    defaults = ServerSettings()
    parser.add_argument("--face", required=True, metavar="FILE", help="a photo or a clip")
    parser.add_argument("--host", default=defaults.host, help="default: %(default)s; any other needs an API key")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--max-sessions", type=int, default=defaults.max_sessions, metavar="N", help="default: %(default)s"
    )
    avatar = parser.add_argument_group("avatar")
    avatar.add_argument("--voice", metavar="NAME", help="a Piper voice, such as en_US-john-medium, or its .onnx file")
    avatar.add_argument("--language", metavar="CODE", help="of pushed text (default: the voice's)")
    avatar.add_argument("--lexicon", metavar="FILE", help="a table of words and their pronunciations")
    avatar.add_argument("--emotion", choices=EMOTIONS, help="default: read from each sentence of text")
    avatar.add_argument("--speed", type=float, default=1.0, metavar="X", help="of the voice, from 0.5 to 2")
    avatar.add_argument("--face-index", type=int, metavar="N", help="from the left, from 0 (default: the largest)")
    avatar.add_argument(
        "--max-side", type=int, default=defaults.max_side, metavar="PIXELS", help="of the video (default: %(default)s)"
    )
    avatar.add_argument("--no-label", action="store_true", help='do not draw "AI-generated" on the frames')
    network = parser.add_argument_group("network")
    network.add_argument("--api-key", metavar="KEY", help="default: $FT2TF_API_KEY, which other users cannot list")
    for name, metavar, description in [
        ("--allow-host", "NAME", "a DNS name by which clients reach the server"),
        ("--allow-origin", "URL", "another site whose pages may use the API"),
        ("--ice-server", "URL", "a STUN or TURN server, such as stun:HOST:3478"),
    ]:
        network.add_argument(name, action="append", default=[], metavar=metavar, help=f"{description}; repeatable")
    network.add_argument("--media-host", metavar="ADDRESS", help="for WebRTC's UDP sockets (default: --host)")
    add_model_arguments(parser)


def run(arguments: Namespace) -> None:
    settings = ServerSettings(
        host=arguments.host,
        media_host=arguments.media_host,
        max_sessions=arguments.max_sessions,
        max_side=arguments.max_side,
        api_key=arguments.api_key or os.environ.get("FT2TF_API_KEY") or None,
        allowed_hosts=arguments.allow_host,
        allowed_origins=arguments.allow_origin,
        ice_servers=arguments.ice_server,
        turn_username=os.environ.get("FT2TF_TURN_USERNAME"),
        turn_credential=os.environ.get("FT2TF_TURN_CREDENTIAL"),
    )
    with _open_listener(arguments.host, arguments.port) as listener:
        _run_server(arguments, settings, listener)


def _run_server(arguments: Namespace, settings: ServerSettings, listener: socket.socket) -> None:
    from ft2tf.options import GenerationOptions

    options = {name: getattr(arguments, name) for name in ("voice", "language", "lexicon", "emotion", "speed")}
    options = {name: value for name, value in options.items() if value is not None}
    GenerationOptions(**options)
    face = _load_face(arguments)

    import uvicorn

    from ft2tf.media.label import AI_LABEL
    from ft2tf.server.app import create_app
    from ft2tf.server.peer import OPUS_SAMPLE_RATE

    pipe = load_pipeline(arguments)
    pipe("Hello.", face=face, **options)  # the first synthesis is slow, and may fail
    label = None if arguments.no_label else AI_LABEL
    open_session = partial(pipe.open_session, face=face, sample_rate=OPUS_SAMPLE_RATE, label=label, **options)
    open_session().close()
    config = uvicorn.Config(
        create_app(open_session, settings),
        log_level="warning",  # an access log would record session ids
        ws_max_size=MAX_WEBSOCKET_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    gc.freeze()  # a full collection of the libraries' objects would stall every session
    host, port = listener.getsockname()[:2]
    print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/. Press Ctrl+C to stop.", flush=True)
    uvicorn.Server(config).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    """Bind before the models load, so that a port in use is reported at once."""
    address = parse_address(host)
    if not 0 <= port < 2**16:
        raise FT2TFError(f"--port must be between 0 and 65535, got {port}.")
    try:
        return socket.create_server(
            (str(address), port), family=socket.AF_INET if address.version == 4 else socket.AF_INET6
        )
    except OSError as error:
        raise FT2TFError(f"Cannot listen on {host} port {port}: {os.strerror(error.errno or 0).lower()}.") from error


def _load_face(arguments: Namespace) -> FaceReference:
    """A photo is scaled before it is tracked, since rendering time grows with its area."""
    from PIL import Image

    from ft2tf.face.reference import load_face

    face = load_face(arguments.face, arguments.face_index)
    image = face.get_frame(0).image
    if not face.is_still or max(image.shape) <= arguments.max_side:
        return face
    (photo := Image.fromarray(image)).thumbnail((arguments.max_side, arguments.max_side), Image.Resampling.LANCZOS)
    try:
        return load_face(photo, arguments.face_index)
    except FT2TFError as error:
        raise FT2TFError(f"The face is too small at --max-side {arguments.max_side}. Crop the photo.") from error
