"""Keeping each stage of the pipeline on one thread."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch
from threadpoolctl import ThreadpoolController

STAGE_THREAD_COUNT = 4

_openmp = ThreadpoolController().select(user_api="openmp")

# Held during a long run of operations on small arrays. Each releases the GIL, so two threads in such runs would pass
# it back and forth hundreds of times a frame, which doubles the CPU time. Large operations still run in parallel.
small_array_lock = threading.Lock()


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Run torch on the calling thread alone. Other threads are not affected.

    The voice, renderer and encoder run concurrently. Their arrays are small, and idle workers would spin on the
    cores that the other stages need. NumPy's workers have no per-thread limit, so large products go to torch.
    """
    torch.get_num_threads()  # torch sets a thread's own count when it is first asked, which would undo the limit
    with _openmp.limit(limits=1):
        yield


def limit_opencv_threads() -> None:
    """Turn off OpenCV's workers for the whole process, if the stages' own threads already fill its cores.

    There they only spin, for a fifth of the CPU time. Call it before any thread uses OpenCV.
    """
    if (os.process_cpu_count() or 1) <= STAGE_THREAD_COUNT:
        cv2.setNumThreads(1)
