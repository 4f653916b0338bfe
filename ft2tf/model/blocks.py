"""The layers that the networks are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int | tuple[int, int] = 1, padding: int = 1):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features)).relu_()


class ResidualBlock(ConvBlock):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.norm(self.conv(features))).relu_()


def build_stage(first: nn.Module, channels: int, residual_blocks: int) -> nn.Sequential:
    return nn.Sequential(first, *(ResidualBlock(channels) for _ in range(residual_blocks)))


class SequenceBlock(nn.Module):
    """A residual convolution along the middle axis of (B, T, W)."""

    def __init__(self, width: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.conv = nn.Conv1d(width, width, kernel, padding="same")
        self.dropout = nn.Dropout(dropout)
        self.mix = nn.Linear(width, width)

    def forward(self, sequence: Tensor, mask: Tensor) -> Tensor:
        """Where `mask` (B, T) is 0, the convolution reads zeros, as it does past the ends."""
        context = self.conv((self.norm(sequence) * mask[..., None]).transpose(1, 2)).transpose(1, 2)
        return sequence + self.mix(self.dropout(functional.gelu(context)))


class Gate(nn.Module):
    """A zero-initialized scale with per-clip dropout, for a signal that would let a small data set be memorized.

    With `dropout` 0, the scale starts at 1.
    """

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((width,), float(dropout == 0)))
        self.dropout = dropout

    def forward(self, signal: Tensor) -> Tensor:
        keep_mask = functional.dropout(signal.new_ones(len(signal), 1, 1), self.dropout, self.training)
        return signal * self.scale * keep_mask
