"""The named configurations. Importing this loads no heavy library."""

import json
from typing import Any

from ft2tf.errors import FT2TFError

EMOTIONS = ("neutral", "happy", "sad", "angry", "surprised")

# What each preset changes in FT2TFConfig's defaults.
PRESETS: dict[str, dict[str, Any]] = {
    "live": {},
    "paper": {
        "emotion_encoder": "tae898/emoberta-base",
        "emotion_width": 768,
        "language_encoder": "EleutherAI/gpt-neo-2.7B",
        "language_layers": None,
        "language_width": 2560,
        "width": 512,
        "visual_channels": 16,
        "dropout": 0.1,
        "context_dropout": 0.0,
        "mouth_attention": False,
    },
}

VIT_SIZES: dict[str, dict[str, Any]] = {
    "vit-b": {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072},
    "vit-l": {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096},
}


def parse_change(text: str) -> tuple[str, Any]:
    """Read `KEY=VALUE` from a command line. The value is JSON (3, 0.5, false, null), or else a string."""
    name, equals, value = text.partition("=")
    if not equals:
        raise FT2TFError(f"--set takes KEY=VALUE, not {text!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
