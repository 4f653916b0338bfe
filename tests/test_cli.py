import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest
from PIL import Image

from ft2tf.cli import main

COMMAND = Path(sys.executable).with_name("ft2tf")


def test_say_writes_a_video_and_prints_only_its_result(portrait, tmp_path):
    script, output = tmp_path / "my script.txt", tmp_path / "it's ünïcode.mp4"
    script.write_bytes("“Hello there,” she said.\r\n".encode("utf-16"))
    result = subprocess.run(
        [COMMAND, "say", "--text-file", script, "--face", portrait, "-o", output], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(f"Wrote {output}") and result.stdout.count("\n") == 1
    with av.open(str(output)) as container:
        assert container.streams.audio and container.streams.video[0].frames > 25


def test_say_makes_no_hub_request_once_the_models_are_cached(recordings, hub, portrait, tmp_path):
    subprocess.run([COMMAND, "say", "Hi.", "--face", portrait, "-o", tmp_path / "out.mp4"], check=True)
    assert hub.requests == []


def test_silent_makes_no_audio_track(portrait, tmp_path):
    assert main(["say", "Hi.", "--silent", "--face", portrait, "-o", str(tmp_path / "out.mp4")]) == 0
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert not container.streams.audio


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["", "--face", "face.jpg"], "no words"),
        (["--face", "face.jpg"], "Give the text"),
        (["Hi", "--face", "missing.jpg"], "missing.jpg"),
        (["Hi", "--face", "wall.png"], "No face found in wall.png"),
        (["Hi", "--face", "notes.jpg"], "notes.jpg"),
        (["Hi", "--face", "face.jpg", "--face-index", "2"], "out of range"),
        (["Hi", "--face", "face.jpg", "--speed", "9"], "speed"),
        (["Hi", "--face", "face.jpg", "--voice", "nobody"], "nobody"),
        (["Hi", "--face", "face.jpg", "--audio", "missing.wav"], "missing.wav"),
        (["Hi", "--face", "face.jpg", "--audio", "notes.jpg"], "notes.jpg"),
    ],
)
def test_invalid_input_gives_one_line_before_any_model_loads(arguments, cause, portrait, tmp_path):
    Image.open(portrait).save(tmp_path / "face.jpg")
    Image.new("RGB", (300, 300), "tan").save(tmp_path / "wall.png")
    (tmp_path / "notes.jpg").write_text("not an image")
    program = "import sys; from ft2tf.cli import main; code = main(); print('torch' in sys.modules); sys.exit(code)"
    command = [sys.executable, "-c", program, "say", *arguments, "-o", "out.mp4"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "False\n")
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "out.mp4").exists()


def test_a_missing_device_is_named(portrait, tmp_path, capsys):
    assert main(["say", "Hi", "--face", portrait, "--device", "tpu9", "-o", str(tmp_path / "out.mp4")]) == 1
    assert "tpu9" in capsys.readouterr().err


def test_a_terminated_run_leaves_the_old_file_and_nothing_else(portrait, tmp_path):
    output = tmp_path / "out.mp4"
    output.write_bytes(b"an earlier video")
    command = [COMMAND, "say", "This goes on and on. " * 500, "--face", portrait, "-o", output]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(f.stat().st_size > 10_000 for f in tmp_path.iterdir()):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == ("ft2tf: Interrupted.\n", 130)
    assert list(tmp_path.iterdir()) == [output] and output.read_bytes() == b"an earlier video"
