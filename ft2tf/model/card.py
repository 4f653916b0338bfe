"""A model card that says only what can be read off a checkpoint."""

import json
import re
from typing import Any

from transformers import PreTrainedModel

from ft2tf.model.configuration import SETTING_TYPES, FT2TFConfig

# Only a README with this line may be overwritten.
GENERATED_CARD_MARKER = (
    "<!-- Written by ft2tf. Delete this line after editing, or the next save will replace the card. -->"
)

OUTPUTS = {
    "live": "warps the image and renders the mouth's interior, at the image's resolution",
    "paper": "generates the face at 96 px and blends it back into the image",
}

CARD = """\
---
library_name: ft2tf
pipeline_tag: image-to-video
tags:
- ft2tf
- talking-face
- lip-sync
- text-to-video
---
{mark}

# FT2TF checkpoint, `{preset}` preset

It turns a text and a photo or clip of a face into a video of that face saying the text. It {output}.

| | |
|---|---|
| Preset | `{preset}` |
| Settings changed from the preset | {changes} |
| Parameters | {parameters:,} |
| Size of the weights | {megabytes:.1f} MB |
| Visual encoder | {visual} |
| Emotion encoder | {emotion} |
| Language encoder | {language} |

The text encoders are frozen and are not in this checkpoint. The pipeline downloads them, under their own licences.

## Use

With the `ft2tf` package installed:

```python
from ft2tf import FT2TFPipeline

pipe = FT2TFPipeline.from_pretrained({name})
pipe("Hello there.", face="me.jpg").save("hello.mp4")
```

Use only faces that you have permission to use. Do not use it to impersonate, deceive or harass anyone. Every video
that it writes says in its metadata that it is AI-generated.

## Training data, licence and results

A checkpoint does not record its training data, so this card states no licence and no results. Figures for other FT2TF
checkpoints do not apply to it. To measure this one, run `ft2tf evaluate` on prepared clips of speakers that it has not
seen.
"""


def generate_card(model: PreTrainedModel, name: str = "path/to/this/directory") -> str:
    """Return the card, in Markdown with Hub metadata. `name` is what its example loads."""
    config: Any = model.config
    layers = f"first {config.language_layers}" if config.language_layers else "all"
    return CARD.format(
        mark=GENERATED_CARD_MARKER,
        name=json.dumps(name),
        preset=config.preset,
        output=OUTPUTS[config.preset],
        changes=", ".join(_list_changes(config)) or "none",
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        megabytes=sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e6,
        visual=_format_code(config.visual_backbone),
        emotion=_format_code(config.emotion_encoder),
        language=f"{_format_code(config.language_encoder)}, {layers} blocks" if config.language_encoder else "none",
    )


def _list_changes(config: FT2TFConfig) -> list[str]:
    defaults = FT2TFConfig.from_preset(config.preset)
    values = {name: getattr(config, name) for name in SETTING_TYPES if name != "idle_motion"}  # it is learned
    return [_format_code(f"{name}={value}") for name, value in values.items() if value != getattr(defaults, name)]


def _format_code(text: str) -> str:
    """Keep a config's text inside its table cell."""
    return "`" + re.sub(r"[`|\s]", " ", text) + "`"
