import subprocess
import sys

from ft2tf.data.workers import map_in_workers

SCRIPT = """
import time
from ft2tf.data.workers import map_in_workers
for _ in map_in_workers(time.sleep, [0, 90], workers=1):
    print("started", flush=True)
"""


def test_workers_exit_when_their_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "started\n"
        parent.kill()
        # Workers inherit the pipe, so it reaches its end only after the last of them exits.
        assert parent.communicate(timeout=30)[0] == ""


def test_workers_load_faces_without_log_output(portrait, capfd):
    statement = f"from ft2tf.face.reference import load_face; load_face({str(portrait)!r})"
    assert list(map_in_workers(exec, [statement], workers=1)) == [None]
    assert capfd.readouterr() == ("", "")
