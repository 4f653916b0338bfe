"""Start app.py, send it eight requests at once and then 200 more, and print its memory use.

python tests/demo/soak.py [REQUESTS]
"""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib.cbook
import psutil
from gradio_client import Client, handle_file
from PIL import Image

CONCURRENCY = 8
REPORT_INTERVAL = 40


def main(request_count):
    command = [sys.executable, Path(__file__).parents[2] / "app.py"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app,
        tempfile.TemporaryDirectory() as directory,
    ):
        try:
            address = next(match[0] for line in app.stdout if (match := re.search(r"http\S+", line)))
            app.stdout.readline()  # the other voices have been fetched
            run_load_test(
                lambda index: send_request(address, Path(directory), index), psutil.Process(app.pid), request_count
            )
        finally:
            app.terminate()


def run_load_test(send_request, server, request_count):
    with ThreadPoolExecutor(CONCURRENCY) as executor:
        sequential = [send_request(index) for index in range(CONCURRENCY)]
        start_time = time.monotonic()
        concurrent = list(executor.map(send_request, range(CONCURRENCY)))
        identical_count = sum(first == second for first, second in zip(sequential, concurrent, strict=True))
        seconds = time.monotonic() - start_time
        print(f"{len(set(concurrent))} different videos in {seconds:.1f} s; {identical_count} equal to sequential ones")
        for completed_count in range(0, request_count + 1, REPORT_INTERVAL):
            if completed_count:
                list(executor.map(send_request, range(completed_count, completed_count + REPORT_INTERVAL)))
            megabytes = server.memory_info().rss / 1e6
            thread_count, file_count = server.num_threads(), server.num_fds()
            print(f"{completed_count} requests: {megabytes:.0f} MB, {thread_count} threads, {file_count} files")


def send_request(address, directory, index):
    """Request a video from a new client, with a distinct photo and text, and return its bytes."""
    photo = directory / f"{index}.jpg"
    with Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        portrait.resize((256, 300)).rotate(index / 50).save(photo)
    client = Client(address, verbose=False, analytics_enabled=False, download_files=directory)
    try:
        video, _ = client.predict(text=f"Take {index % 20}.", face=handle_file(photo), api_name="/speak")
    finally:
        client.close()
    return Path(video).read_bytes()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
