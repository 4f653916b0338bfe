import pytest
import torch

from ft2tf import FT2TFConfig, FT2TFModel
from ft2tf.model.blocks import Gate

TINY_SETTINGS = {"width": 16, "visual_channels": 1, "emotion_width": 8, "language_width": 8, "language_encoder": "any"}


@pytest.fixture
def build_model():
    """Builds a small model, with gates that are open and batch-norm layers that are not the identity."""

    @torch.no_grad()
    def build(preset="paper", **changes):
        torch.manual_seed(0)
        model = FT2TFModel(FT2TFConfig.from_preset(preset, **TINY_SETTINGS | changes)).eval()
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.8, 1.6)
                layer.running_mean.normal_(0, 0.02)
                layer.running_var.uniform_(0.3, 1)
            elif isinstance(layer, Gate):
                layer.scale.fill_(1)
        model.emotion_classifier[-1].weight.mul_(100)  # so that its predictions pass the threshold
        return model

    return build


@pytest.fixture
def inputs():
    """Two clips, each with 3 reference frames and 6 frames to generate."""
    torch.manual_seed(1)
    embedding = torch.randn(1, 8)
    return {
        "pixel_values": torch.rand(2, 3, 3, 96, 96),
        "articulation": torch.rand(2, 6, 4, 25),
        "word_states": torch.randn(2, 6, 8),
        "sentence_embedding": torch.cat([embedding, -embedding]),
    }
