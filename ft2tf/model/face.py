"""The face decoder: fused features and the visual encoder's skip connections to a 96 px face."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from ft2tf.model.blocks import ResidualBlock
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.visual import MAP_CHANNELS, VisualFeatures
from ft2tf.units import FACE_SIZE

BLOCK_CHANNELS = (32, 32, 24, 16, 8, 4)  # in units of `visual_channels`, at 3, 6, 12, 24, 48 and 96 px
HEAD_CHANNELS = 2
RESIDUAL_BLOCKS = 2
FIRST_HALVED_BLOCK = 1  # the first block that has an even number of rows
MOUTH_CENTER, MOUTH_SIGMA = (48, 69), (15, 10)  # x and y, in pixels of a face crop
MOUTH_OPACITY = 3  # the logit of the output's opacity there, before training


@dataclass(frozen=True)
class Skips:
    """The reference's contribution to the decoder. It is the same for every frame, so it is computed once."""

    terms: list[Tensor]  # (B, channels, side, side), one for each SkipFusionBlock
    face: Tensor  # (B, 3, 96, 96), the last reference frame


class SkipFusionBlock(nn.Module):
    """A convolution of features concatenated with a skip connection, as the sum of one convolution of each."""

    def __init__(self, convolution: Callable[..., nn.Module], inputs: int, skips: int, outputs: int, depth: int):
        super().__init__()
        self.conv = convolution(inputs, outputs, bias=False)
        self.skip = convolution(skips, outputs, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        residuals = [ResidualBlock(outputs) for _ in range(depth)]
        self.residuals = nn.Sequential(*residuals)
        for block in residuals:
            nn.init.zeros_(block.norm.weight)  # the initial path from text to pixels has 7 layers, not 19

    def forward(self, features: Tensor, term: Tensor) -> Tensor:
        """Features (B * T, ...), and what `skip` made of each clip's constant input (B, ...)."""
        rows = term.shape[2]
        return self.residuals(self.norm(_add_to_frames(self.conv(features)[:, :, -rows:], term)).relu_())


class FaceDecoder(nn.Module):
    """The paper's six blocks of a transposed convolution and two residual ones, and its head.

    The first block reads the concatenation of the local features, which change with the frame, and the global ones.
    """

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        c = config.visual_channels
        upsampling = partial(nn.ConvTranspose2d, kernel_size=3, stride=2, padding=1, output_padding=1)
        convolutions = [partial(nn.ConvTranspose2d, kernel_size=3), *[upsampling] * 5]
        widths = [config.width, *(c * multiple for multiple in BLOCK_CHANNELS)]
        skips = [config.width, *(c * multiple for multiple in reversed(MAP_CHANNELS))]
        self.blocks = nn.ModuleList(
            SkipFusionBlock(convolution, widths[index], skips[index], widths[index + 1], RESIDUAL_BLOCKS)
            for index, convolution in enumerate(convolutions)
        )
        head = partial(nn.Conv2d, kernel_size=3, padding=1)
        self.blocks.append(SkipFusionBlock(head, widths[-1], skips[-1], HEAD_CHANNELS * c, depth=0))
        self.color = nn.Conv2d(HEAD_CHANNELS * c, 4, 1)
        self.whole_face = config.whole_face
        self.opacity = (
            nn.Parameter(MOUTH_OPACITY + compute_mouth_log_prior().clamp_min(-2 * MOUTH_OPACITY))
            if config.keep_reference
            else None
        )

    def compute_skips(self, visual: VisualFeatures, emotion_features: Tensor) -> Skips:
        """Convolve the reference's feature maps and the emotion features (B, 1, W)."""
        constants = [emotion_features[:, 0, :, None, None], *reversed(visual.maps)]
        terms = [
            cast(SkipFusionBlock, block).skip(constant) for block, constant in zip(self.blocks, constants, strict=True)
        ]
        if not self.whole_face:
            terms[FIRST_HALVED_BLOCK:] = [term.chunk(2, dim=2)[1] for term in terms[FIRST_HALVED_BLOCK:]]
        return Skips(terms, visual.face)

    def forward(self, speech: Tensor, skips: Skips) -> Tensor:
        """Local features (B, T, W) to faces (B, T, 3, 96, 96) in 0..1."""
        features = speech.flatten(0, 1)[..., None, None]
        for block, term in zip(self.blocks, skips.terms, strict=True):
            features = block(features.contiguous(memory_format=torch.channels_last), term)
        pixels, opacity = self.color(features).float().unflatten(0, speech.shape[:2]).split([3, 1], dim=2)
        top = FACE_SIZE - pixels.shape[-2]
        above, below = skips.face[:, None].expand(-1, speech.shape[1], -1, -1, -1).split([top, FACE_SIZE - top], dim=-2)
        pixels = pixels.sigmoid()
        if self.opacity is not None:
            pixels = torch.lerp(below, pixels, (opacity + self.opacity[top:]).sigmoid())
        return torch.cat([above, pixels], dim=-2)


def compute_mouth_log_prior() -> Tensor:
    """Return (96, 96): the logarithm of a Gaussian that is 1 in the middle of a face crop's mouth."""
    x, y = ((torch.arange(FACE_SIZE) - center) / sigma for center, sigma in zip(MOUTH_CENTER, MOUTH_SIGMA, strict=True))
    return -0.5 * (x**2 + y[:, None] ** 2)


def compute_mouth_error(faces: Tensor, targets: Tensor) -> Tensor:
    """Return the mean absolute error around the mouth (...), for faces (..., 3, 96, 96)."""
    weights = compute_mouth_log_prior().exp().to(faces.device)
    return ((faces - targets).abs().mean(-3) * weights).sum((-2, -1)) / weights.sum()


def compute_pixel_loss(faces: Tensor, targets: Tensor, mouth_weight: float) -> Tensor:
    """Return the L1 error of faces (..., 3, 96, 96), plus `mouth_weight` times the error around the mouth."""
    return (faces - targets).abs().mean() + mouth_weight * compute_mouth_error(faces, targets).mean()


def _add_to_frames(frames: Tensor, constant: Tensor) -> Tensor:
    return (frames.unflatten(0, (len(constant), -1)) + constant[:, None]).flatten(0, 1)
