"""Migration of checkpoints from format 1 to format 2. Values in format 2 pass through unchanged."""

import re
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 2

RENAMED_SETTINGS = {"habits": "idle_motion"}
RENAMED_WEIGHTS = {  # regular expression: replacement
    r"face_decoder\.colour\.": "face_decoder.color.",
    r"\.sounds\.": ".articulation.",
    r"\.opening$": ".scale",
    r"^typical_sentences$": "emotion_prototypes",
    r"^mouth_decoder\.anatomy$": "mouth_decoder.mean_fit",
    r"^mouth_reader\.": "mouth_encoder.",
    r"^sound_encoder\.": "audio_encoder.",
}
FORMAT_1_LIVE_LANGUAGE_ENCODER = "EleutherAI/gpt-neo-125m"  # the default; format 2 has none
ABSENT_MODULES = {"mouth_attention": False, "learned_teeth": False}  # if stored before the setting existed


def migrate_settings(settings: Mapping[str, Any], version: int, preset: str) -> dict[str, Any]:
    """Convert a config's values, or a run's changes to `preset`, from format `version`."""
    if version >= FORMAT_VERSION:
        return dict(settings)
    defaults = {"language_encoder": FORMAT_1_LIVE_LANGUAGE_ENCODER, **ABSENT_MODULES} if preset == "live" else {}
    return defaults | {RENAMED_SETTINGS.get(name, name): value for name, value in settings.items()}


def migrate_weight_name(name: str) -> str:
    for pattern, replacement in RENAMED_WEIGHTS.items():
        name = re.sub(pattern, replacement, name)
    return name
