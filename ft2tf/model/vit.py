"""The visual encoder of the paper's Table 5: a vision transformer."""

import torch
from torch import Tensor, nn
from transformers import ViTConfig, ViTModel

from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.presets import VIT_SIZES
from ft2tf.model.visual import MAP_CHANNELS, TOKEN_GRID, VisualFeatures
from ft2tf.units import FACE_SIZE

PATCH = FACE_SIZE // TOKEN_GRID


class ViTEncoder(nn.Module):
    """A ViT has one scale, so each of the decoder's skips is a linear read-out of the last frame's patches."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        sizes = VIT_SIZES[config.visual_backbone]
        shape = ViTConfig(image_size=FACE_SIZE, patch_size=PATCH, **sizes)
        self.vit = ViTModel(shape, add_pooling_layer=False)
        self.tokens = nn.Linear(shape.hidden_size, config.width)
        *finer, coarsest = (config.visual_channels * multiple for multiple in MAP_CHANNELS)
        factors = [PATCH >> level for level in range(len(finer))]
        self.read_outs = nn.ModuleList(
            nn.Sequential(nn.Conv2d(shape.hidden_size, channels * factor**2, 1), nn.PixelShuffle(factor))
            for channels, factor in zip(finer, factors, strict=True)
        )
        self.read_outs.append(nn.Conv2d(shape.hidden_size, coarsest, 2, stride=2))

    def forward(self, faces: Tensor) -> VisualFeatures:
        """Encode faces (B, K, 3, 96, 96) in 0..1."""
        states = self.vit(2 * faces.flatten(0, 1) - 1).last_hidden_state.unflatten(0, faces.shape[:2])
        grid = states[:, -1, 1:].transpose(1, 2).unflatten(2, (TOKEN_GRID, TOKEN_GRID))
        tokens = self.tokens(torch.roll(states, -1, dims=2))  # the class token goes last, as the whole face's
        return VisualFeatures(tokens.flatten(1, 2), [read_out(grid) for read_out in self.read_outs], faces[:, -1])
