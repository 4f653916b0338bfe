"""The threads that render ahead for all live sessions."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import PriorityQueue

MAX_THREADS = 4  # more would only wait for the GIL


@dataclass(order=True)
class _Task:
    deadline: float
    function: Callable[[], object] = field(compare=False)
    future: Future[None] = field(compare=False, default_factory=Future)


class RenderScheduler:
    """Runs the task with the earliest deadline first, so that a session that starts to speak overtakes the others."""

    def __init__(self) -> None:
        thread_count = min(os.process_cpu_count() or 1, MAX_THREADS)
        self._executor = ThreadPoolExecutor(thread_count, "ft2tf-render")
        self._tasks: PriorityQueue[_Task] = PriorityQueue()
        self.slots = threading.Semaphore(thread_count)  # also taken by a reader that has run out of frames

    def submit_task(self, function: Callable[[], None], slack_seconds: float) -> Future[None]:
        """Raises RuntimeError once the main thread has ended."""
        self._tasks.put(task := _Task(time.monotonic() + slack_seconds, function))
        self._executor.submit(self._run_next_task)
        return task.future

    def _run_next_task(self) -> None:
        with self.slots:
            task = self._tasks.get()
            try:
                task.function()
                task.future.set_result(None)
            except BaseException as error:  # raised again in the reader
                task.future.set_exception(error)
