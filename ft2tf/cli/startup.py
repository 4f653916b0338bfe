"""Loading the pipeline for a command."""

import atexit
import gc
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ft2tf.pipeline import FT2TFPipeline


def load_pipeline(arguments: Namespace) -> FT2TFPipeline:
    """The libraries stay until the process ends. Searching them for garbage would take a sixth of a short run."""
    gc.disable()
    try:
        pipe = _create_pipeline(arguments.model, arguments.device)
        gc.freeze()
        atexit.register(_release_triton)
        return pipe
    finally:
        gc.enable()


def _create_pipeline(model: str | None, device: str | None) -> FT2TFPipeline:
    from ft2tf.devices import resolve_device
    from ft2tf.model.network import FT2TFNetwork
    from ft2tf.pipeline import FT2TFPipeline
    from ft2tf.processing import PACKAGED_CHECKPOINT
    from ft2tf.threads import limit_opencv_threads

    limit_opencv_threads()
    if model:
        return FT2TFPipeline.from_pretrained(model, device)
    return FT2TFPipeline(FT2TFNetwork.from_directory(PACKAGED_CHECKPOINT).to(resolve_device(device)))


def _release_triton() -> None:
    """It reports leaks at exit unless its objects are collected."""
    if "triton" in sys.modules:
        gc.unfreeze()
