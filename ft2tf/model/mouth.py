"""The mouth decoder: renders the mouth's interior, at any resolution.

It positions and shades three layers of texture: the upper teeth, the lower teeth, and the cavity with its
tongue. The layers are thus rigid: they cannot flicker or deform between frames. Positions (u, v) are in eye
spans, right and down from the middle of the closed lips, and are fixed to the skull.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.teeth import CAVITY_HEIGHT, COLUMNS, EDGE_ROW, ROWS, TEXEL, MouthTextures
from ft2tf.units import LUMA

SHADOW_WIDTHS = (0.006, 0.02, 0.06)  # eye spans
LIP_MARGIN = 0.012  # eye spans; a pixel nearer than this to a tracked edge may belong to the lip
MAX_ENCODER_OUTPUT, MAX_STATE = 4, 2  # in FIT_UNITS and STATE_UNITS
SHADOW_COLOR = (0.93, 1.03, 1.03)  # how fast each channel fades: light inside a mouth has bounced off red
LOWER_SHADE = 0.3  # the lower teeth stand behind the upper
OUTLINE_SCALE = 10  # brings lip positions near 1

# A fit is one person's deviation from the mean teeth, and a state holds the parameters of one frame.
# Each unit is a typical deviation, so that network outputs are near 1.
FIT_UNITS = {
    **{"shift": 0.02, "drop": 0.02, "narrowness": 0.08, "curve": 0.25, "tilt": 0.04},
    **{"level": 0.3, "red": 0.1, "blue": 0.1},
}
STATE_UNITS = {"lower_drop": 0.02, "tongue_drop": 0.015, "lower_level": 0.2, "cavity_level": 0.1}


@dataclass(frozen=True)
class MouthAppearance:
    """The textures, fit and lighting of one reference's mouth."""

    layers: Tensor  # (3, 4, ROWS, 2 * COLUMNS - 1), RGBA, as sharp as the image
    fit: Tensor  # (B or 1, len(FIT_UNITS))
    light: Tensor  # (B or 1, 7): black, white and colorfulness


