"""The local cross-attention over time: each output frame attends to the reference frames that have its mouth shape."""

import torch
from torch import Tensor, nn

from ft2tf.model.configuration import FT2TFConfig

DESCRIPTOR_WIDTH = 10  # see `compute_mouth_descriptors`
HIDDEN_WIDTH = 32


class MouthAttention(nn.Module):
    """Queries and keys are embeddings of a mouth's shape and the head's pose. The values are the reference's pixels.

    It reads no text feature, so it serves motion from any source, and no pixel, so it cannot memorize a face.
    """

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.Linear(DESCRIPTOR_WIDTH, HIDDEN_WIDTH), nn.Tanh(), nn.Linear(HIDDEN_WIDTH, DESCRIPTOR_WIDTH, bias=False)
        )
        self.projection = nn.Parameter(torch.eye(DESCRIPTOR_WIDTH))
        # The training speakers' offsets for each unit of lip gap. Calibration replaces them with the person's own.
        self.mean_opening = nn.Buffer(torch.zeros(config.moving_points, 3))

    def forward(self, targets: Tensor, references: Tensor) -> Tensor:
        """Map descriptors (..., T, D) and (..., K, D) to attention logits (..., T, K)."""
        return self.compute_logits(self.embed_descriptors(targets), self.embed_descriptors(references))

    def embed_descriptors(self, descriptors: Tensor) -> Tensor:
        return descriptors @ self.projection + self.residual(descriptors)

    @staticmethod
    def compute_logits(queries: Tensor, keys: Tensor) -> Tensor:
        """Use distances, since a dot product would favor the most extreme key over the most similar."""
        return -(queries.unsqueeze(-2) - keys.unsqueeze(-3)).square().sum(-1)
