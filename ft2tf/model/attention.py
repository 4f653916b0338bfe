"""Cross-attention from text to the reference face."""

from torch import Tensor, nn

from ft2tf.model.blocks import Gate
from ft2tf.model.configuration import FT2TFConfig


class CrossAttention(nn.Module):
    """The residual connection lets the text reach the decoder whatever it attends to."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        self.query_norm = nn.LayerNorm(config.width)
        self.token_norm = nn.LayerNorm(config.width)
        self.attention = nn.MultiheadAttention(config.width, config.heads, batch_first=True)
        self.gate = Gate(config.width, config.context_dropout)

    def forward(self, queries: Tensor, tokens: Tensor, reference_mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Map (B, T, W), (B, N, W) and a mask (B, K) to fused features (B, T, W) and weights (B, T, N)."""
        tokens, padding = self.token_norm(tokens), None
        if reference_mask is not None:
            padding = reference_mask.eq(0).repeat_interleave(tokens.shape[1] // reference_mask.shape[1], 1)
        attended, weights = self.attention(self.query_norm(queries), tokens, tokens, padding)
        return queries + self.gate(attended), weights