class MouthDecoder(nn.Module):
    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        self.textures = MouthTextures(config.learned_teeth)
        self.mean_fit = nn.Parameter(torch.zeros(len(FIT_UNITS)))
        self.state = nn.Sequential(
            nn.Linear(5 + config.articulation_features, 32), nn.GELU(), nn.Linear(32, len(STATE_UNITS))
        )
        self.shadow_depths = nn.Parameter(torch.tensor([[-0.5, -1.0, -2.0], [-1.0, -2.0, -3.0]]))  # logits
        self.corner_depth = nn.Parameter(torch.tensor(1.0))

    def predict_state(self, outline: Tensor, articulation: Tensor) -> Tensor:
        """Lip edges (B, 2, 11, 2) and the frames' articulation (B, F) to states (B, len(STATE_UNITS))."""
        middle, corners = outline[:, :, 5, 1], outline[:, 0, [0, -1]]
        width = corners[:, 1, :1] - corners[:, 0, :1] - 0.5
        lips = torch.cat([middle, middle.diff(), corners[..., 1].mean(1, keepdim=True), width], 1)
        return _soft_clamp(self.state(torch.cat([lips * OUTLINE_SCALE, articulation], 1)), MAX_STATE)

    def forward(
        self, pixels: Tensor, frame: Tensor, outline: Tensor, state: Tensor, appearance: MouthAppearance
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Render pixels (P, 5), given the index (P,) of each one's frame.

        A pixel is u, v, its distances below the upper lip and above the lower, and its offset towards a corner. Returns
        colors (P, 3) in 0..1, how much of each pixel is upper tooth (P,), and the lips' shade on it (P, 3).
        """
        fit = (appearance.fit + self.mean_fit) * pixels.new_tensor([*FIT_UNITS.values()])
        state = state * pixels.new_tensor([*STATE_UNITS.values()])
        settings = torch.cat([fit.expand(len(state), -1), state, outline[:, 1, 5, 1:]], 1)
        (
            shift,
            drop,
            narrowness,
            curve,
            tilt,
            level,
            red,
            blue,
            lower_drop,
            tongue_drop,
            lower_level,
            cavity_level,
            lip,
        ) = settings.T.index_select(1, frame)
        u, v = pixels[:, 0] - shift, pixels[:, 1]
        v = v - tilt * u + (0.5 + curve) * u * u  # the arch rises towards the back teeth
        jaw = 0.75 * lip + lower_drop  # the lower lip drops further than the teeth behind it
        heights = torch.stack([v - drop - 0.035, jaw - v, (v - jaw - tongue_drop) / CAVITY_HEIGHT])
        across = (u * narrowness.exp()).expand_as(heights)
        grid = torch.stack([across / TEXEL / (COLUMNS - 1), (heights / TEXEL + EDGE_ROW) / (ROWS - 1) * 2 - 1], -1)
        sampled = functional.grid_sample(appearance.layers, grid[:, None], padding_mode="border", align_corners=True)
        upper, lower, cavity = sampled[:, :, 0]  # each (4, P)

        enamel = torch.stack([level + red, level, level + blue]).exp()
        color = torch.lerp(
            cavity[:3] * cavity_level.exp(), lower[:3] * enamel * (lower_level - LOWER_SHADE).exp(), lower[3]
        )
        shade = self._compute_shading(pixels)
        color = torch.lerp(color, upper[:3] * enamel, upper[3]).T * shade
        return (
            _apply_lighting(color, appearance.light if len(appearance.light) == 1 else appearance.light[frame]),
            upper[3],
            shade,
        )

    def _compute_shading(self, pixels: Tensor) -> Tensor:
        """Return how much light (P, 3) gets past the lips to each pixel (P, 5)."""
        distances = pixels.T[2:4].contiguous().clamp_min(0)  # with pixels last, the kernels are vectorized
        proximity = (distances[:, None] / -pixels.new_tensor(SHADOW_WIDTHS)[..., None]).exp()
        darkness = functional.softplus(self.shadow_depths).flatten() @ proximity.flatten(0, 1)
        darkness = darkness + functional.softplus(self.corner_depth) * pixels[:, 4].clamp_max(1) ** 3
        return (darkness * -pixels.new_tensor(SHADOW_COLOR)[:, None]).exp().T


class MouthEncoder(nn.Module):
    """Estimates the fit and the state of a real mouth. It aligns the training mouths, which keeps the textures
    sharp, and locates a reference's own teeth."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in [(4, 16), (16, 24), (24, 32), (32, 32)]:
            layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.GroupNorm(1, outputs), nn.GELU()]
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 4 * 8, 96), nn.GELU())
        self.head = nn.Linear(96 + 3, len(FIT_UNITS) + len(STATE_UNITS))

    def forward(self, crops: Tensor, inside: Tensor, light: Tensor) -> tuple[Tensor, Tensor]:
        """Mouth crops (B, 64, 128, 3) in 0..1 and the mask between their lips, to a fit and a change of state."""
        mask = inside[..., None].to(crops)
        normalized = (
            (crops - light[:, None, None, :3]) / (light[:, 3:6] - light[:, :3]).clamp_min(0.02)[:, None, None] * mask
        )
        normalized = normalized.clamp(0, 2)
        peak = normalized.square().sum((1, 2)) / (normalized.sum((1, 2)) + 1e-3)
        features = self.features(torch.cat([normalized, mask], -1).permute(0, 3, 1, 2))
        outputs = _soft_clamp(self.head(torch.cat([features, 4 * peak - 2], 1)), MAX_ENCODER_OUTPUT)
        fit, state = outputs.split([len(FIT_UNITS), len(STATE_UNITS)], 1)
        return fit, state


def _apply_lighting(color: Tensor, light: Tensor) -> Tensor:
    black, white, colorfulness = light.split(3, 1)
    gray = (color @ color.new_tensor(LUMA))[:, None]
    return torch.lerp(black, white, torch.lerp(gray, color, colorfulness))


def _soft_clamp(values: Tensor, limit: float) -> Tensor:
    return limit * (values / limit).tanh()
