"""Running an iterator one item ahead of its consumer, on another thread."""

import atexit
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Future

THREAD_NAME = "ft2tf-prefetch"
JOIN_TIMEOUT_SECONDS = 3


def prefetch[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield the items, none of which may be None. After `close`, only the pending item is computed."""

    def request_next_item() -> Future[Item | None]:
        future: Future[Item | None] = Future()

        def compute_item() -> None:
            try:
                future.set_result(next(items, None))
            except BaseException as error:  # raised again in the consumer
                future.set_exception(error)

        # Not an executor: Python would join it at exit, and a user's iterator may block indefinitely.
        threading.Thread(target=compute_item, name=THREAD_NAME, daemon=True).start()
        return future

    item = next(items, None)
    while item is not None:
        future = request_next_item()
        yield item
        item = future.result()


@atexit.register
def _join_threads() -> None:
    """A thread that is inside a native library at interpreter shutdown can abort the process."""
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join(JOIN_TIMEOUT_SECONDS)
