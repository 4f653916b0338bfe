"""The mouth's three layers of texture: upper teeth, lower teeth, and the cavity with its tongue.

Free texels, trained on different people's teeth, average into a white band. So training aligns real mouths with a
template in which each tooth has the outline of its kind. Videos show teeth from a linear model of
the training stills, which were aligned tooth by tooth.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

TEXEL = 1 / 320  # eye spans
ROWS, COLUMNS = 88, 112  # of half a layer, from the middle outwards
EDGE_ROW = 64  # where the biting edge lies; the roots are towards row 0
CAVITY_HEIGHT = 1.5  # times that of the teeth's layers
# RGBA. Fixed, since trained they take on the color of teeth that are slightly misaligned.
THROAT, TONGUE = (0.1, 0.03, 0.035, 1.0), (0.62, 0.3, 0.32, 1.0)
LIGHT_RANGE = 0.4
MODE_COUNT = 6  # ways in which the learned teeth vary
MODE_RANGE = 1.3  # standard deviations
SHIFT_UNIT = 40  # texels of horizontal shift that count as much as the full range of a color
LEARNED_SIGMA = 1.2  # texels; the blur that the learned teeth already have
LOWER_NARROWING = 1.6  # an upper incisor's width over a lower one's

# From the middle outwards, in eye spans: width from the front, its distance from the biting edge, the height
# of its crown, and its pointedness (a canine 1, an incisor 0).
UPPER_TEETH = [
    (0.092, 0.000, 0.115, 0.0),
    (0.064, 0.007, 0.098, 0.2),
    (0.052, 0.000, 0.105, 1.0),
    (0.038, 0.004, 0.085, 0.9),
    (0.030, 0.004, 0.075, 0.8),
    (0.080, 0.004, 0.070, 0.3),
]
LOWER_TEETH = [
    (0.052, 0.000, 0.085, 0.0),
    (0.054, 0.002, 0.088, 0.0),
    (0.054, -0.002, 0.095, 0.8),
    (0.044, 0.004, 0.080, 0.9),
    (0.036, 0.004, 0.075, 0.8),
    (0.116, 0.004, 0.070, 0.3),
]


class TeethRow(nn.Module):
    def __init__(self, teeth: list[tuple[float, float, float, float]]) -> None:
        super().__init__()
        self.teeth = teeth
        self.gum = nn.Parameter(torch.tensor([0.2, -0.6, -0.5]))  # colors and depths are logits
        self.gap_depth = nn.Parameter(torch.tensor([-0.9, -0.6, -0.5]))
        self.roundness = nn.Parameter(torch.tensor(-1.8))
        self.light = nn.Parameter(torch.zeros(1, 1, 7, 5))  # broad changes of brightness over the row

    def forward(self, enamel: Tensor) -> Tensor:
        """Return RGBA (4, ROWS, COLUMNS) in 0..1."""
        table = enamel.new_tensor(self.teeth)
        height, x = _get_texel_positions(enamel)
        ends = table[:, 0].cumsum(0)
        tooth = torch.bucketize(x, ends)
        width, edge_offset, crown, pointedness = table[tooth].T
        center_distance = (2 * (ends[tooth] - x) / width - 1).abs()  # 0 down the middle of a tooth, 1 at its sides
        gap_distance = (1 - center_distance) * width / 2

        corners = torch.lerp(0.011 * center_distance**7, 0.016 * center_distance**2, pointedness)
        alpha = torch.sigmoid(-(height + edge_offset + corners) / 0.002)
        is_enamel = torch.sigmoid((height + crown - 0.04 * center_distance**3) / 0.003)
        gaps = 1 - self.gap_depth.sigmoid()[:, None, None] * (-gap_distance / 0.004).exp()
        curved = 1 - self.roundness.sigmoid() * center_distance**2
        color = torch.lerp(
            self.gum.sigmoid()[:, None, None], enamel.sigmoid()[:, None, None] * gaps * curved, is_enamel
        )
        return torch.cat([color * _upsample_brightness(self.light), alpha[None]])


class MouthTextures(nn.Module):
    def __init__(self, has_learned_teeth: bool) -> None:
        super().__init__()
        self.upper, self.lower = TeethRow(UPPER_TEETH), TeethRow(LOWER_TEETH)
        self.enamel = nn.Parameter(torch.tensor([2.0, 1.8, 1.5]))
        # The mean and the modes of RGBA, relative to the enamel, and of a horizontal shift. Zero until they are fitted.
        components = torch.zeros(1 + MODE_COUNT, 5, ROWS, 2 * COLUMNS - 1)
        self.components = nn.Buffer(components) if has_learned_teeth else None

    def forward(self, eye_span: float, variant: int | None = None) -> Tensor:
        """Return (3, 4, ROWS, 2 * COLUMNS - 1), blurred to match a sharp image with this many pixels to an eye span.

        `variant` seeds a sample of the learned teeth, if there are some. None selects the template.
        """
        height, x = _get_texel_positions(self.enamel)
        below_ridge = height + 0.02 - 1.2 * x**2
        recession = 1 - 0.65 * (-below_ridge.clamp_min(0) / 0.025).exp()
        illumination = torch.sigmoid(below_ridge / 0.004) * recession
        throat, tongue = self.enamel.new_tensor([THROAT, TONGUE])[..., None, None]
        cavity = torch.lerp(throat, tongue, illumination * (1 - 0.2 * (-x / 0.015).exp()))
        sigma = max(0.55 / (eye_span * TEXEL), 0.3)
        halves = _blur_layers(torch.stack([self.upper(self.enamel), self.lower(self.enamel), cavity]), sigma)
        layers = torch.cat([halves[..., 1:].flip(-1), halves], -1)
        if variant is not None and self.components is not None and self.components.any():
            teeth = self._sample_teeth(self.components, variant)
            layers[:2] = _blur_layers(teeth, max(sigma**2 - LEARNED_SIGMA**2, 0.1) ** 0.5)
        return layers

    def _sample_teeth(self, components: Tensor, variant: int) -> Tensor:
        """Return the upper and the lower layer. Stills hide the lower teeth, so those are a narrowed upper row."""
        weights = np.random.default_rng(variant).uniform(-MODE_RANGE, MODE_RANGE, MODE_COUNT)
        row = torch.tensordot(components.new_tensor([1, *weights]), components, 1)
        alpha = (2 * row[3:4] - 0.5).clamp(0, 1)  # a mean of edges is softer than each
        row, shift = torch.cat([row[:3].relu() * self.enamel.sigmoid()[:, None, None], alpha]), row[4, 0] * SHIFT_UNIT
        columns = torch.arange(1 - COLUMNS, COLUMNS).to(row)
        reach = 0.8 * COLUMNS  # of the upper row's teeth
        sources = torch.stack([columns - shift, -(LOWER_NARROWING * columns / reach).tanh() * reach]) + COLUMNS - 1
        return (
            row @ (1 - (sources[:, None, None] - columns[:, None] - COLUMNS + 1).abs()).relu()
        )  # linear interpolation


def _get_texel_positions(like: Tensor) -> tuple[Tensor, Tensor]:
    return (torch.arange(ROWS).to(like)[:, None] - EDGE_ROW) * TEXEL, torch.arange(COLUMNS).to(like) * TEXEL


def _upsample_brightness(coarse: Tensor) -> Tensor:
    return (
        1 + LIGHT_RANGE * functional.interpolate(coarse, (ROWS, COLUMNS), mode="bicubic", align_corners=True)[0].tanh()
    )


def _blur_layers(layers: Tensor, sigma: float) -> Tensor:
    def make_kernel(size: int) -> Tensor:
        indices = torch.arange(size).to(layers)
        return torch.softmax(-0.5 * ((indices[:, None] - indices) / sigma) ** 2, 1).clamp_min(
            1e-12
        )  # denormals are slow

    return make_kernel(ROWS) @ layers @ make_kernel(layers.shape[-1]).T
