"""Downloads from the Hugging Face Hub. A complete cache entry is used without a network request."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from ft2tf.errors import FT2TFError, summarize_error

MODEL_FILE_PATTERNS = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no pickles and no code


@dataclass(frozen=True)
class DownloadOptions:
    """The arguments of `from_pretrained` that apply to every download, with huggingface-hub's meanings."""

    cache_dir: str | Path | None = None
    token: str | bool | None = field(default=None, repr=False)
    local_files_only: bool = False

    @classmethod
    def from_kwargs(cls, kwargs: Mapping[str, Any]) -> DownloadOptions:
        return cls(**{option.name: kwargs[option.name] for option in fields(cls) if option.name in kwargs})


DEFAULT_DOWNLOAD_OPTIONS = DownloadOptions()


def download_file(
    repo_id: str, filename: str, description: str, options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS
) -> Path:
    """Return the local path of one file of a repository. Errors call it `description`."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _translate_download_errors(description, options):
        # hf_hub_download can make a request for its user agent, even with `local_files_only`.
        cache_dir = Path(options.cache_dir).expanduser() if options.cache_dir else None
        if isinstance(cached := try_to_load_from_cache(repo_id, filename, cache_dir), str):
            return Path(cached)
        if options.local_files_only:
            raise FileNotFoundError(filename)
        return Path(hf_hub_download(repo_id, filename, **asdict(options)))


def resolve_model_directory(model_id: str, options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS) -> Path:
    """Return `model_id` if it is a directory, or else the local snapshot of that Hub repository."""
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

    if Path(model_id).is_dir():
        return Path(model_id)
    download = partial(snapshot_download, model_id, allow_patterns=MODEL_FILE_PATTERNS, **asdict(options))
    with _translate_download_errors(f"the model {model_id}", options):
        with suppress(CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
            # Without the repository's file list, a partial snapshot would pass for a complete one.
            get_cached_repo_tree(model_id, cache_dir=options.cache_dir)
            return Path(download(local_files_only=True))
        return Path(download())


@contextmanager
def open_model_directory(model_id: str, options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS) -> Iterator[str]:
    """Yield `resolve_model_directory`'s result. The block loads without log output, or raises FT2TFError."""
    directory = resolve_model_directory(model_id, options)
    try:
        with suppress_logging():
            yield str(directory)
    except Exception as error:  # each file format's parser has its own error types
        raise FT2TFError(f"Cannot load the model {model_id} from {directory}: {summarize_error(error)}.") from error


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Drop this thread's transformers log records and progress bars. No level or global switch is changed."""
    from transformers.utils.logging import EmptyTqdm, set_tqdm_hook

    suppressed_threads = {threading.get_ident()}

    def is_other_thread(record: logging.LogRecord) -> bool:
        return record.thread not in suppressed_threads

    def create_progress_bar(factory: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
        if threading.get_ident() in suppressed_threads:
            return EmptyTqdm(*args, **kwargs)
        return previous_hook(factory, args, kwargs) if previous_hook else factory(*args, **kwargs)

    handlers = [*logging.getLogger("transformers").handlers]
    previous_hook = set_tqdm_hook(create_progress_bar)
    for handler in handlers:
        handler.addFilter(is_other_thread)
    try:
        yield
    finally:
        suppressed_threads.clear()  # an overlapping block on another thread may reinstall this hook
        set_tqdm_hook(previous_hook)
        for handler in handlers:
            handler.removeFilter(is_other_thread)


@contextmanager
def _translate_download_errors(description: str, options: DownloadOptions) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        remedy = "Check the name and the internet connection"
        if options.local_files_only:
            remedy = "It is not cached, and `local_files_only` is set"
        raise FT2TFError(f"Cannot download {description} ({type(error).__name__}). {remedy}.") from error
