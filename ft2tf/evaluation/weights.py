"""Downloading the PyTorch weight files of LPIPS and FID, which are not on the Hub."""

import hashlib
import shutil
from pathlib import Path
from urllib.request import urlopen

import torch
from huggingface_hub import is_offline_mode
from huggingface_hub.utils import tqdm

from ft2tf.errors import FT2TFError
from ft2tf.hub import DownloadOptions
from ft2tf.media.output import write_atomically

TIMEOUT_SECONDS = 15  # without a response; torch.hub's own download has no timeout, and checks no hash


def download_weights(url: str, sha256: str, options: DownloadOptions) -> Path:
    """Return a cached file with this SHA-256 digest. It is exactly the published file, and so safe to unpickle."""
    directory = Path(options.cache_dir, "ft2tf") if options.cache_dir else Path(torch.hub.get_dir(), "checkpoints")
    path = directory.expanduser() / url.rpartition("/")[2]
    if path.is_file() and _compute_sha256(path) == sha256:
        return path
    if options.local_files_only or is_offline_mode():
        setting = "`local_files_only`" if options.local_files_only else "HF_HUB_OFFLINE"
        raise FT2TFError(f"Cannot download {url}. It is not in {path.parent}, and {setting} is set.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, write_atomically(path) as temporary:
        size = int(response.headers.get("Content-Length", 0))
        with (
            tqdm.wrapattr(response, "read", size, desc=path.name, disable=None) as source,
            temporary.open("wb") as file,
        ):
            shutil.copyfileobj(source, file)
        if _compute_sha256(temporary) != sha256:
            raise FT2TFError(f"The download of {url} does not have the expected SHA-256 digest.")
    return path


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
