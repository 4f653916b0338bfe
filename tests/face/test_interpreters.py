import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def test_concurrent_calls_overlap_and_keep_their_own_results(networks, photo, monkeypatch):
    images = [photo[top : top + 256, 128:384] for top in (0, 100, 300)]
    expected = list(map(networks.segment_person, images))
    barrier, invoke = threading.Barrier(len(images), timeout=30), Interpreter.invoke
    monkeypatch.setattr(Interpreter, "invoke", lambda self: (barrier.wait(), invoke(self)))
    with ThreadPoolExecutor(len(images)) as executor:
        assert np.array_equal(list(executor.map(networks.segment_person, images)), expected)


def run_python(*lines):
    return subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True, check=True)


def test_loading_a_face_writes_nothing(portrait):
    process = run_python("from ft2tf.face.reference import load_face", f"load_face({str(portrait)!r})")
    assert process.stdout + process.stderr == ""


def test_stderr_is_not_redirected_while_another_thread_runs(portrait):
    process = run_python(
        "import os, threading",
        "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "os.dup2 = lambda *descriptors: print('redirected')",
        "from ft2tf.face.reference import load_face",
        f"print(load_face({str(portrait)!r}).is_still)",
    )
    assert process.stdout == "True\n"
