"""Loading a checkpoint completely or not at all."""

from pathlib import Path
from typing import Any, Self

from transformers import PreTrainedModel

from ft2tf.errors import FT2TFError, summarize_error
from ft2tf.hub import suppress_logging
from ft2tf.model.migration import RENAMED_WEIGHTS

WEIGHT_ERRORS = {"missing_keys": "missing", "mismatched_keys": "of the wrong shape", "unexpected_keys": "unknown"}
FORCED_LOAD_OPTIONS: dict[str, Any] = {
    "use_safetensors": True,
    "trust_remote_code": False,
    "ignore_mismatched_sizes": True,  # they are reported with the other weight errors
    "output_loading_info": True,
    "key_mapping": RENAMED_WEIGHTS,
}


class StrictModel(PreTrainedModel):
    """A model that loads only from safetensors, runs no code from its repository, and never lacks a weight."""

    @classmethod
    def from_pretrained(cls, name: str | Path, /, *args: Any, **options: Any) -> Self:  # type: ignore[override]
        """Load a Hub id or a directory. Any failure is a one-line FT2TFError."""
        if Path(name).is_file():
            raise FT2TFError(f"Cannot load the model {name}: it is a file. Give the directory that contains it.")
        try:
            with suppress_logging():
                result: Any = super().from_pretrained(name, *args, **options | FORCED_LOAD_OPTIONS)
        except Exception as error:  # each parser, and the Hub client, has its own error types
            raise FT2TFError(f"Cannot load the model {name}: {_describe_load_error(name, error)}") from error
        model, loading_info = result
        for kind, problem in WEIGHT_ERRORS.items():
            if keys := sorted(key if isinstance(key, str) else key[0] for key in loading_info[kind]):
                raise FT2TFError(f"Cannot load the model {name}: {len(keys)} weights are {problem}, such as {keys[0]}.")
        return result if options.get("output_loading_info") else model

    def save_pretrained(self, save_directory: str | Path, **options: Any) -> None:  # type: ignore[override]
        """Save with the current weight names. By default, transformers would undo the migration."""
        options["save_original_format"] = False
        with suppress_logging():
            super().save_pretrained(save_directory, **options)

    def _init_weights(self, module: Any) -> None:
        """Keep each module's own initialization, which the inherited method would overwrite."""


def _describe_load_error(name: str | Path, error: Exception) -> str:
    if isinstance(error, FT2TFError | TypeError):  # the latter is an unknown keyword argument
        return str(error)
    if Path(name).is_dir():
        return f"its config.json or model.safetensors is missing or damaged ({summarize_error(error)})."
    return "it is not a directory, nor a safetensors model on the Hub. Check the name and the connection."
