"""The directory of uploads and results: private to one server, cleaned while it runs, and removed when it stops."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ft2tf.demo.limits import FILE_LIFETIME_SECONDS
from ft2tf.media.source import check_input

DIRECTORY_VARIABLE = "GRADIO_TEMP_DIR"  # the only way to tell Gradio where to keep its files
CLEANUP_INTERVAL_SECONDS = 60


@contextmanager
def use_private_storage() -> Iterator[None]:
    """Give Gradio a new directory for the duration of the block. Every app on the machine serves its default one."""
    previous = os.environ.get(DIRECTORY_VARIABLE)
    with tempfile.TemporaryDirectory(prefix="ft2tf-demo-", ignore_cleanup_errors=True) as directory:
        os.environ[DIRECTORY_VARIABLE] = str(Path(directory).resolve())
        try:
            yield
        finally:
            del os.environ[DIRECTORY_VARIABLE]
            if previous is not None:
                os.environ[DIRECTORY_VARIABLE] = previous


@contextmanager
def run_periodic_cleanup(tracked_paths: Collection[set[str]]) -> Iterator[None]:
    """Remove old files for the duration of the block, except those that the page already holds.

    Their entries in Gradio's `tracked_paths` go too. Its own cleanup stops for good if a request adds one meanwhile.
    """
    directory, stop_event = get_storage_directory(), threading.Event()
    excluded = set(directory.iterdir())

    def run_cleanup_loop() -> None:
        while not stop_event.wait(CLEANUP_INTERVAL_SECONDS):
            remove_expired_files(directory, FILE_LIFETIME_SECONDS, excluded)
            for paths in tracked_paths:
                paths -= {path for path in paths.copy() if not Path(path).exists()}

    threading.Thread(target=run_cleanup_loop, name="ft2tf-cleanup", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def remove_expired_files(directory: Path, max_age: float, excluded: Collection[Path]) -> None:
    """Remove each file or subdirectory in which nothing is younger than `max_age` seconds."""
    for path in set(directory.iterdir()).difference(excluded):
        with suppress(OSError):  # Gradio may be deleting it too
            newest = max(entry.stat().st_mtime for entry in list(path.glob("*")) or [path])
            if time.time() - newest >= max_age:
                (shutil.rmtree if path.is_dir() else os.remove)(path)


def get_storage_directory() -> Path:
    return Path(os.environ[DIRECTORY_VARIABLE])


def create_output_path(name: str) -> Path:
    """Return a path that the page can serve, and that no other visitor can guess."""
    directory = get_storage_directory() / os.urandom(16).hex()
    directory.mkdir()
    return directory / name


def copy_to_storage(file: Path) -> Path:
    return Path(shutil.copyfile(check_input(file), create_output_path(file.name)))
