"""The visual encoder: reference faces to spatial keys and values."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ft2tf.model.blocks import ConvBlock, build_stage
from ft2tf.model.configuration import FT2TFConfig

TOKEN_GRID = 6  # tokens on a side of a face
TOKEN_STAGE = 4  # the stage whose maps have that size
MAP_CHANNELS = (1, 2, 4, 8, 16, 32)  # in units of `visual_channels`, at 96, 48, 24, 12, 6 and 3 px


@dataclass(frozen=True)
class VisualFeatures:
    tokens: Tensor  # (B, N, W): for each reference frame, its 6 x 6 grid and then one token for the whole face
    maps: list[Tensor]  # features of the last reference frame, from 96 px down to 3
    face: Tensor  # (B, 3, 96, 96), that frame


def to_pixel_values(crops: np.ndarray, device: torch.device) -> Tensor:
    """Convert face crops, uint8 (K, 96, 96, 3), to (1, K, 3, 96, 96) in 0..1."""
    return torch.tensor(crops, device=device).permute(0, 3, 1, 2)[None] / 255


class VisualEncoder(nn.Module):
    """The paper's 18 convolutions."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        c = config.visual_channels
        self.stages = nn.ModuleList(
            [
                ConvBlock(3, c, kernel=7, padding=3),
                build_stage(ConvBlock(c, 2 * c, stride=2), 2 * c, 2),
                build_stage(ConvBlock(2 * c, 4 * c, stride=2), 4 * c, 3),
                build_stage(ConvBlock(4 * c, 8 * c, stride=2), 8 * c, 2),
                build_stage(ConvBlock(8 * c, 16 * c, stride=2), 16 * c, 2),
                build_stage(ConvBlock(16 * c, 32 * c, stride=2), 32 * c, 1),
                nn.Sequential(ConvBlock(32 * c, 32 * c, padding=0), ConvBlock(32 * c, 32 * c, kernel=1, padding=0)),
            ]
        )
        self.grid_tokens = nn.Linear(16 * c, config.width)
        self.face_token = nn.Linear(32 * c, config.width)
        self.positions = nn.Parameter(0.1 * torch.randn(TOKEN_GRID**2 + 1, config.width))

    def forward(self, faces: Tensor) -> VisualFeatures:
        """Encode faces (B, K, 3, 96, 96) in 0..1."""
        batch_size, reference_count = faces.shape[:2]
        maps = [faces.flatten(0, 1).contiguous(memory_format=torch.channels_last)]
        for layers in self.stages:
            maps.append(layers(maps[-1]))
        del maps[0]
        grid, pooled = (maps[index].flatten(2).transpose(1, 2) for index in (TOKEN_STAGE, -1))
        tokens = torch.cat([self.grid_tokens(grid), self.face_token(pooled)], dim=1) + self.positions
        last = [each[reference_count - 1 :: reference_count] for each in maps[:-1]]
        return VisualFeatures(tokens.reshape(batch_size, -1, tokens.shape[-1]), last, faces[:, -1])
