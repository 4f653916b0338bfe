"""Making a batch's videos, several at a time."""

import os
import threading
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from ft2tf.cli.batch_plan import Task
from ft2tf.cli.batch_records import BatchRecords
from ft2tf.cli.startup import load_pipeline
from ft2tf.errors import FT2TFError
from ft2tf.face.reference import FaceReference

if TYPE_CHECKING:
    from ft2tf.pipeline import FT2TFPipeline

MAX_PRELOADED_FACES = 32  # each holds memory until its rows are made
WORKER_RANGE = (2, 4)  # one video is synthesized while another is rendered; more contend for the GIL

type _FaceKey = tuple[tuple[str, ...], int | None]


class BatchRunner:
    """Loads each model and face once. `report_error` receives the number of a row that fails, and the cause."""

    def __init__(self, records: BatchRecords, report_error: Callable[[int, FT2TFError], None]) -> None:
        self._records, self._report_error = records, report_error
        self._tasks: dict[_FaceKey, list[Task]] = defaultdict(list)
        self._faces: dict[_FaceKey, FaceReference] = {}
        self._load_pipeline = cache(lambda model, device: load_pipeline(Namespace(model=model, device=device)))
        self._is_stopped = threading.Event()

    def add_tasks(self, tasks: Iterable[Task]) -> int:
        """Load the first faces, so that an unusable one is reported now. Returns the number of tasks that remain."""
        for task in tasks:
            self._tasks[task.job.faces, task.job.face_index].append(task)
        for key in list(islice(self._tasks, MAX_PRELOADED_FACES)):
            self._load_face(key)
        return sum(map(len, self._tasks.values()))

    def run_tasks(self) -> Generator[bool]:
        """Yield whether each task succeeded."""
        worker_count = min(max((os.process_cpu_count() or 1) // 2, WORKER_RANGE[0]), WORKER_RANGE[1])
        executor = ThreadPoolExecutor(worker_count, "ft2tf-batch")
        try:
            yield from executor.map(
                lambda each: self._run_task(*each), self._prepare_tasks(), buffersize=2 * worker_count
            )
        finally:
            self._is_stopped.set()
            executor.shutdown(cancel_futures=True)

    def _load_face(self, key: _FaceKey) -> None:
        try:
            self._faces[key] = self._tasks[key][0].job.load_face()
        except FT2TFError as error:
            for task in self._tasks.pop(key):
                self._report_error(task.row_number, error)

    def _prepare_tasks(self) -> Iterator[tuple[Task, FT2TFPipeline, FaceReference]]:
        """A face is released after its rows, which are ordered so that each voice's are consecutive."""
        for key in list(self._tasks):
            if key not in self._faces:
                self._load_face(key)
            if (face := self._faces.pop(key, None)) is None:
                continue
            for task in sorted(self._tasks.pop(key), key=lambda task: str(task.job.options.get("voice"))):
                try:
                    pipe = self._load_pipeline(task.model, task.device)
                    yield task, pipe, pipe.load_face(face)
                except FT2TFError as error:
                    self._report_error(task.row_number, error)

    def _run_task(self, task: Task, pipe: FT2TFPipeline, face: FaceReference) -> bool:
        try:
            self._records.start_record(task.job)
            task.job.write_outputs(pipe, face, self._check_stopped)
            self._records.write_record(task.job, task.fingerprint)
        except FT2TFError as error:
            self._report_error(task.row_number, error)
            return False
        return True

    def _check_stopped(self, _: float) -> None:
        """Only the main thread receives Ctrl-C."""
        if self._is_stopped.is_set():
            raise KeyboardInterrupt
