import socket

import httpx
import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from ft2tf.cli import main

KEY = "correct-horse-battery"
AUTHORIZATION = {"Authorization": f"Bearer {KEY}"}


def open_client(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=60)


def open_websocket(url, path, **options):
    return connect(f"{url.replace('http', 'ws')}{path}/stream", proxy=None, **options)


def test_other_hosts_and_origins_are_refused(start_server):
    with open_client(url := start_server()) as http:
        for headers in ({"Host": "other.test"}, {"Host": "["}, {"Origin": "http://localhost:1"}, {"Origin": "null"}):
            assert http.post("/sessions", headers=headers).status_code == 403
        path = http.post("/sessions", headers={"Origin": url}).raise_for_status().headers["Location"]
        with pytest.raises(InvalidStatus, match="403"):
            open_websocket(url, path, origin="http://other.test")
        assert http.get("/", headers={"Host": "localhost:8000"}).status_code == 200


def test_an_allowed_origin_passes_the_preflight_and_reads_the_location(start_server):
    origin = {"Origin": "https://app.test"}
    with open_client(start_server(api_key=KEY, allowed_origins=["https://app.test"], allowed_hosts=["A.test"])) as http:
        preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        assert http.options("/whep", headers=origin | preflight).status_code == 200
        response = http.post("/sessions", headers=origin | AUTHORIZATION | {"Host": "a.test"})
        assert response.status_code == 201 and "Location" in response.headers["Access-Control-Expose-Headers"]


def test_every_endpoint_needs_the_api_key(start_server):
    with open_client(url := start_server(api_key=KEY)) as http:
        session = http.post("/sessions", headers=AUTHORIZATION).json()
        description = http.get("/openapi.json").json()
        assert description["security"] and {"/whep", "/sessions/{session_id}/text"} <= description["paths"].keys()
        for path, methods in description["paths"].items():
            for method in methods:
                response = http.request(
                    method, path.format(session_id=session["id"]), headers={"Authorization": "Bearer x"}
                )
                assert response.status_code == 401
        with pytest.raises(InvalidStatus, match="403"):
            open_websocket(url, f"/sessions/{session['id']}")
        with open_websocket(
            url, f"/sessions/{session['id']}", subprotocols=["ft2tf", f"key.{KEY.encode().hex()}"]
        ) as ws:
            assert ws.subprotocol == "ft2tf"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--host 0.0.0.0", "needs an API key"),
        ("--allow-host a.test", "needs an API key"),
        ("--api-key short", "at least 16"),
        ("--allow-origin *", "--allow-origin must be"),
        ("--ice-server turn:127.0.0.1", "FT2TF_TURN_USERNAME"),
        ("--max-sessions 0", "--max-sessions must be"),
        ("--port 70000", "--port must be"),
        ("--port 0", "missing.jpg"),
    ],
)
def test_the_command_refuses_unsafe_or_invalid_settings(arguments, message, capsys, monkeypatch):
    monkeypatch.delenv("FT2TF_API_KEY", raising=False)
    assert main(["serve", "--face", "missing.jpg", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


def test_the_command_names_a_port_in_use(portrait, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert main(["serve", "--face", str(portrait), "--port", str(listener.getsockname()[1])]) == 1
    assert "already in use" in capsys.readouterr().err
