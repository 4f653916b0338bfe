"""FT2TF: give it a face and text or speech, and get a video of that face saying it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import when_imported

from ft2tf.errors import FT2TFError

if TYPE_CHECKING:
    from ft2tf.model.configuration import FT2TFConfig
    from ft2tf.model.modeling import FT2TFModel
    from ft2tf.pipeline import FT2TFPipeline
    from ft2tf.processing import FT2TFProcessor

__all__ = ["FT2TFConfig", "FT2TFError", "FT2TFModel", "FT2TFPipeline", "FT2TFProcessor"]

_MODULES = {
    "FT2TFConfig": "ft2tf.model.configuration",
    "FT2TFModel": "ft2tf.model.modeling",
    "FT2TFPipeline": "ft2tf.pipeline",
    "FT2TFProcessor": "ft2tf.processing",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts at once and training needs no media library."""
    if name not in _MODULES:
        raise AttributeError(f"module 'ft2tf' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


# Importing transformers takes seconds, so each Auto class is registered when something else imports it.
@when_imported("transformers.models.auto.configuration_auto")
def _register_config(module: Any) -> None:
    module.AutoConfig.register("ft2tf", __getattr__("FT2TFConfig"))


@when_imported("transformers.models.auto.modeling_auto")
def _register_model(module: Any) -> None:
    module.AutoModel.register(__getattr__("FT2TFConfig"), __getattr__("FT2TFModel"))


@when_imported("transformers.models.auto.processing_auto")
def _register_processor(module: Any) -> None:
    module.AutoProcessor.register(__getattr__("FT2TFConfig"), __getattr__("FT2TFProcessor"))
