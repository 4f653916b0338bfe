"""Everything that defines a checkpoint, besides its weights."""

import inspect
from collections.abc import Iterable
from dataclasses import field, fields
from typing import Any

from transformers import PreTrainedConfig

from ft2tf.errors import FT2TFError
from ft2tf.model.migration import ABSENT_MODULES, FORMAT_VERSION, migrate_settings
from ft2tf.model.presets import PRESETS, VIT_SIZES

# Keys that transformers writes beside ours. Others of its keys, such as `auto_map`, name code to fetch.
METADATA_KEYS = {"model_type", "_name_or_path", "use_cache", *(each.name for each in fields(PreTrainedConfig))}
LOADER_ARGUMENTS = {
    *("name_or_path", "attn_implementation", "experts_implementation", "output_attentions", "torch_dtype"),
    *("_from_auto", "_from_pipeline", "return_unused_kwargs"),
}
PAPER_ONLY_SETTINGS = {
    *("keep_reference", "whole_face", "sync_loss", "reference_frames", "painted_frames", "mouth_weight"),
    *("landmark_weight", "other_moment_share", "shift", "judges_from", "late_weights_from"),
}


class FT2TFConfig(PreTrainedConfig):
    """The defaults are the `live` preset."""

    model_type = "ft2tf"

    format_version: int = FORMAT_VERSION
    preset: str = "live"

    # The frozen text encoders, which are not part of the checkpoint.
    emotion_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    emotion_width: int = 384
    language_encoder: str | None = None  # None for a model that takes no word states
    language_layers: int | None = 2  # how many of its blocks to run; None for all
    language_width: int = 768

    articulation_steps: int = 4
    articulation_features: int = 25
    width: int = 96
    heads: int = 4
    speech_blocks: int = 2
    visual_channels: int = 4  # of the first convolution; the paper has 16
    dropout: float = 0.65
    context_dropout: float = 0.8  # fraction of training clips that get no word states, or no visual tokens

    moving_points: int = 67
    motion_rank: int = 16
    learned_teeth: bool = True  # the `live` preset fits a linear model of teeth to the training stills

    # Ablations.
    visual_backbone: str = "resblocks"  # or "vit-b" or "vit-l"
    global_attention: bool = True  # if false, the query goes straight to the decoder
    local_attention: bool = True
    mouth_attention: bool = True  # the part of the `live` preset's local attention that selects the reference's mouths
    emotion_text: bool = True  # if false, the encoder's output is replaced by zeros
    language_text: bool = True
    phoneme_timing: bool = True  # if false, the words are spread evenly over the frames, and articulation is unused
    adversarial_loss: bool = True

    # The `paper` preset's decoder and training.
    keep_reference: bool = True  # the output is blended over the last reference frame, with a learned opacity
    whole_face: bool = True  # if false, only the lower half is decoded, at half the cost
    sync_loss: bool = True
    reference_frames: int = 15  # the maximum count
    painted_frames: int = 15  # of the 15 in an example, how many are decoded and scored: 5, 10 or 15
    mouth_weight: float = 2.0  # of the L1 error around the mouth, relative to 1 for the whole face
    landmark_weight: float = 0.1  # of a loss that makes the local features predict lip motion
    other_moment_share: float = 0.75  # fraction of examples whose reference is from anywhere in the clip
    shift: float = 0.04  # maximum random translation of an example, as a fraction of the crop's side
    judges_from: float = 0.05  # fraction of the run with L1 alone; the other losses ramp up over as many steps
    late_weights_from: float = 0.5  # fraction of the run after which the paper's second set of loss weights applies

    # The fields of `IdleMotionStats`, as measured on the training clips.
    idle_motion: dict[str, float] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        _check_setting_names(kwargs.keys() - METADATA_KEYS - LOADER_ARGUMENTS)
        super().__post_init__(**kwargs)

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> FT2TFConfig:
        if name not in PRESETS:
            raise FT2TFError(f"`preset` must be one of {', '.join(PRESETS)}, got {name!r}.")
        cls.check_changes(changes, name)
        return cls(**{"preset": name, **PRESETS[name], **changes})

    @classmethod
    def check_changes(cls, changes: dict[str, Any], preset: str) -> None:
        """Refuse unknown names, values of the wrong type, and settings that `preset` would ignore."""
        _check_setting_names(changes)
        for name, value in changes.items():
            setting_type = SETTING_TYPES[name]
            if not isinstance(value, {float: int | float, dict[str, float]: dict}.get(setting_type, setting_type)):
                raise FT2TFError(f"`{name}` must be {inspect.formatannotation(setting_type)}, got {value!r}.")
            if preset != "paper" and name in PAPER_ONLY_SETTINGS and value != getattr(cls, name):
                raise FT2TFError(f"`{name}` applies only to the `paper` preset, not to `{preset}`.")

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Read a saved config of any format version up to this release's."""
        if (model_type := config_dict.get("model_type")) != cls.model_type:
            found = f"is for a {model_type!r} model" if model_type else "is missing or names no model type"
            raise FT2TFError(f"it is not an FT2TF model; its config.json {found}.")
        if (version := config_dict.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise FT2TFError(f"it has format {version}, but this ft2tf reads up to {FORMAT_VERSION}. Upgrade ft2tf.")
        stored = {name: value for name, value in config_dict.items() if name not in METADATA_KEYS}
        settings = migrate_settings(stored, version, stored.get("preset", cls.preset))
        _check_setting_names(settings)
        changes = {name: value for name, value in kwargs.items() if name in SETTING_TYPES}
        cls.check_changes(changes, settings.get("preset", cls.preset))
        if not kwargs.get("return_unused_kwargs"):  # otherwise the caller passes them on to the model
            _check_setting_names(kwargs.keys() - METADATA_KEYS - LOADER_ARGUMENTS)
        return super().from_dict(ABSENT_MODULES | settings | {"format_version": FORMAT_VERSION}, **kwargs)

    def check_values(self) -> None:
        """Refuse values that no model can be built from."""
        choices: dict[str, list[Any]] = {
            "preset": [*PRESETS],
            "visual_backbone": ["resblocks", *VIT_SIZES],
            "painted_frames": [5, 10, 15],
        }
        for name, setting_type in SETTING_TYPES.items():
            value = getattr(self, name)
            if name in choices and value not in choices[name]:
                raise FT2TFError(f"`{name}` must be one of {', '.join(map(str, choices[name]))}, got {value!r}.")
            if setting_type in (int, int | None) and value is not None and value < 1:
                raise FT2TFError(f"`{name}` must be at least 1, got {value}.")
            if setting_type is float and not 0 <= value <= (maximum := 100 if name == "mouth_weight" else 1):
                raise FT2TFError(f"`{name}` must be between 0 and {maximum}, got {value}.")
        if self.width % self.heads:
            raise FT2TFError(f"`width` ({self.width}) must be a multiple of `heads` ({self.heads}).")
        if not self.phoneme_timing and self.language_encoder is None:
            raise FT2TFError("`phoneme_timing=false` leaves word states as the only input. Set `language_encoder`.")

    @property
    def has_mouth_attention(self) -> bool:
        return self.preset == "live" and self.local_attention and self.mouth_attention

    @property
    def language_key(self) -> str | None:
        """The cache key of the word states that this model reads, if it reads any."""
        return self.language_encoder and f"{self.language_encoder}@{self.language_layers or 'all'}"

    def select_reference_frames(self, frame_count: int) -> range:
        """Return which of a clip's first `frame_count` frames the visual encoder takes. The paper uses 15."""
        return range(min(frame_count, 15 if self.preset == "paper" else 1))[-self.reference_frames :]


SETTING_TYPES: dict[str, Any] = inspect.get_annotations(FT2TFConfig)


def _check_setting_names(names: Iterable[str]) -> None:
    if unknown := sorted(set(names) - SETTING_TYPES.keys()):
        raise FT2TFError(f"FT2TFConfig has no setting named {', '.join(unknown)}. It has: {', '.join(SETTING_TYPES)}.")
