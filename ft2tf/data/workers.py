"""A process pool whose workers use one thread each, and exit with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import cv2
from threadpoolctl import threadpool_limits

from ft2tf.errors import FT2TFError

TASKS_PER_WORKER = 16  # queued, so that one long clip does not leave the other workers idle


def map_in_workers[A, T](function: Callable[[A], T], tasks: Iterable[A], *, workers: int | None) -> Iterator[T]:
    workers = workers or os.process_cpu_count() or 1
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _initialize_worker)
    try:
        yield from pool.map(function, tasks, buffersize=workers * TASKS_PER_WORKER)
    except BrokenProcessPool as error:
        raise FT2TFError("A worker process died, perhaps out of memory. Run again with fewer --workers.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker() -> None:
    import ft2tf.face.interpreters  # noqa: F401 - silences LiteRT only if imported before a second thread starts

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit on Ctrl-C without a traceback
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    cv2.setNumThreads(1)


def _exit_with_parent() -> None:
    """A parent that receives SIGKILL cannot shut the pool down."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
